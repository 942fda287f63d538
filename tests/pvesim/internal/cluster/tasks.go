package cluster

import (
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	defaultLimit = 50
	recentTasks  = 25 // how many ended tasks of each node the cluster-wide list keeps
)

var (
	upidPattern = regexp.MustCompile(`^UPID:[a-zA-Z0-9-]+:[0-9A-Fa-f]{8}:[0-9A-Fa-f]{8,9}:[0-9A-Fa-f]{8}:[^:\s/]+:[^:\s/]*:[^:\s/]+:$`)
	paging      = schema.Object{"start": schema.Int().Min(0), "limit": schema.Int().Min(0)}
	taskFilters = schema.Merge(paging, schema.Object{
		"userfilter": schema.String(), "typefilter": schema.String(), "vmid": schema.VMID(), "errors": schema.Bool(),
		"source": schema.Enum("archive", "active", "all"), "since": schema.Int(), "until": schema.Int(), "statusfilter": schema.Format("string-list"),
	})
)

func registerTasks(c *core.Cluster) {
	c.Handle("GET /cluster/tasks", core.Route{Run: clusterTasks})
	c.Handle("GET /nodes/{node}/tasks", core.Route{Params: taskFilters, Run: nodeTasks})
	c.Handle("GET /nodes/{node}/tasks/{upid}/status", core.Route{Run: withTask("Sys.Audit", taskStatus)})
	c.Handle("GET /nodes/{node}/tasks/{upid}/log", core.Route{Params: paging, Run: withTask("Sys.Audit", taskLog)})
	c.Handle("DELETE /nodes/{node}/tasks/{upid}", core.Route{Run: withTask("Sys.Modify", func(_ *core.Request, t *core.Task) any {
		t.Stop()
		return nil
	})})
}

// withTask finds a task of this node. Somebody else's needs the privilege.
func withTask(priv string, run func(*core.Request, *core.Task) any) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		t := r.FindTask(r.Params["upid"])
		switch {
		case !upidPattern.MatchString(r.Params["upid"]):
			return nil, core.BadParam("upid", "unable to parse worker upid")
		case t == nil || t.Node != r.Node.Name:
			return nil, core.BadParam("upid", "no such task")
		case !r.Owns(t):
			if err := r.Check("/nodes/"+r.Params["node"], priv); err != nil {
				return nil, err
			}
		}
		return run(r, t), nil
	}
}

func taskRow(t *core.Task) row {
	user, token, isToken := strings.Cut(t.User, "!")
	entry := row{
		"upid": t.UPID, "node": t.Node, "pid": t.PID, "pstart": t.PStart, "starttime": t.Started.Unix(), "type": t.Type, "id": t.ID, "user": user,
	}
	if isToken {
		entry["tokenid"] = token
	}
	return entry
}

func listedTask(t *core.Task) row {
	entry := taskRow(t)
	if !t.Running() {
		entry["status"], entry["endtime"] = t.Exit, t.Ended.Unix()
	}
	return entry
}

func taskStatus(_ *core.Request, t *core.Task) any {
	entry := taskRow(t)
	if entry["status"] = "running"; !t.Running() {
		entry["status"], entry["exitstatus"] = "stopped", t.Exit
	}
	return entry
}

func page(r *core.Request, rows []row, zeroIsAll bool) []row {
	if len(rows) > 0 {
		r.Reply["total"] = len(rows)
	}
	rows, limit := rows[min(r.Params.Int("start"), len(rows)):], defaultLimit
	if r.Params.Has("limit") {
		limit = r.Params.Int("limit")
	}
	if limit == 0 && zeroIsAll {
		return rows
	}
	return rows[:min(limit, len(rows))]
}

func taskLog(r *core.Request, t *core.Task) any {
	lines := []row{}
	for i, text := range t.Log {
		lines = append(lines, row{"n": i + 1, "t": text})
	}
	if len(lines) == 0 { // PVE makes up a line for an empty log.
		lines = append(lines, row{"n": 1, "t": "no content"})
	}
	return page(r, lines, true)
}

func nodeTasks(r *core.Request) (any, error) {
	active, ended := []row{}, []row{}
	source := r.Params.Or("source", "archive")
	for _, t := range slices.Backward(r.Tasks()) {
		switch {
		case t.Node != r.Node.Name || !wanted(r.Params, t) || (!r.Owns(t) && !r.Can("/nodes/"+r.Params["node"], "Sys.Audit")):
		case t.Running() && source != "archive":
			entry := taskRow(t)
			entry["status"], entry["user"] = "RUNNING", t.User // Only archived tasks have the token split off.
			delete(entry, "tokenid")
			active = append(active, entry)
		case !t.Running() && source != "active":
			ended = append(ended, listedTask(t))
		}
	}
	return page(r, append(active, ended...), false), nil
}

func wanted(filters schema.Values, t *core.Task) bool {
	outcome, started := outcomeOf(t), int(t.Started.Unix())
	switch {
	case !strings.Contains(strings.ToLower(t.User), strings.ToLower(filters["userfilter"])),
		filters.Or("typefilter", t.Type) != t.Type, filters.Or("vmid", t.ID) != t.ID,
		started < filters.Int("since"), filters.Has("until") && started > filters.Int("until"):
		return false
	case filters.Bool("errors"):
		return outcome != "ok"
	default:
		return slices.Contains(schema.SplitList(strings.ToLower(filters.Or("statusfilter", outcome))), outcome)
	}
}

func outcomeOf(t *core.Task) string {
	switch {
	case t.Running() || t.Exit == "unexpected status":
		return "unknown"
	case t.Exit == "OK":
		return "ok"
	case t.Err() == nil:
		return "warning"
	default:
		return "error"
	}
}

// clusterTasks compares the caller with a task's user less its token, so a token does not see its own tasks.
func clusterTasks(r *core.Request) (any, error) {
	rows, ended := []row{}, map[string]int{}
	for _, t := range slices.Backward(r.Tasks()) {
		if ended[t.Node] += core.Flag(!t.Running()); !t.Running() && ended[t.Node] > recentTasks {
			continue
		}
		if entry := listedTask(t); entry["user"] == r.User || r.Can("/", "Sys.Audit") {
			delete(entry, "pid")
			delete(entry, "pstart")
			rows = append(rows, entry)
		}
	}
	return rows, nil
}
