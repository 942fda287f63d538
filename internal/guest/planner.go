package guest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A caller is who plans, and to what end.
type caller struct {
	root  bool // logged in as root@pam; no token is
	check bool // a missing prerequisite is a warning, as an earlier task may provide it
}

// A planner makes one plan. Each phase adds its steps and predicts their effect on guest,
// so that later phases, and check mode, see past them.
type planner struct {
	*Desired
	caller
	live *Live
	done []idem.Step

	guest     *State
	steps     []idem.Step
	warnings  []string
	problems  option.Problems
	questions map[string]question
	// stopFor is why the guest must be stopped for this plan, if a phase has found that it must.
	stopFor string
}

// A write is how a step is taken: its requests, and what must be seen before it counts as done.
type write struct {
	guest cluster.Guest
	calls []pve.Call
	blame []blame

	until    goal
	creates  bool
	destroys bool
	waitsOn  *cluster.Guest // another guest whose lock can hold the write up

	// What later plans of the same run must know.
	resume   bool         // we stopped the guest, and owe it a start
	lifts    bool         // we lifted the protection, and owe it back
	detached pve.VolumeID // the volume that left the step's slot
	doomed   bool         // and it is to be destroyed
	keys     []string     // the config keys that were written
	password bool         // the cloud-init password was written

	found   *State // the guest that the step was planned from, if it existed
	inDoubt bool   // its request broke off, and may have run
}

// A blame ties an option in a request to the privilege that it needs.
type blame struct{ path, privilege string }

// plan is pure. If the planner that it returns has questions, the rest of it is worthless.
func plan(d *Desired, who caller, live *Live, done []idem.Step) *planner {
	start := func(stopFor string) *planner {
		p := &planner{Desired: d, caller: who, live: live, done: done, questions: map[string]question{}, stopFor: stopFor}
		p.warnings = slices.Clone(live.notes)
		if live.guest != nil {
			p.guest = live.guest.copy()
		}
		p.run()
		return p
	}
	p := start("")
	if p.stopFor != "" && len(p.questions) == 0 {
		p = start(p.stopFor) // stop first, so that every change takes effect at once
	}
	return p
}

func (p *planner) run() {
	if p.state == stateAbsent {
		p.planDestroy()
		return
	}
	if p.guest == nil {
		p.planNew()
	} else {
		p.checkName()
	}
	if p.guest == nil || p.problems.Err() != nil {
		p.gate()
		return
	}
	p.planRescue()
	p.planReverts()
	p.planStop()
	p.planSettle()
	p.planRemovals() // before a migration, which copies volumes and may rename them
	p.planMigration()
	p.planTakes()
	p.planUpdates()
	p.planMovesAndGrowth()
	p.planPool()
	p.planTemplate()
	p.planStart()
	p.planFinishes()
	p.noteCloudInit()
	p.review()
	if len(p.steps) > 0 || p.problems.Err() != nil {
		p.gate()
	}
}

// gate refuses the options that this PVE lacks. A task with nothing to do has no need to ask.
func (p *planner) gate() {
	for _, table := range []option.Table{p.kind.Config, p.kind.Volumes} {
		p.problems.Add(table.Gate(p.gated(), p.version))
	}
}

// gated returns the arguments, with the one entry of a `disk` task in its collection.
func (p *planner) gated() option.Values {
	if !p.isSlotTask() {
		return p.args
	}
	for slot := range p.volumes {
		if _, row := p.kind.locate(slot); row.Type == option.Slots {
			return option.Values{row.Name: option.Values{slot: p.args}}
		}
	}
	return option.Values{"rootfs": p.args}
}

func (p *planner) checkName() {
	g := p.guest
	if p.vmid == 0 || p.name == "" || g.Name == "" || g.Name == p.name || p.allows(hazardRename) {
		return
	}
	p.refuse("name", "%s is not called %s; check the vmid, or to rename that %s add `allow: [rename]`", g.Guest, p.name, p.kind.noun())
}

// review lets the kind object to the config that the plan leads to.
func (p *planner) review() {
	g := p.guest
	if g.Lock != "" && len(p.steps) > 0 && (g.Lock != lockSuspended || p.steps[0].Action != "start") {
		p.prerequisite(p.subject, "%s is locked (%s); %s", g.Guest, g.Lock, unlockHint(g.Guest))
	}
	if g.phantom {
		return
	}
	p.reviewSpares()
	p.reviewSnippets()
	p.reviewBoot()
	p.reviewWaitForIP()
	if p.kind.Review == nil {
		return
	}
	config := map[string]string{}
	for _, key := range g.keys() {
		config[key] = g.Value(key)
	}
	names := func(key string) bool {
		_, isVolume := p.volumes[key]
		return isVolume || p.settings[key] != nil
	}
	changes := func(key string) bool {
		return names(key) && (p.live.guest == nil || p.live.guest.Value(key) != config[key])
	}
	flaw := p.refuse
	if p.did("create") && !p.did("start") {
		flaw = func(path, format string, args ...any) { p.warn("%s: %s", path, fmt.Sprintf(format, args...)) }
	}
	p.kind.Review(Review{Config: config, Args: p.args, Names: names, Changes: changes, Refuse: p.refuse, Warn: p.warn, Flaw: flaw})
}

// add appends a step to the plan.
func (p *planner) add(step idem.Step, w write) {
	w.guest, w.found = p.guest.Guest, p.live.guest
	step.Do = &w
	p.steps = append(p.steps, step)
}

// call makes a request to the guest's own path.
func (p *planner) call(method string, params pve.Params, under ...any) []pve.Call {
	return []pve.Call{{Method: method, Path: p.guest.Path(under...), Params: params}}
}

func (p *planner) post(params pve.Params, under ...any) []pve.Call {
	return p.call(http.MethodPost, params, under...)
}

// label names the guest in a summary, in words that are the same before and after it has its VMID.
func (p *planner) label() string {
	if p.name != "" {
		return p.kind.noun() + " " + p.name
	}
	return p.kind.noun() + " " + strconv.Itoa(p.vmid)
}

// history returns the steps done and those planned so far.
func (p *planner) history() []idem.Step { return slices.Concat(p.done, p.steps) }

// did reports whether one of the actions is done or planned.
func (p *planner) did(actions ...string) bool {
	return slices.ContainsFunc(p.history(), func(s idem.Step) bool { return slices.Contains(actions, s.Action) })
}

// wrote reports whether the write of a step that is done or planned passes the test.
func (p *planner) wrote(test func(*write) bool) bool {
	return slices.ContainsFunc(p.history(), func(s idem.Step) bool { return test(writeOf(s)) })
}

func writeOf(step idem.Step) *write {
	w, _ := step.Do.(*write)
	return w
}

func (p *planner) refuse(path, format string, args ...any) { p.problems.Addf(path, format, args...) }

func (p *planner) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// prerequisite reports something missing that an earlier task of the playbook may provide.
func (p *planner) prerequisite(path, format string, args ...any) {
	if !p.check {
		p.refuse(path, format, args...)
		return
	}
	p.warn("%s: %s (the preview assumes that an earlier task sees to it)", path, fmt.Sprintf(format, args...))
}

// answered reports whether a question has a usable answer, and records why if it cannot have one.
func (p *planner) answered(path string, err error) bool {
	if err != nil && !errors.Is(err, errUnasked) {
		p.refuse(path, "%v", err)
	}
	return err == nil
}

func (p *planner) needRoot(path, wayRound string) {
	if !p.root {
		p.refuse(path, "PVE lets only root@pam write this, and no API token counts as root@pam, not even root's own; %s", wayRound)
	}
}
