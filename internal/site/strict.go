package site

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/spec"
)

// A Finding is a guest, or a slot or setting of one, that exists and that the site does not name.
type Finding struct {
	Module  string `json:"module"`
	Subject string `json:"subject"`
	VMID    any    `json:"vmid,omitempty"`
	Path    string `json:"path"`            // of the option; "" if the guest has no entry at all
	Value   any    `json:"value,omitempty"` // as an export would give it
}

// PlanStrict is Plan, and then holds what the modules export against what the entries name. It does that only if every
// entry could be planned. A site without entries takes its connection from fallback.
func (s *Site) PlanStrict(ctx context.Context, opt Options, modules []*module.Module, fallback *job.Job) ([]Outcome, []Finding, error) {
	entries := s.entries
	if len(entries) == 0 {
		entries = []Entry{{Job: fallback}}
	}
	all, err := connect(entries, opt, true)
	if err != nil {
		return nil, nil, err
	}
	defer all.close()
	plans := s.planToShow(ctx, all, opt)
	if !Count(plans).Complete() {
		return plans, nil, nil
	}
	resources, err := exportAll(ctx, all, entries, modules)
	if err != nil {
		return nil, nil, err
	}
	var findings []Finding
	managers := s.managers()
	for _, r := range resources {
		findings = append(findings, r.findings(plans, managers)...)
	}
	return plans, findings, nil
}

// A resource is a live thing as its module exports it.
type resource struct {
	module    *module.Module
	spec      module.Spec
	links     module.Links // that an entry with this spec would have
	addresses []string     // where it was seen: several if the site reaches one cluster through several nodes
}

// exportAll exports once for each login.
func exportAll(ctx context.Context, all *connections, entries []Entry, modules []*module.Module) ([]*resource, error) {
	var resources []*resource
	known, done := map[string]*resource{}, map[*login]bool{}
	for i, c := range all.byEntry {
		if done[c.login] {
			continue
		}
		done[c.login] = true
		env := c.env(module.Env{Args: entries[i].Args, Check: true})
		for _, m := range modules {
			live, err := m.Export(ctx, &env, "", nil)
			if live.Incomplete {
				err = errors.New(strings.Join(live.Warnings, "; "))
			}
			if err != nil {
				return nil, errors.New("cannot tell what the site does not name: " + entries[i].Secrets.Hide(err.Error()))
			}
			for _, exported := range live.Specs {
				text, err := json.Marshal(exported.Args)
				key := m.Name + string(text)
				if known[key] == nil && err == nil {
					known[key] = &resource{module: m, spec: exported}
					known[key].links, err = linksOf(m, text)
					resources = append(resources, known[key])
				}
				if err != nil {
					return nil, err
				}
				known[key].addresses = append(known[key].addresses, entries[i].address())
			}
		}
	}
	return resources, nil
}

// linksOf returns the links of a task with the given arguments. They need to be valid only as far as they say what is meant.
func linksOf(m *module.Module, jsonArgs []byte) (module.Links, error) {
	var args map[string]any
	decoder := json.NewDecoder(bytes.NewReader(jsonArgs))
	decoder.UseNumber()
	if err := decoder.Decode(&args); err != nil {
		return module.Links{}, err
	}
	task, _, err := m.Load(args, option.Input{})
	if task == nil {
		return module.Links{}, err
	}
	return task.Links(), nil
}

// A manager is an entry that manages a whole resource, or with slot set, only that slot of it.
type manager struct {
	entry int
	slot  string
}

func (s *Site) managers() map[linkAt][]manager {
	managers := map[linkAt][]manager{}
	for i, links := range s.links {
		address := s.entries[i].address()
		for _, link := range links.Manages {
			at := linkAt{address, link.Whole()}
			if link == at.link || link.Slot() != "" && !slices.Contains(links.Manages, at.link) {
				managers[at] = append(managers[at], manager{i, link.Slot()})
			}
		}
	}
	return managers
}

// findings lists what the entries that manage the resource leave unnamed.
func (r *resource) findings(plans []Outcome, managers map[linkAt][]manager) []Finding {
	whole := Finding{Module: r.module.Name, Subject: r.links.Label, VMID: r.spec.Args["vmid"]}
	c, live := comparison{slotEntries: map[string]option.Values{}}, r.spec
	var own *Outcome
	for _, address := range r.addresses {
		for _, link := range r.links.Manages {
			for _, m := range managers[linkAt{address, link}] {
				plan := &plans[m.entry]
				live = spec.Withhold(r.module, live, plan.Entry.Secrets)
				if m.slot == "" {
					own = plan
				} else if path, _ := r.module.Options.Locate(m.slot); path != "" {
					c.slotEntries[path] = plan.Entry.Args
				}
			}
		}
	}
	if own == nil {
		if whole.VMID != nil {
			whole.Subject += fmt.Sprintf(" (%v)", whole.VMID)
		}
		return []Finding{whole}
	}
	whole.Subject = own.Subject
	return c.run(whole, r.module.Options, live.Args, own)
}
