package module

import (
	"strconv"

	"idem.pve/pkg/pve"
)

// Links tell a site in which order a task runs among the others, and which tasks contradict each other.
type Links struct {
	Label string // names the task for people: "vm web"

	// Manages is what the task is in charge of. It is an error if two tasks manage the same thing.
	Manages []Link
	// Provides is what else exists once the task has run, other names for what it manages included.
	Provides []Link
	// Needs is what the task is going to use. It runs after the tasks that provide it, and before those that take it away.
	Needs []Link
	// Uses is what the task's resource has already. The task runs before those that take it away.
	Uses []Link
	// TakesAway is what the task destroys, detaches or moves.
	TakesAway []Link
	// Removes is set for `state: absent`. The task then takes away all of Manages and Provides too.
	Removes bool
	// Forbids is what no other task may provide, since the two would undo each other. Each has a reason with a remedy,
	// which continues the sentence "conflicts with <this task>, ".
	Forbids map[Link]string

	// ByName and ByVMID are set together, if the task knows both for its guest. With them a site can match
	// a task that refers to the guest by name with one that refers to it by VMID.
	ByName, ByVMID Link
}

// A Link names a guest, a part of a guest, a file or a volume. Two tasks mean the same thing if their links are equal.
// Make one with Guest, GuestByVMID, File or BaseName.
type Link struct {
	vmid      int
	guestType string
	guestName string
	part      Part
	partName  string // of a slot or a snapshot

	file     pve.VolumeID
	node     string
	baseName string
}

// A Part is a piece or an aspect of a guest that another task can depend on.
type Part int

// The parts of a guest.
const (
	Whole          Part = iota // the guest itself
	Config                     // its settings, which a clone of it waits for
	Volumes                    // all of its own volumes, which a clone must copy before one is taken away
	Slot                       // the named slot
	OccupiedSlot               // the named slot, if the task fills it whenever it is empty
	AddedDisk                  // any slot that a disk task fills
	PrunableDisk               // any such slot that the guest's `prune` would empty again
	DetachedVolume             // any volume that a task detaches and wants to keep
	Snapshot                   // the named snapshot, or without a name all that tasks take
	Backups                    // its backups, which a restore waits for
)

// Guest links to a guest by name or by VMID, as users write either. The type, qemu or lxc, matters only with a name.
func Guest(guestType, nameOrVMID string) Link {
	if vmid, err := strconv.Atoi(nameOrVMID); err == nil && vmid > 0 {
		return GuestByVMID(vmid)
	}
	return Link{guestType: guestType, guestName: nameOrVMID}
}

// GuestByVMID links to a guest of either type.
func GuestByVMID(vmid int) Link { return Link{vmid: vmid} }

// File links to a file on a storage.
func File(id pve.VolumeID) Link { return Link{file: id} }

// BaseName links to a file or a volume by the last element of its path, which its volume ID and its path on the node share.
func BaseName(name string) Link { return Link{baseName: name} }

// OnNode narrows the link to a file to one node's copy. Storages that are not shared have one on each node.
func (l Link) OnNode(node string) Link {
	l.node = node
	return l
}

// With links to a part of the guest. Only Slot, OccupiedSlot and Snapshot have a name; for the others it is "".
func (l Link) With(part Part, name string) Link {
	l.part, l.partName = part, name
	return l
}

// Whole links to the guest that l is a part of. Any other link stays as it is.
func (l Link) Whole() Link { return l.With(Whole, "") }

// Slot returns the name of the slot that l links to, or "".
func (l Link) Slot() string {
	if l.part != Slot {
		return ""
	}
	return l.partName
}

// Of links to the same part of another guest, or of the same guest by another name.
func (l Link) Of(guest Link) Link { return guest.With(l.part, l.partName) }

// Parts links to the given parts of a guest, by each of the guest's links.
func Parts(guest []Link, parts ...Part) []Link {
	var links []Link
	for _, whole := range guest {
		for _, part := range parts {
			links = append(links, whole.With(part, ""))
		}
	}
	return links
}

// NamedParts links to slots or snapshots of a guest, by each of the guest's links.
func NamedParts(guest []Link, part Part, names ...string) []Link {
	var links []Link
	for _, whole := range guest {
		for _, name := range names {
			links = append(links, whole.With(part, name))
		}
	}
	return links
}
