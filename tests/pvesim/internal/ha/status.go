package ha

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// status lists the quorum, the manager's processes, the resources that the manager knows, and then the others.
func status(r *core.Request) (any, error) {
	rows := append([]row{{"id": "quorum", "type": "quorum", "node": r.Node.Name, "status": "OK", "quorate": 1}}, managerRows(r)...)
	byID := func(a, b row) int { return strings.Compare(fmt.Sprint(a["sid"]), fmt.Sprint(b["sid"])) }
	var known, others []row
	for vmid, service := range r.HAManager.Services {
		known = append(known, serviceRow(r, service.ID, service.Node, r.HA[vmid], service))
	}
	for vmid, res := range r.HA {
		if g := r.Guest(vmid); g != nil && r.HAManager.Services[vmid] == nil {
			others = append(others, serviceRow(r, core.ServiceID(res.Kind, vmid), g.Node.Name, res, nil))
		}
	}
	slices.SortFunc(known, byID)
	slices.SortFunc(others, byID)
	return slices.Concat(rows, known, others), nil
}

func managerRows(r *core.Request) (rows []row) {
	now, master, armed := time.Now().UTC(), r.Nodes[0].Name, "standby"
	process := func(id, kind, node, state string) row {
		return row{"id": id, "type": kind, "node": node, "timestamp": now.Unix(), "status": fmt.Sprintf("%s (%s, %s)", node, state, now.Format(time.ANSIC))}
	}
	watchdog := map[bool]string{true: "watchdog active", false: "watchdog standby"}
	if r.HAManager.Active {
		rows, armed = append(rows, process("master", "master", master, "active")), "armed"
	}
	if r.Version >= schema.V92 {
		text := fmt.Sprintf("%s (CRM %s)", armed, watchdog[r.HAManager.Active])
		rows = append(rows, row{"id": "fencing", "type": "fencing", "node": master, "armed-state": armed, "status": text})
	}
	if !r.HAManager.Active {
		return rows
	}
	services := slices.Collect(maps.Values(r.HAManager.Services))
	for _, n := range r.Nodes {
		state, busy := "idle", slices.ContainsFunc(services, func(s *core.HAService) bool { return s.Node == n.Name })
		if n.Down {
			state, busy = "old timestamp - dead?", false
		} else if busy {
			state = "active"
		}
		if r.Version >= schema.V92 {
			state += ", " + watchdog[busy]
		}
		rows = append(rows, process("lrm:"+n.Name, "lrm", n.Name, state))
	}
	return rows
}

func serviceRow(r *core.Request, sid, node string, res *core.HAResource, service *core.HAService) row {
	entry := row{}
	if res != nil {
		options := res.WithDefaults()
		maps.DeleteFunc(options, func(key, _ string) bool { return !resourceOptions.Has(r.Version, key) })
		entry = resourceOptions.Row(r.Version, options)
		entry["request_state"] = res.State()
	}
	if service != nil {
		entry["crm_state"] = service.State
	}
	state := shownState(res, service)
	entry["id"], entry["type"], entry["sid"], entry["node"] = "service:"+sid, "service", sid, node
	entry["state"], entry["status"] = state, fmt.Sprintf("%s (%s, %s)", sid, node, state)
	return entry
}

// shownState puts the requested state and the manager's into one word.
func shownState(res *core.HAResource, service *core.HAService) string {
	switch {
	case res == nil:
		return "deleting"
	case res.State() == "ignored":
		return "ignored"
	case service == nil:
		return "queued"
	case service.State == "started" && !service.Running, service.State == "stopped" && res.State() == "started":
		return "starting"
	case service.State == "started" && res.State() != "started":
		return "stopping"
	case service.State == "stopped" && res.State() == "disabled":
		return "disabled"
	case service.State == "error" && res.State() == "disabled":
		return "clearing error flag"
	}
	return service.State
}
