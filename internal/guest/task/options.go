package task

import (
	"slices"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

// The values of `allow`, which are the names of hazards.
const (
	AllowRestart        = "restart"
	AllowForceStop      = "force_stop"
	AllowBreakMounts    = "break_mounts"
	AllowRename         = "rename"
	AllowPendingDeletes = "pending_deletes"
)

// The values of `state`.
const (
	Present   = "present"
	Started   = "started"
	Stopped   = "stopped"
	Restarted = "restarted"
	Absent    = "absent"
)

// stateHints are ours for the states that other tools have.
var stateHints = map[string]string{
	"template": "to make a template, write `template: true`",
	"current":  "to only look at a guest, use idem.pve.guest_info, or give its name with `create: false` and read `status`",
	"running":  "write `started`",
}

const vmidPattern = `[1-9][0-9]{2,8}`

func storageRow(name, doc string) option.Option {
	return option.Option{Name: name, Type: option.String, Pattern: volume.StorageID, Form: "the name of a storage", Doc: doc}
}

// Steering are the options that a `disk` task shares with those of the guests.
var Steering = option.Table{
	{Name: "node", Type: option.String, Pattern: `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`, Form: "the name of a node, without its domain",
		Doc: "Where a new guest is made, and which of several guests with one name is meant. It may be left out on one node. " +
			"A guest that is on another node is managed there."},
	{Name: "allow", Type: option.Set,
		Enum: []string{AllowRestart, AllowForceStop, AllowBreakMounts, AllowRename, AllowPendingDeletes},
		Doc: "The hazards to accept. `restart` reboots or stops a running guest where a change needs it. " +
			"`force_stop` pulls the plug after shutdown_timeout. `break_mounts` destroys, moves or renames a volume that another guest uses. " +
			"`rename` renames the guest at vmid. `pending_deletes` lets PVE destroy a volume whose deletion somebody else left pending."},
	{Name: "unset", Type: option.Set, Doc: "Options to remove, by path, such as networks.net0.tag."},
	{Name: "shutdown_timeout", Type: option.Int, Range: "0..86400",
		Doc: "Seconds that the guest gets to shut down. PVE's default is 60."},
}

// Options returns every option of the guest type's module.
func (s *Schema) Options() option.Table {
	name := *s.Config.Find("name")
	config := slices.DeleteFunc(slices.Clone(s.Config), func(o option.Option) bool { return o.Name == "name" })
	return slices.Concat(option.Table{name}, s.taskOptions(), Steering, s.VolumeOptions, config, refused, s.Foreign)
}

func (s *Schema) taskOptions() option.Table {
	return slices.Concat(option.Table{
		{Name: "vmid", Type: option.ID, Pattern: vmidPattern + `|(?i:next)`, Form: "a number from 100 to 999999999, or `next`",
			Doc: "The guest's ID. Without it a new guest gets one derived from its name; `next` takes PVE's lowest free one."},
		{Name: "vmid_range", Type: option.String, CreateOnly: true,
			Pattern: vmidPattern + ` *- *` + vmidPattern, Form: "two VMIDs such as 10000-99999",
			Doc: "The range of derived VMIDs; 10000-99999 by default."},
		{Name: "state", Type: option.String, Default: Present,
			Enum: []string{Present, Started, Stopped, Restarted, Absent}, Hints: stateHints,
			Doc: "`present` leaves the power as it is. `absent` shuts the guest down and destroys it with the volumes that it owns."},
		{Name: "create", Type: option.Bool, Default: "true", Doc: "Whether a missing guest is made. If false, the task fails instead."},
		{Name: "clone", Type: option.Group, CreateOnly: true, Fields: s.cloneFields(),
			Doc: "Make a new guest as a clone. All other options are applied before its first start."},
		{Name: "restore", Type: option.Group, CreateOnly: true, Fields: restoreFields,
			Doc: "Make a new guest from a backup. All other options are applied before its first start. A guest that exists is never overwritten."},
		{Name: "migrate", Type: option.Group, Doc: "Move the guest to `node` if it is elsewhere: true, or a mapping.",
			Fields: option.Table{
				{Name: "enabled", Type: option.Bool, Bare: true, Default: "true", Doc: "Whether to move the guest."},
				storageRow("target_storage", "Where its local volumes go; by default to storages of the same name."),
			}},
	}, s.AspectOptions, option.Table{
		{Name: "prune", Type: option.Set, Enum: s.Collections(),
			Doc: "Collections whose unlisted slots are removed. Volumes are only detached, " +
				"and cloud-init, EFI, TPM and borrowed volumes stay."},
		{Name: "extra", Type: option.Map, Doc: "Config keys of a newer PVE, passed on and compared verbatim."},
		{Name: "wait_for_ip", Type: option.Bool,
			Doc: "Wait until the running guest has an address on one of its own interfaces, and return ip_addresses."},
		{Name: "wait_for_ip_timeout", Type: option.Int, Range: "1..86400",
			Doc: "Seconds to wait for an address; by default `timeout`, or else 300."},
	})
}

func (s *Schema) cloneFields() option.Table {
	return slices.Concat(option.Table{
		{Name: "source", Type: option.ID, Bare: true, Required: true, Doc: "The template or guest to copy, by name or VMID."},
		{Name: "full", Type: option.Bool, Doc: "Copy the volumes. By default a template gives a linked clone and anything else a full one."},
		storageRow("storage", "Where the volumes of a full clone go."),
		{Name: "snapname", Type: option.String, Doc: "The source's snapshot to copy."},
	}, s.CloneOptions)
}

var restoreFields = option.Table{
	{Name: "archive", Type: option.String, Bare: true, Required: true, Pattern: volume.StorageID + `:backup/.+`,
		Form: "a backup's volume ID, such as local:backup/vzdump-qemu-100-2026_01_01-00_00_00.vma.zst or pbs:backup/vm/100/2026-01-01T00:00:00Z",
		Doc:  "The backup's volume ID, as the backup module returns it in `volume`."},
	storageRow("storage", "Where the volumes go; by default each to the storage that it was on."),
	{Name: "unique", Type: option.Bool, Doc: "Give the guest new MAC addresses, and a VM a new UUID, as a copy beside its original needs."},
}

// Collections returns the names of the options that are keyed by slot.
func (s *Schema) Collections() []string {
	var names []string
	for _, table := range []option.Table{s.VolumeOptions, s.Config} {
		for i := range table {
			if table[i].Type == option.Slots {
				names = append(names, table[i].Name)
			}
		}
	}
	return names
}

// refused are parameters of PVE's requests, which people take for options.
var refused = option.Table{
	{Name: "force", Type: option.String, Refuse: "nothing is recreated; `allow` accepts hazards, such as force_stop"},
	{Name: "start", Type: option.String, Refuse: "use `state: started`"},
	{Name: "delete", Type: option.String, Refuse: "use `unset`, or `state: absent` in an entry"},
	{Name: "revert", Type: option.String, Refuse: "give the value that is in effect, and the pending one is dropped"},
	{Name: "lock", Aliases: []string{"skiplock"}, Type: option.String, Refuse: "locks are PVE's own; clear a stale one with `qm unlock` or `pct unlock`"},
	{Name: "digest", Type: option.String, Refuse: "every write already carries the digest that was read"},
	{Name: "storage", Type: option.String, Refuse: "give `storage` in each volume, or in `clone` or `restore`"},
	{Name: "cdrom", Type: option.String, Refuse: "use `disks: {ide2: {cdrom: ...}}`"},
	{Name: "update", Type: option.String, Refuse: "a task always brings the guest up to date"},
	{Name: "purge", Type: option.String, Refuse: "`state: absent` always purges"},
	{Name: "newid", Type: option.String, Refuse: "`vmid` is the new guest's ID, and `clone.source` the source's"},
	{Name: "target", Type: option.String, Refuse: "use `node`, with `migrate: true` to move a guest that exists"},
	{Name: "archive", Type: option.String, Refuse: "use `restore: {archive: ...}`"},
	{Name: "net", Aliases: []string{"netif"}, Type: option.String, Refuse: "use `networks: {net0: ...}`"},
}
