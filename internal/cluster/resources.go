package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"idem.pve/pkg/pve"
)

// A Guest is one entry of a list of guests.
type Guest struct {
	Type   string // QEMU or LXC
	VMID   int
	Node   string
	Name   string
	Status Power // from Resources also "unknown"
	Lock   string
	Pool   string
	HA     bool // HA manages it
	// HAError says that HA has given up on it, and takes no request but to disable it.
	HAError bool
	// PauseKnown says that QEMU was asked for Status. If not, a paused VM may show as running.
	PauseKnown bool
	// Listed is what a list tells of the guest's config. Code that has the config reads it there.
	Listed struct {
		Tags     string
		Template bool
	}

	looksRestoring bool   // see restoreLock
	nodeNow        string // where the guest is, if Node is where a Forecast has it migrated to
}

// Power is whether a guest runs.
type Power string

const (
	Running Power = "running"
	Paused  Power = "paused"
	Stopped Power = "stopped"
)

// IsUp reports whether the guest has a process, so that PVE keeps pending what it cannot hot-plug.
func (g Guest) IsUp() bool { return g.Status == Running || g.Status == Paused }

// Path returns the API path of the guest, or of something under it.
func (g Guest) Path(under ...any) string {
	return pve.Path(append([]any{"nodes", cmp.Or(g.nodeNow, g.Node), g.Type, g.VMID}, under...)...)
}

// Noun is what people call a type of guest.
func Noun(guestType string) string {
	if guestType == LXC {
		return "container"
	}
	return "VM"
}

// String names the guest for people: "VM web (100)".
func (g Guest) String() string {
	switch {
	case g.Name == "":
		return fmt.Sprintf("%s %d", Noun(g.Type), g.VMID)
	case g.VMID == 0:
		return Noun(g.Type) + " " + g.Name
	}
	return fmt.Sprintf("%s %s (%d)", Noun(g.Type), g.Name, g.VMID)
}

// Resources is the reply of /cluster/resources. Its VMIDs, nodes, locks and pools are live, but names and power
// states lag by seconds and may even be those of a destroyed guest, so they serve as hints alone.
type Resources struct {
	Nodes   []string // sorted
	Offline map[string]bool
	Guests  []Guest  // by VMID
	Pools   []string // those that the login may audit
}

// listed is a guest or node in any of PVE's lists.
type listed struct {
	Type, Node, Name, Status, QMPStatus, Lock, Pool, HAState, VMID, MaxMem, Tags, Template pve.Text
}

func (l listed) guest() Guest {
	g := Guest{
		Type: string(l.Type), VMID: l.VMID.Int(), Node: string(l.Node), Name: string(l.Name),
		Status: powerOf(l.Status, l.QMPStatus), Lock: string(l.Lock), Pool: string(l.Pool),
		HA: l.HAState != "" && l.HAState != "ignored", HAError: l.HAState == haError, PauseKnown: l.QMPStatus != "",
	}
	g.Listed.Tags, g.Listed.Template = string(l.Tags), l.Template.Bool()
	return g
}

// powerOf reduces PVE's and QEMU's states to running, paused and stopped.
func powerOf(status, qmpStatus pve.Text) Power {
	switch cmp.Or(qmpStatus, status) {
	case "paused", "suspended", "prelaunch":
		return Paused
	default:
		return Power(status)
	}
}

// ClusterResources is ReadResources as a fact.
func ClusterResources() Fact[*Resources] {
	return Fact[*Resources]{"resources", Activity, func(ctx context.Context, r *Reader) (*Resources, error) { return ReadResources(ctx, r.Client) }}
}

// ReadResources lists the nodes and all guests that the caller may see.
func ReadResources(ctx context.Context, client *pve.Client) (*Resources, error) {
	var rows []listed
	if err := client.Get(ctx, "/cluster/resources", nil, &rows); err != nil {
		return nil, err
	}
	r := &Resources{Offline: map[string]bool{}}
	for _, row := range rows {
		switch row.Type {
		case "node":
			r.Nodes = append(r.Nodes, string(row.Node))
			r.Offline[string(row.Node)] = row.Status == "offline"
		case "pool":
			r.Pools = append(r.Pools, string(row.Pool))
		case QEMU, LXC:
			r.Guests = append(r.Guests, row.guest())
		}
	}
	slices.Sort(r.Nodes)
	slices.SortFunc(r.Guests, func(a, b Guest) int { return a.VMID - b.VMID })
	return r, nil
}

// Guest returns the guest of either type with the given VMID.
func (r *Resources) Guest(vmid int) (Guest, bool) {
	i, ok := slices.BinarySearchFunc(r.Guests, vmid, func(g Guest, id int) int { return g.VMID - id })
	if !ok {
		return Guest{}, false
	}
	return r.Guests[i], true
}

// Node returns a node's name as PVE spells it, given it in any letter case, or "" if there is no such node.
func (r *Resources) Node(name string) string {
	if i := slices.IndexFunc(r.Nodes, func(node string) bool { return strings.EqualFold(node, name) }); i >= 0 {
		return r.Nodes[i]
	}
	return ""
}

// ReadGuests lists one node's guests of one type, from their configs. Only with full does it ask
// each running VM whether it is paused, which takes PVE longer.
func ReadGuests(ctx context.Context, client *pve.Client, node, guestType string, full bool) ([]Guest, error) {
	var query pve.Params
	if full && guestType == QEMU {
		query = pve.Params{"full": "1"}
	}
	var rows []listed
	if err := client.Get(ctx, pve.Path("nodes", node, guestType), query, &rows); err != nil {
		return nil, err
	}
	guests := make([]Guest, len(rows))
	for i, row := range rows {
		g := row.guest()
		g.Type, g.Node = guestType, node
		// PVE makes up a name for a guest that has none. A container may really be called CT100.
		if g.Name == fmt.Sprintf("VM %d", g.VMID) || g.Lock != "" && g.Name == fmt.Sprintf("CT%d", g.VMID) {
			g.Name = ""
		}
		g.looksRestoring = g.Name == "" && guestType == QEMU && pve.Size(row.MaxMem.Int64()) == restoreMemory
		guests[i] = g
	}
	return guests, nil
}
