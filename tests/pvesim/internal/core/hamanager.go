package core

import (
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// haDelay is how long the HA manager takes to act on a request, and to try a start again.
const haDelay = 10 * time.Second

// haShutdownSeconds is how long the manager lets a guest shut down unless a command says otherwise.
const haShutdownSeconds = "60"

// HAManager stands for PVE's two HA services, the one that decides and the one that acts on each node.
// It has a round for a guest only after something changed, so that Cluster.Idle can wait for it.
type HAManager struct {
	Active   bool               // it has had a round
	Services map[int]*HAService // by VMID

	held       bool
	awake      map[int]bool // a round is due or under way
	commands   map[int]haCommand
	failStarts map[int]bool
}

// HAService is what the manager knows of a resource.
type HAService struct {
	ID, Node string
	State    string // request_start, started, request_stop, stopped, migrate, relocate or error
	Running  bool   // a start has succeeded in this state

	stopSeconds string
	restarts    int
	failedNodes []*Node
}

type haCommand struct{ verb, argument string }

func newHAManager() HAManager {
	return HAManager{Services: map[int]*HAService{}, awake: map[int]bool{}, commands: map[int]haCommand{}, failStarts: map[int]bool{}}
}

// HAService returns what the manager knows of a guest, or nil.
func (c *Cluster) HAService(vmid int) *HAService {
	if service, g := c.HAManager.Services[vmid], c.guests[vmid]; service != nil && g != nil && service.ID == ServiceID(g.Kind, vmid) {
		return service
	}
	return nil
}

// HoldHA keeps the manager from beginning a round, or lets it catch up.
func (c *Cluster) HoldHA(held bool) {
	c.HAManager.held = held
	c.WakeHAForAll()
}

// FailHAStarts makes each start of a guest by the manager fail, or ends that.
func (c *Cluster) FailHAStarts(vmid int, fail bool) { c.HAManager.failStarts[vmid] = fail }

// QueueHACommand files "stop SECONDS", "migrate NODE" or "relocate NODE". It replaces a command that still waits.
func (c *Cluster) QueueHACommand(vmid int, verb, argument string) {
	c.HAManager.commands[vmid] = haCommand{verb, argument}
	c.WakeHA(vmid)
}

// WakeHAForAll is WakeHA for every guest that the manager has to do with.
func (c *Cluster) WakeHAForAll() {
	for vmid := range c.HA {
		c.WakeHA(vmid)
	}
	for vmid := range c.HAManager.Services {
		c.WakeHA(vmid)
	}
}

// WakeHA has the manager look at a guest after its delay.
func (c *Cluster) WakeHA(vmid int) {
	m := &c.HAManager
	if m.held || m.awake[vmid] || !c.InHA(vmid) && m.Services[vmid] == nil {
		return
	}
	m.awake[vmid] = true
	c.newRequest(Root, c.Nodes[0]).Later(haDelay, func(r *Request) {
		for round := (haRound{Request: r, vmid: vmid}); !m.held && r.ctx.Err() == nil && round.step(); {
		}
		delete(m.awake, vmid)
	})
}

// haRound brings one guest to its requested state.
type haRound struct {
	*Request
	vmid    int
	guest   *Guest
	res     *HAResource
	service *HAService
	placed  bool // the guest's node has been compared with its group or rule
}

// step takes the next action and reports whether there was one. The world changes during an action, so each step looks anew.
func (h *haRound) step() bool {
	m := &h.HAManager
	h.guest, h.res, h.service = h.guests[h.vmid], h.HA[h.vmid], h.HAService(h.vmid)
	if h.guest == nil || h.res == nil || h.res.State() == "ignored" {
		delete(m.Services, h.vmid)
		delete(m.commands, h.vmid)
		return false
	}
	if h.service == nil {
		h.service = &HAService{ID: ServiceID(h.guest.Kind, h.vmid), State: "request_stop", stopSeconds: haShutdownSeconds}
		if h.res.State() == "started" {
			h.service.State = "request_start"
		}
		m.Services[h.vmid], m.Active = h.service, true
	}
	h.service.Node = h.guest.Node.Name
	switch state := h.service.State; {
	case state == "error":
		if h.res.State() != "disabled" {
			return false
		}
		h.enter("stopped")
		h.halt(haShutdownSeconds) // The node's manager shuts down whatever is in the state stopped.
		return true
	case h.guest.Node.Down:
		return false
	case state == "request_start":
		return h.enter("started")
	case state == "request_stop":
		if h.halt(h.service.stopSeconds); h.guest.Booted() {
			return h.enter("error")
		}
		return h.enter("stopped")
	case state == "stopped":
		return h.obey() || h.res.State() == "started" && h.enter("request_start")
	case h.res.State() != "started":
		h.service.stopSeconds = haShutdownSeconds
		return h.enter("request_stop")
	}
	return h.obey() || h.place() || h.keepRunning()
}

func (h *haRound) enter(state string) bool {
	h.service.State, h.service.Running, h.service.restarts, h.service.failedNodes = state, false, 0, nil
	return true
}

// obey carries out the command that waits, if any. A stop of a service that is stopped is dropped.
func (h *haRound) obey() bool {
	command, waits := h.HAManager.commands[h.vmid]
	delete(h.HAManager.commands, h.vmid)
	switch {
	case command.verb == "stop" && h.service.State == "started":
		h.SetHAState(h.res.Kind, h.vmid, "stopped")
		h.service.stopSeconds = command.argument
		h.enter("request_stop")
	case waits && command.verb != "stop":
		h.move(command.verb, h.FindNode(command.argument))
		h.placed = false
	}
	return waits
}

// place moves the guest to the node that its group or rule prefers. PVE would repeat a move that fails forever.
func (h *haRound) place() bool {
	if h.placed {
		return false
	}
	h.placed = true
	h.moveByItself(h.preferredNode(h.guest, nil))
	return true
}

// keepRunning starts the guest, max_restart more times on each node and on max_relocate more nodes.
func (h *haRound) keepRunning() bool {
	service, limits := h.service, h.res.WithDefaults()
	if h.guest.Booted() {
		service.Running, service.restarts, service.failedNodes = true, 0, nil
		return false
	}
	fault := NoFault
	if h.HAManager.failStarts[h.vmid] {
		fault = FailTask
	}
	if h.call("status/start", nil, fault) || h.guest.Booted() {
		return true
	}
	if service.restarts++; service.restarts > limits.Int("max_restart") {
		service.Running, service.restarts, service.failedNodes = false, 0, append(service.failedNodes, h.guest.Node)
		if len(service.failedNodes) > limits.Int("max_relocate") {
			return h.enter("error")
		}
		h.moveByItself(h.preferredNode(h.guest, service.failedNodes))
	}
	return h.Sleep(haDelay) == nil
}

func (h *haRound) halt(seconds string) {
	switch {
	case !h.guest.Booted():
	case seconds == "0":
		h.call("status/stop", nil, NoFault)
	case h.guest.Kind == VM:
		h.call("status/shutdown", url.Values{"timeout": {seconds}, "forceStop": {"1"}}, NoFault)
	default:
		h.call("status/shutdown", url.Values{"timeout": {seconds}}, NoFault)
	}
}

func (h *haRound) moveByItself(target *Node) {
	if h.guest.Kind == VM {
		h.move("migrate", target)
	} else {
		h.move("relocate", target)
	}
}

// move migrates the guest, or to relocate it stops it first. If that fails, the guest stays where it is.
func (h *haRound) move(verb string, target *Node) {
	if target == nil || target.Down || target == h.guest.Node {
		return
	}
	before := h.service.State
	if h.service.State = verb; verb == "relocate" {
		h.halt(haShutdownSeconds)
	}
	params := url.Values{"target": {target.Name}}
	if h.guest.Booted() && h.guest.Kind == VM {
		params.Set("online", "1")
	} else if h.guest.Booted() {
		params.Set("restart", "1")
	}
	h.call("migrate", params, NoFault)
	h.service.State = before
}

// call makes a call for the guest, waits for its task and reports whether that succeeded. A failure shows in the task.
func (h *haRound) call(action string, params url.Values, fault Fault) bool {
	path := fmt.Sprintf("/nodes/%s/%s/%d/%s", h.guest.Node.Name, h.guest.Kind.Type, h.vmid, action)
	_, task, err := h.serve(Call{Method: http.MethodPost, Path: path, Params: params, User: Root, Fault: fault, fromHA: true})
	if err != nil || task == nil {
		return false
	}
	h.Unlocked(func() { <-task.Done() })
	return task.Err() == nil
}
