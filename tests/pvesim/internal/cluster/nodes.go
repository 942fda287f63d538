package cluster

import (
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	nodeMemory = 64 << 30
	nodeDisk   = 96 << 30
	repoID     = "14a22df35955d97d"
)

// Releases maps each release to the version of pve-manager that the simulator reports for it.
var Releases = map[schema.Version]string{
	schema.V80: "8.0.4", schema.V81: "8.1.4", schema.V82: "8.2.4", schema.V83: "8.3.5", schema.V84: "8.4.1",
	schema.V90: "9.0.10", schema.V91: "9.1.1", schema.V92: "9.2.11",
}

func (a *api) registerNodes(c *core.Cluster) {
	c.Handle("GET /version", core.Route{Run: version})
	c.Handle("GET /nodes/{node}/version", core.Route{Run: version})
	c.Handle("GET /nodes", core.Route{Run: func(r *core.Request) (any, error) {
		var rows []row
		for _, n := range r.Nodes {
			entry := nodeRow(r, n)
			entry["ssl_fingerprint"] = a.fingerprint
			rows = append(rows, entry)
		}
		return shuffled(rows), nil
	}})
	c.Handle("GET /nodes/{node}/status", core.Route{Perm: core.Needs("/nodes/{node}", "Sys.Audit"), Run: nodeStatus})
}

func version(r *core.Request) (any, error) {
	return row{"release": r.Version.String(), "version": Releases[r.Version], "repoid": repoID}, nil
}

func uptime(c *core.Cluster) int { return int(time.Since(c.Booted).Seconds()) + 1000 }

func nodeRow(r *core.Request, n *core.Node) row {
	entry := row{"id": "node/" + n.Name, "node": n.Name, "type": "node", "status": "online"}
	if n.Down {
		entry["status"] = "offline"
	}
	if r.Expired(n) {
		return entry
	}
	entry["level"] = ""
	if r.Can("/nodes/"+n.Name, "Sys.Audit") {
		entry["maxcpu"], entry["maxmem"], entry["maxdisk"] = n.CPUs, int64(nodeMemory), int64(nodeDisk)
		if !n.Down {
			entry["uptime"], entry["cpu"], entry["mem"], entry["disk"] = uptime(r.Cluster), 0, int64(nodeMemory/16), 0
		}
	}
	return entry
}

func nodeStatus(r *core.Request) (any, error) {
	usage := func(total int64) row { return row{"total": total, "used": total / 16, "free": total - total/16} }
	return row{
		"uptime": uptime(r.Cluster), "cpu": 0, "wait": 0, "idle": 0, "loadavg": []string{"0.00", "0.00", "0.00"},
		"memory": usage(nodeMemory), "rootfs": usage(nodeDisk), "swap": usage(0),
		"cpuinfo":    row{"cpus": r.Node.CPUs, "cores": r.Node.CPUs, "sockets": 1, "model": "simulated"},
		"pveversion": "pve-manager/" + Releases[r.Version] + "/" + repoID,
	}, nil
}
