package volume

import "idem.pve/internal/option"

// The kinds of slot that a mount's field exists in.
var (
	onEveryMount = []string{"mp", "rootfs"}
	onMountPoint = []string{"mp"}
)

// mountFields are the keys of a container's mount point or root, apart from those that say which volume it is.
// A running container takes on a new mount point, but no change to one that it has.
var mountFields = option.Table{
	{Name: "path", Key: "mp", Type: option.String, Required: true, Only: onMountPoint, Hot: heldUntilRestart,
		Pattern: `[^/]*(/(([^/.]|\.[^/.]|\.\.[^/])[^/]*)?)*`, Form: "a path such as /mnt/data, with no . or .. in it",
		Doc: "Where the volume appears inside the container."},
	{Name: "backup", Type: option.Bool, Implied: "0", Only: onMountPoint, Hot: heldUntilRestart,
		Doc: "Include the volume in backups, which PVE does not for a mount point unless told to."},
	{Name: "replicate", Type: option.Bool, Implied: "1", Only: onEveryMount, Hot: heldUntilRestart, Doc: "Include the volume in storage replication."},
	{Name: "ro", Type: option.Bool, Implied: "0", Only: onEveryMount, Hot: heldUntilRestart, Doc: "Let the guest only read it."},
	{Name: "shared", Type: option.Bool, Implied: "0", Only: onEveryMount, Hot: heldUntilRestart,
		Doc: "Tell PVE that every node already has this device or path."},
	{Name: "acl", Type: option.Bool, Only: onEveryMount, Hot: heldUntilRestart, Doc: "Support POSIX ACLs; left out, the file system decides."},
	{Name: "quota", Type: option.Bool, Implied: "0", Only: onEveryMount, Hot: heldUntilRestart,
		Doc: "Support user quotas, in a privileged container and not on ZFS."},
	{Name: "mountoptions", Type: option.Set, Sep: ";", Enum: []string{"discard", "lazytime", "noatime", "nodev", "noexec", "nosuid"},
		EnumSince: map[string]string{"discard": "8.3"}, Only: onEveryMount, Hot: heldUntilRestart, Doc: "Flags to mount it with."},
	{Name: "keepattrs", Type: option.Bool, Implied: "0", Since: "9.2", Only: onMountPoint, Hot: heldUntilRestart,
		Doc: "Give the volume the owner and mode of the directory that it covers."},
	{Name: "idmap", Type: option.List, Sep: ";", Since: "9.2", Only: onEveryMount, Hot: heldUntilRestart,
		Pattern: `passthrough|[ug]:\d+:\d+:[1-9]\d*`, Form: "passthrough, or a range such as u:1000:1000:1",
		Doc: "User (`u`) and group (`g`) ranges as `u:INSIDE:ON_DISK:COUNT`, or `passthrough` for the same IDs on both sides."},
}
