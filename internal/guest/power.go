package guest

import (
	"slices"
	"strings"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

var powerBlame = []blame{{"state", "VM.PowerMgmt"}}

// needStopped reports whether the guest is stopped. If not, the plan is made again with a stop at its start.
func (p *planner) needStopped(path, what string) bool {
	if p.guest.isUp() && p.stopFor == "" {
		p.stopFor = path + ": " + p.guest.String() + " runs, and must be stopped for " + what
	}
	return !p.guest.isUp()
}

func (p *planner) planStop() {
	switch {
	case !p.guest.isUp():
	case p.state == stateStopped:
		p.stop(p.foreignPending(nil), write{})
	case p.stopFor != "":
		hazards := p.foreignPending(nil)
		if p.state != stateRestarted {
			hazards = append(hazards, idem.Hazard{Name: hazardRestart, Reason: p.stopFor})
		}
		p.stop(hazards, write{resume: !p.args.Bool("template")})
	}
}

func (p *planner) stop(hazards []idem.Hazard, w write) {
	g := p.guest
	w.calls, w.until, w.blame = p.shutdown(), goal{power: stopped}, powerBlame
	p.add(idem.Step{Action: "stop", Summary: "shut down " + p.label(), Hazards: hazards,
		Changes: []idem.Change{{Path: "status", Before: g.Status, After: stopped}}}, w)
	g.Status = stopped
	p.applyPending(p.guest)
}

func (p *planner) shutdown() []pve.Call {
	params := p.withShutdownTimeout(pve.Params{})
	if p.allows(hazardForceStop) {
		params["forceStop"] = "1"
	}
	return slices.Concat(p.wake(), p.post(params, "status", "shutdown"))
}

// wake resumes a paused guest, which could not hear a request to shut down.
func (p *planner) wake() []pve.Call {
	if p.guest.Status != paused {
		return nil
	}
	return p.post(nil, "status", "resume")
}

func (p *planner) withShutdownTimeout(params pve.Params) pve.Params {
	if p.args.Has("shutdown_timeout") {
		params["timeout"] = p.args.Str("shutdown_timeout")
	}
	return params
}

// planStart brings the guest up, or restarts it, once all else is done.
func (p *planner) planStart() {
	g := p.guest
	runs := p.state == stateStarted || p.state == stateRestarted
	switch {
	case runs && g.isTemplate():
		p.refuse("state", "%s is a template, which cannot run; clone it instead", g.Guest)
	case !g.isUp():
		if runs || p.wrote(func(w *write) bool { return w.resume }) {
			p.start()
		}
	case p.state == stateRestarted && !p.did("start", "restart"):
		p.restart("restart " + p.label())
	case p.allows(hazardRestart) && slices.ContainsFunc(g.pendingKeys(), p.owns):
		p.restart("restart " + p.label() + " to apply " + strings.Join(p.pendingPaths(p.owns), ", "))
	case runs && g.Status == paused:
		p.add(idem.Step{Action: "start", Summary: "resume " + p.label(), Changes: []idem.Change{{Path: "status", Before: paused, After: running}}},
			write{calls: p.wake(), blame: powerBlame})
		g.Status = running
	}
}

func (p *planner) start() {
	p.add(idem.Step{Action: "start", Summary: "start " + p.label(), Hazards: p.foreignPending(nil),
		Changes: []idem.Change{{Path: "status", Before: stopped, After: running}}},
		write{calls: p.post(nil, "status", "start"), until: goal{power: running}, blame: powerBlame})
	p.applyPending(p.guest)
	p.guest.Status = running
}

// restart leaves it to PVE where it can, which finishes the job even if we are killed.
func (p *planner) restart(summary string) {
	w := write{blame: powerBlame, until: goal{power: running, reboot: true}, resume: true}
	// A container's reboot pulls the plug when time is up, and a VM's never does.
	if p.kind.isVM() != p.allows(hazardForceStop) {
		w.calls = slices.Concat(p.wake(), p.post(p.withShutdownTimeout(pve.Params{}), "status", "reboot"))
	} else {
		w.calls = slices.Concat(p.shutdown(), p.post(nil, "status", "start"))
	}
	p.add(idem.Step{Action: "restart", Summary: summary, Hazards: p.foreignPending(nil)}, w)
	p.applyPending(p.guest)
	p.guest.Status = running
}
