package firewall

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"idem.pve/internal/guest/model"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planRules adds the steps for the rules, or if the policy is to change those that come before that.
// A request that names a rule by its position carries the list's digest, and so needs a step of its own.
func (p *planner) planRules(policyWaits bool) {
	if !p.want.Has("rules") {
		return
	}
	list := &ruleList{have: p.rules, want: wantedRules(p.want), inForce: p.isEnabled(), policyWaits: policyWaits}
	insertion := model.Op{Summary: "add firewall rules"}
	for e, ok := list.next(); ok; e, ok = list.next() {
		if e.kind == insert || e.kind == replace {
			p.checkRule(rulePath(e.index), e.rule)
		}
		if e.kind == insert {
			insertion.Repeatable = insertion.Repeatable || list.repeats(e.rule)
			insertion.Calls = append(insertion.Calls, p.call(http.MethodPost, ruleParams(e.rule, rule{}), "rules"))
			insertion.Changes = append([]idem.Change{{Path: rulePath(e.index), After: e.rule.String()}}, insertion.Changes...)
		} else {
			p.finish(&insertion)
			p.add("firewall.rules", p.stepAtPosition(list, e))
		}
		list.apply(e)
	}
	p.finish(&insertion)
	p.rules = list.have
}

// finish adds the insertions so far as one step.
func (p *planner) finish(insertion *model.Op) {
	if len(insertion.Calls) > 0 {
		p.add("firewall.rules", *insertion)
		*insertion = model.Op{Summary: insertion.Summary}
	}
}

// stepAtPosition returns the step for an edit of a rule that is there. PVE takes no digest with an insertion, so two runs
// at the same time can make a rule twice, and each may have to move or remove a rule again.
func (p *planner) stepAtPosition(list *ruleList, e edit) model.Op {
	old, method, params := list.have[e.at], http.MethodPut, pve.Params{}
	op := model.Op{Repeatable: e.kind != replace || list.repeats(e.rule)}
	switch e.kind {
	case move:
		params["moveto"], op.Summary = strconv.Itoa(e.to), "move the firewall rule "+list.want[e.index].String()
		op.Changes = []idem.Change{{Path: rulePath(e.index), Before: "at " + strconv.Itoa(e.at), After: "at " + strconv.Itoa(e.destination())}}
	case replace:
		params, op.Summary = ruleParams(e.rule, old), "change a firewall rule"
		op.Changes = []idem.Change{{Path: rulePath(e.index), Before: old.String(), After: e.rule.String()}}
	default:
		method, op.Summary = http.MethodDelete, "remove a firewall rule"
		op.Changes = []idem.Change{{Path: rulePath(e.at), Before: old.String()}}
	}
	params["digest"] = p.rulesDigest
	op.Calls = []pve.Call{p.call(method, params, "rules", e.at)}
	return op
}

// repeats reports whether the task lists a rule's effect twice and the guest has it once. Then PVE is known to store it as
// it is sent, and writing the twin must not be taken for a write that did not hold.
func (l *ruleList) repeats(r rule) bool {
	isTwin := func(other rule) bool { return other.effect == r.effect }
	return slices.ContainsFunc(l.have, isTwin) && slices.ContainsFunc(l.want[slices.IndexFunc(l.want, isTwin)+1:], isTwin)
}

// ruleParams returns the parameters that make a rule of an old one, or of none. PVE would disable a new rule that does not say.
func ruleParams(r, old rule) pve.Params {
	values := map[string]string{"enable": cmp.Or(r.fields["enable"], "1")}
	for _, field := range ruleFields {
		if text := r.fields[field.Name]; text != old.fields[field.Name] && field.Name != "enable" {
			values[field.PVEKey()] = text
		}
	}
	return editParams(values)
}
