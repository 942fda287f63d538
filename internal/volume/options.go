// Package volume describes what sits in one slot of a guest, be it a VM's drive or a container's mount:
// the options for it, what a task wants there, and what PVE has there.
package volume

import (
	"slices"

	"idem.pve/internal/option"
)

var (
	disks   = []string{"ide", "sata", "scsi", "virtio"}
	drives  = slices.Concat(disks, []string{"efidisk", "tpmstate"})
	cds     = []string{"ide", "sata", "scsi"}
	mounts  = []string{"mp", "rootfs"}
	holders = slices.Concat(drives, mounts)
)

// StorageID is the pattern of a storage's name.
const StorageID = option.StoragePattern

// IDPattern is the pattern of a volume ID.
const IDPattern = option.VolumePattern

var reference = option.Table{
	{Name: "guest", Type: option.ID, Required: true, Doc: "The other guest, by name or VMID."},
	{Name: "slot", Type: option.String, Required: true, Doc: "Its slot that holds the volume."},
}

// sources say which volume a slot holds. The other fields are PVE's options for it.
var sources = option.Table{
	{Name: "state", Type: option.String, Local: true, Enum: []string{Present, Detached, Absent},
		Only: slices.Concat(drives, []string{"mp", "unused"}),
		Doc: "`detached` keeps the volume as unusedN. `absent` destroys it if this guest owns it, and else only unhooks it. " +
			"The default is `present`."},
	{Name: "storage", Type: option.String, Local: true, Only: holders, Pattern: StorageID, Form: "the name of a storage",
		Doc: "Where a new volume is made. An existing volume that is elsewhere is moved here."},
	{Name: "size", Type: option.Size, Local: true, Only: holders,
		Doc: "The size, such as 20G; a bare number is GiB. A volume grows to it and never shrinks."},
	{Name: "volume", Aliases: []string{"file"}, Type: option.String, Bare: true, Automatic: option.AnyValue,
		Pattern: IDPattern + `|/.+`, Form: "a volume ID such as local-lvm:vm-100-disk-0, or an absolute path",
		Doc: "An existing volume to attach, or for a VM the path of a device to pass through."},
	{Name: "from", Type: option.Group, Local: true, Fields: reference, Only: holders,
		Doc: "Attach the volume that another guest has, which stays its owner."},
	{Name: "take_from", Type: option.Group, Local: true, Fields: reference, Only: slices.Concat(drives, []string{"mp"}),
		Doc: "Take a volume over from a stopped guest of the same type on the same node, and become its owner."},
	{Name: "import_from", Key: "import-from", Type: option.String, CreateOnly: true, Only: drives,
		Pattern: IDPattern + `|/.+`, Form: "a volume ID such as local:import/noble.qcow2, or an absolute path",
		Doc: "The image that a new disk is a copy of."},
	{Name: "import_working_storage", Type: option.String, Local: true, Since: "8.3", Only: drives, Pattern: StorageID, Form: "the name of a storage",
		Doc: "The file storage on which PVE unpacks a disk of an OVA; by default the OVA's own if that takes `images`, or else the one with the most room."},
	{Name: "cdrom", Type: option.String, Only: cds,
		Pattern: IDPattern + `|/.+|none|cdrom`, Form: "a volume ID such as local:iso/tools.iso, `none` or `cdrom`",
		Doc: "Make the slot a CD drive with this ISO in it, or `none`, or `cdrom` for the node's own drive."},
	{Name: "bind", Type: option.String, Automatic: option.AnyValue, Only: []string{"mp"}, Pattern: `/.*`, Form: "an absolute path on the node",
		Doc: "A folder or device of the node to mount. Needs a root@pam login."},
	{Name: "media", Type: option.String, Only: drives, Refuse: "use `cdrom` for a CD drive"},
	{Name: "cloudinit", Type: option.String, Local: true, Hidden: true, Only: cds, Doc: "Set by STORAGE:cloudinit."},
	{Name: "pasted", Type: option.Bool, Local: true, Hidden: true, Doc: "Set when the entry is in PVE's own syntax."},
	{Name: "may_be_disk", Type: option.Bool, Local: true, Hidden: true, Doc: "Set when an entry in PVE's own syntax names an ISO and no `media`."},
}

// fieldsFor returns the rows that exist in a slot with one of the prefixes.
func fieldsFor(pveFields option.Table, prefixes ...string) option.Table {
	return slices.DeleteFunc(slices.Concat(sources, pveFields), func(o option.Option) bool {
		return !slices.ContainsFunc(prefixes, o.In)
	})
}

// Drives are the volume options of a VM.
var Drives = option.Table{{
	Name: "disks", Type: option.Slots, Fields: fieldsFor(driveFields, drives...), Rewrite: rewrite,
	Slots: []option.SlotRange{
		{Prefix: "ide", Count: 4}, {Prefix: "sata", Count: 6}, {Prefix: "scsi", Count: 31}, {Prefix: "virtio", Count: 16},
		{Prefix: "efidisk", Count: 1}, {Prefix: "tpmstate", Count: 1}, {Prefix: "unused", Count: 256},
	},
	Doc: "Disks, CD drives, and the EFI and TPM volumes, by slot. Slots that are not listed stay as they are.",
}}

// Mounts are the volume options of a container.
var Mounts = option.Table{
	{Name: "rootfs", Type: option.Props, Fields: fieldsFor(mountFields, "rootfs"), Rewrite: rewrite,
		Doc: "The root volume. A new container needs its storage and size."},
	{Name: "mounts", Type: option.Slots, Fields: fieldsFor(mountFields, "mp"), Rewrite: rewrite,
		Slots: []option.SlotRange{{Prefix: "mp", Count: 256}, {Prefix: "unused", Count: 256}},
		Doc:   "Mount points by slot. Slots that are not listed stay as they are."},
}

// AnyFields returns the fields of both drives and mounts, for a task that is one entry of either.
func AnyFields() option.Table {
	fields := slices.Concat(sources, driveFields)
	for _, o := range mountFields {
		twin := fields.Find(o.Name)
		if twin == nil {
			fields = append(fields, o)
			continue
		}
		twin.Only = slices.Concat(twin.Only, o.Only)
		if twin.Implied != o.Implied {
			twin.Implied = ""
		}
	}
	for i := range fields {
		fields[i].Required = false // only of a new volume, which the planner sees to
	}
	return fields
}
