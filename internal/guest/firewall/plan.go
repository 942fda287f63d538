package firewall

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A planner adds the firewall's steps to a plan. Its state is the firewall after the steps so far.
type planner struct {
	*plan.Builder
	*state
	want option.Values
}

// Plan puts what is new in place before what is old goes. The firewall is switched off first, or on last.
func (Aspect) Plan(b *plan.Builder) {
	s, err := stateOf(b.Guest())
	if !b.Require("firewall", err) {
		return
	}
	if b.Guest().RestoredFrom != nil && b.IsPreview() {
		b.Warn("firewall: PVE does not show the one in an archive, so these steps assume that it has none; the apply starts from what it has")
	}
	p, steps := &planner{b, s, b.Task.Args.Sub("firewall")}, len(b.Planned())
	if p.isEnabled() && (p.want.Str("enable") == "0" || b.Task.Unsets("firewall.enable")) {
		p.planOptions()
	}
	p.planAliases()
	p.planNewEntries()
	if _, changes := p.optionEdits(); p.isEnabled() && len(changes) > 0 {
		p.planRules(true)
		p.planOptions() // the old and the new rules are both in place, so the policy gets no packet that either has a rule for
	}
	p.planRules(false)
	p.planOldEntries()
	p.planUnsetNames()
	p.planOptions()

	p.warnIfPowerless()
	if len(b.Planned()) > steps { // a step may mend a rule
		for i := range p.rules {
			p.rules[i].errors = ""
		}
	}
	p.warnOfSkippedRules()
	b.Predict("firewall", p.state)
	b.Report("firewall", p.values())
}

// add completes a step and adds it to the plan. path is the option that it is for.
func (p *planner) add(path string, op model.Op) {
	op.Action, op.Slot = model.ActionUpdate, "firewall"
	op.Needs = []model.Need{{Option: "firewall", Privilege: "VM.Config.Network"}}
	op.Effects = []model.Effect{{Kind: model.SetOutside, Key: path}}
	p.Add(op)
}

func (p *planner) call(method string, params pve.Params, under ...any) pve.Call {
	return pve.Call{Method: method, Path: p.Guest().Path(append([]any{"firewall"}, under...)...), Params: params}
}

func (p *planner) optionEdits() (after map[string]string, changes []idem.Change) {
	after = map[string]string{}
	for _, o := range settings {
		path, want, have := "firewall."+o.Name, p.want.Str(o.Name), p.options[o.Name]
		if want != "" && !o.Equal(want, have) || p.Task.Unsets(path) && have != "" {
			after[o.Name], changes = want, append(changes, o.Change(path, have, want))
		}
	}
	return after, changes
}

func (p *planner) planOptions() {
	after, changes := p.optionEdits()
	if len(changes) == 0 {
		return
	}
	maps.Copy(p.options, after)
	p.add("firewall", model.Op{
		Summary: "update the firewall's options", Changes: changes, Calls: []pve.Call{p.call(http.MethodPut, editParams(after), "options")},
	})
}

// editParams returns the parameters that give keys their values, and delete those whose value is "".
func editParams(values map[string]string) pve.Params {
	params := pve.Params{}
	for _, key := range idem.Keys(values) {
		if values[key] == "" {
			params["delete"] = strings.TrimPrefix(params["delete"]+","+key, ",")
		} else {
			params[key] = values[key]
		}
	}
	return params
}

// warnIfPowerless tells of a firewall that is enabled and filters nothing. A login that may not read the datacenter's is not told.
func (p *planner) warnIfPowerless() {
	if !p.isEnabled() {
		return
	}
	t, g := p.Task, p.Guest()
	if datacenter, err := cluster.Reply[row](cluster.Settings, "/cluster/firewall/options", nil).Ask(p.Answers); err == nil && !datacenter["enable"].Bool() {
		p.Warn("firewall: the firewall of %s filters nothing, as the datacenter's firewall is off; switch it on under Datacenter > Firewall > Options", t.Label())
	}
	isFiltered := func(key string) bool {
		return option.SlotPrefix(key) == "net" && pve.Text(t.Fields(key, g.Value(key))["firewall"]).Bool()
	}
	if !g.Assumed && !slices.ContainsFunc(g.Keys(), isFiltered) {
		p.Warn("firewall: the firewall of %s filters nothing, as none of its interfaces uses it; add `firewall: true` to one in `networks`", t.Label())
	}
}

func (p *planner) warnOfSkippedRules() {
	for i, r := range p.rules {
		if r.errors != "" && r.isEnabled() {
			p.Warn("%s: PVE skips this rule of %s: %s", rulePath(i), p.Task.Label(), r.errors)
		}
	}
}
