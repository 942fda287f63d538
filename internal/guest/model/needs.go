package model

import (
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// A Need is a privilege that a step takes. A plan is refused before its first write if the login lacks one,
// so state only what PVE surely asks for. Without Paths, a VM.* privilege is checked on the step's guest, and any other is not checked.
type Need = cluster.Need

// The privileges that work on a volume takes.
const (
	ConfigureDisks = "VM.Config.Disk"
	AllocateSpace  = "Datastore.AllocateSpace"
)

// needsOf returns the privileges that follow from an effect, so that no planner has to state them.
func (s *State) needsOf(e Effect, op *Op) []Need {
	at := e.Option // the option to name if a privilege is missing
	if at == "" && len(op.Needs) > 0 {
		at = op.Needs[0].Option
	}
	disks := Need{Option: at, Privilege: ConfigureDisks}
	space := func(storage string) Need { return cluster.StorageNeed(at, AllocateSpace, storage) }
	switch {
	case e.Kind == Resize && s.Type == cluster.LXC: // PVE checks the request's parameters as if they were options
		return []Need{space(e.Volume.Storage()), {Option: at, Privilege: "VM.Config.Options"}}
	case e.Kind == Resize:
		return []Need{space(e.Volume.Storage())}
	case e.Kind == Move:
		return []Need{disks, space(e.Storage)}
	case e.Kind == Take && e.Source != nil:
		return []Need{{Option: at, Privilege: ConfigureDisks, Paths: []string{cluster.GuestACL(e.Source.VMID)}}, space(e.Storage)}
	case e.Kind == Destroy && s.Type == cluster.QEMU && (e.Hot || !s.IsUp()) && s.OwnsData(e.Volume): // a deletion that stays pending frees nothing yet
		return []Need{space(e.Volume.Storage())}
	case e.Kind == Create && op.Action == ActionClone && op.Source != nil:
		return s.cloneNeeds(at, op.Source.VMID)
	}
	return nil
}

// cloneNeeds returns the privileges for making s as a clone. PVE checks the storages even for a linked one.
func (s *State) cloneNeeds(at string, source int) []Need {
	needs := []Need{{Option: at, Privilege: "VM.Clone", Paths: []string{cluster.GuestACL(source)}}}
	for _, key := range s.Keys() {
		needs = append(needs, BridgeNeeds(at, key, s.Current[key])...)
		if v := s.InEffect(key); volume.IsSlot(key) && v.Props["media"] != "cdrom" {
			needs = append(needs, cluster.StorageNeed(at, AllocateSpace, v.Storage()))
		}
	}
	return needs
}

// BridgeNeeds returns the privileges for plugging in a config key, if it is a network interface.
// Of each range of VLANs only the first is checked.
func BridgeNeeds(at, key, value string) []Need {
	nic, _ := pve.ParseProps(value, "model")
	if option.SlotPrefix(key) != "net" || nic["bridge"] == "" {
		return nil
	}
	var needs []Need
	for vlans := range strings.SplitSeq(strings.Trim(nic["tag"]+";"+nic["trunks"], ";"), ";") {
		first, _, _ := strings.Cut(vlans, "-")
		path := strings.TrimSuffix(cluster.LocalBridges+nic["bridge"]+"/"+first, "/")
		needs = append(needs, Need{Option: at, Privilege: "SDN.Use", Paths: []string{path}})
	}
	return needs
}
