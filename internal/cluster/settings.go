package cluster

import (
	"context"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// Version is the release of PVE.
func Version() Fact[pve.Version] {
	return Fact[pve.Version]{"version", Settings, func(ctx context.Context, r *Reader) (pve.Version, error) { return r.Client.Version(ctx) }}
}

// TagsAreCaseSensitive reports whether the datacenter tells tags apart by letter case. Unreadable counts as PVE's default.
func (a *Answers) TagsAreCaseSensitive() bool {
	options, _ := Reply[map[string]pve.Text](Settings, "/cluster/options", nil).Ask(a)
	style := strings.NewReplacer(`"`, "", " ", "", ":", "=").Replace(string(options["tag-style"]))
	return strings.Contains(style, "case-sensitive=1") || strings.Contains(style, "case-sensitive=true")
}

// LacksBridge reports whether PVE surely knows no such bridge or SDN network on a node.
func (a *Answers) LacksBridge(node, bridge string) bool {
	type row struct{ Iface pve.Text }
	rows, err := Reply[[]row](Settings, pve.Path("nodes", node, "network"), pve.Params{"type": "any_bridge"}).Ask(a)
	if err != nil || slices.Contains(rows, row{pve.Text(bridge)}) {
		return false
	}
	// PVE silently leaves out those that the login may not use, and the name does not tell the zone.
	zones, _ := PrivilegesOn("/sdn/zones").Ask(a)
	local, _ := PrivilegesOn("/sdn/zones/localnetwork/" + bridge).Ask(a)
	return (zones["SDN.Use"].Bool() || zones["SDN.Audit"].Bool()) && (local.Has("SDN.Use") || local.Has("SDN.Audit"))
}
