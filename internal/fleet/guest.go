package fleet

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
)

// The types of guest, by the names of their modules.
const (
	VM        = "vm"
	Container = "container"
)

// Unknown is the status of a guest whose node does not answer.
const Unknown cluster.Power = "unknown"

// A Guest is a guest as its node lists it.
type Guest struct{ cluster.Guest }

// Kind returns VM or Container.
func (g Guest) Kind() string {
	if g.Type == cluster.LXC {
		return Container
	}
	return VM
}

// Tags returns the guest's tags, sorted.
func (g Guest) Tags() []string {
	tags := option.Words(g.Listed.Tags)
	slices.Sort(tags)
	return slices.Compact(tags)
}

// Facts returns what every result says of a guest.
func (g Guest) Facts() map[string]any {
	return map[string]any{
		"vmid": g.VMID, "name": g.Name, "type": g.Kind(), "node": g.Node, "pool": g.Pool,
		"tags": g.Tags(), "status": string(g.Status), "template": g.Listed.Template,
	}
}
