package cluster

import (
	"slices"
	"strings"
)

// A Need is a privilege that a write takes, and the option that calls for that write.
type Need struct {
	Option    string
	Privilege string   // several stand as "A|B" if any of them will do
	Paths     []string // the ACL paths, any of which will do
}

// StorageNeed is the need for a privilege on a storage.
func StorageNeed(option, privilege, storage string) Need {
	return Need{Option: option, Privilege: privilege, Paths: []string{"/storage/" + storage}}
}

// MetBy reports whether the privileges on one of the need's paths are enough.
func (n Need) MetBy(held Privileges) bool {
	return slices.ContainsFunc(strings.Split(n.Privilege, "|"), held.Has)
}

// String gives the need as "VM.Allocate on /vms/100 or on /pool/web".
func (n Need) String() string {
	return strings.ReplaceAll(n.Privilege, "|", " or ") + " on " + strings.Join(n.Paths, " or on ")
}

// Refusal says that the login lacks the privilege, and what to do about it.
func (n Need) Refusal() string {
	return "needs " + n.String() + ", which this login lacks; grant it to the user and, if it is a token with privilege separation, to the token too"
}

// Denies reports whether PVE surely refuses the login a need. What cannot be read is left for the write to find out.
func (a *Answers) Denies(n Need) bool {
	denied := len(n.Paths) > 0
	for _, path := range n.Paths {
		held, err := PrivilegesOn(path).Ask(a)
		denied = denied && err == nil && held != nil && !n.MetBy(held)
	}
	return denied && !a.mayBeInAnotherZone(n)
}

// LocalBridges is the ACL path above the bridges that are no SDN networks.
const LocalBridges = "/sdn/zones/localnetwork/"

// mayBeInAnotherZone reports whether a need for a bridge may be met because the bridge is an SDN network. Its zone is
// in its ACL path, and a small token cannot read that, so any grant counts that could reach a network of that name.
func (a *Answers) mayBeInAnotherZone(n Need) bool {
	below, isBridge := strings.CutPrefix(n.Paths[0], LocalBridges)
	if !isBridge {
		return false
	}
	bridge, _, _ := strings.Cut(below, "/")
	byPath, err := AllPrivileges().Ask(a)
	for path, held := range byPath {
		parts := strings.Split(path, "/") // "", sdn, zones, ZONE, NETWORK, VLAN
		isInSDN := path == "/" || strings.HasPrefix(path, "/sdn")
		if isInSDN && n.MetBy(held) && !strings.HasPrefix(path+"/", LocalBridges) && (len(parts) < 5 || parts[4] == bridge) {
			return true
		}
	}
	return err != nil
}
