package cluster

import (
	"maps"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A network serves the nodes' interfaces: the port eno1 and bridges. A new bridge is only staged until a reload.
type network struct {
	staged    map[*core.Node][]string
	vlanAware map[*core.Node][]string
}

func registerNetwork(c *core.Cluster) {
	const path = "/nodes/{node}/network"
	n := &network{staged: map[*core.Node][]string{}, vlanAware: map[*core.Node][]string{}}
	admin, iface := core.Needs("/nodes/{node}", "Sys.Modify"), schema.Format("pve-iface").Required()
	c.Handle("GET "+path, core.Route{Params: schema.Object{"type": schema.String()}, Run: n.list})
	c.Handle("GET "+path+"/{iface}", core.Route{Params: schema.Object{"iface": iface}, Perm: core.Needs("/nodes/{node}", "Sys.Audit"), Run: n.show})
	c.Handle("POST "+path, core.Route{
		Params: schema.Object{
			"iface": iface, "type": schema.Enum("bridge").Required(), "autostart": schema.Bool(), "bridge_vlan_aware": schema.Bool(),
		},
		Perm: admin, Run: n.stage,
	})
	c.Handle("PUT "+path, core.Route{Perm: admin, Run: n.reload})
	c.Handle("DELETE "+path, core.Route{Perm: admin, Run: func(r *core.Request) (any, error) {
		delete(n.staged, r.Node)
		return nil, nil
	}})
}

// interfaces returns what the staged file defines, by name.
func (n *network) interfaces(node *core.Node) map[string]row {
	const firstPriority = 3
	all := map[string]row{}
	for i, name := range slices.Concat([]string{"eno1"}, node.Bridges, n.staged[node]) {
		entry := row{"type": "eth", "method": "manual", "method6": "manual", "families": []string{"inet"}, "priority": firstPriority + i}
		if i == 0 {
			entry["exists"] = 1
		} else {
			maps.Copy(entry, row{"type": "bridge", "autostart": 1, "bridge_fd": "0", "bridge_stp": "off", "bridge_ports": ""})
		}
		if i == 1 {
			maps.Copy(entry, row{
				"method": "static", "bridge_ports": "eno1", "address": node.IP, "netmask": "8", "cidr": node.IP + "/8", "gateway": "127.0.0.254",
			})
		}
		if slices.Contains(n.vlanAware[node], name) {
			entry["bridge_vlan_aware"], entry["bridge_vids"] = 1, "2-4094"
		}
		if i <= len(node.Bridges) {
			entry["active"] = 1
		}
		all[name] = entry
	}
	return all
}

// list silently leaves out the bridges that the caller may not see.
func (n *network) list(r *core.Request) (any, error) {
	wanted := r.Params["type"]
	if wanted == "any_bridge" || wanted == "any_local_bridge" {
		wanted = "bridge"
	}
	rows := []row{}
	for name, entry := range n.interfaces(r.Node) {
		if (wanted == "" || wanted == entry["type"]) && (entry["type"] != "bridge" || maySeeBridge(r, name)) {
			entry["iface"] = name
			rows = append(rows, entry)
		}
	}
	if staged := n.staged[r.Node]; len(staged) > 0 {
		r.Reply["changes"] = "--- /etc/network/interfaces\n+++ /etc/network/interfaces.new\n+auto " + strings.Join(staged, "\n+auto ") + "\n"
	}
	return rows, nil
}

// maySeeBridge takes a privilege on the bridge, or on one of its VLANs.
func maySeeBridge(r *core.Request, bridge string) bool {
	path := "/sdn/zones/localnetwork/" + bridge
	for vlan := range r.Access.ACL {
		if strings.HasPrefix(vlan, path+"/") && r.CanAny(vlan, "SDN.Audit", "SDN.Use") {
			return true
		}
	}
	return r.CanAny(path, "SDN.Audit", "SDN.Use")
}

func (n *network) show(r *core.Request) (any, error) {
	if entry := n.interfaces(r.Node)[r.Params["iface"]]; entry != nil {
		return entry, nil
	}
	return nil, core.BadParam("iface", "interface does not exist")
}

func (n *network) stage(r *core.Request) (any, error) {
	name := r.Params["iface"]
	if n.interfaces(r.Node)[name] != nil {
		return nil, core.BadParam("iface", "interface already exists")
	}
	n.staged[r.Node] = append(n.staged[r.Node], name)
	n.vlanAware[r.Node] = slices.DeleteFunc(n.vlanAware[r.Node], func(other string) bool { return other == name })
	if r.Params.Bool("bridge_vlan_aware") {
		n.vlanAware[r.Node] = append(n.vlanAware[r.Node], name)
	}
	return nil, nil
}

func (n *network) reload(r *core.Request) (any, error) {
	return r.Fork("srvreload", "networking", func(r *core.Request) error {
		if err := r.Work(); err != nil {
			return err
		}
		r.Node.Bridges = append(r.Node.Bridges, n.staged[r.Node]...)
		delete(n.staged, r.Node)
		return nil
	})
}
