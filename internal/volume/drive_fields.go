package volume

import (
	"slices"
	"strings"

	"idem.pve/internal/option"
)

// heldUntilRestart is the Hot value of a field whose change a running guest keeps pending.
const heldUntilRestart = "never"

// The kinds of slot that a drive's field exists in.
var (
	onEveryBus      = []string{"ide", "sata", "scsi", "virtio"}
	onEmulatedBuses = []string{"ide", "sata", "scsi"}
	onSCSIAndVirtio = []string{"scsi", "virtio"}
	onSCSI          = []string{"scsi"}
	onEFIDisk       = []string{"efidisk"}
)

const (
	urlEncodedPattern = `[-%\w.!~*'()]+`
	urlEncodedForm    = "URL-encoded, with %20 for a space"
)

// driveFields are the keys of a VM's drive, apart from those that say which volume it is.
var driveFields = slices.Concat(driveBehaviourFields, driveIdentityFields, driveFirmwareFields, driveGeometryFields,
	throttleFields("", "reads and writes together"), throttleFields("_rd", "reads"), throttleFields("_wr", "writes"))

var driveBehaviourFields = option.Table{
	{Name: "format", Type: option.String, Automatic: option.AnyValue, Enum: []string{"raw", "qcow2", "vmdk", "qcow", "qed", "cloop"},
		Only: []string{"ide", "sata", "scsi", "virtio", "efidisk", "tpmstate"}, Hot: option.Always,
		Doc: "The image format, if not the storage's default."},
	{Name: "discard", Type: option.Choice, Enum: []string{"on", "ignore"}, Implied: "ignore", Only: onEveryBus, Hot: heldUntilRestart,
		Doc: "Give the space that the guest trims back to the storage."},
	{Name: "ssd", Type: option.Bool, Implied: "0", Only: onEmulatedBuses, Hot: heldUntilRestart, Doc: "Show the guest a solid-state disk."},
	{Name: "iothread", Type: option.Bool, Implied: "0", Only: onSCSIAndVirtio, Hot: heldUntilRestart,
		Doc: "Give the disk a thread of its own; on SCSI that needs `scsihw: virtio-scsi-single`."},
	{Name: "cache", Type: option.String, Enum: []string{"none", "writethrough", "writeback", "unsafe", "directsync"}, Implied: "none",
		Only: onEveryBus, Hot: heldUntilRestart, Doc: "How the node's page cache is used."},
	{Name: "aio", Type: option.String, Enum: []string{"io_uring", "native", "threads"}, Only: onEveryBus, Hot: heldUntilRestart,
		Doc: "How QEMU submits I/O; left out, it depends on the storage."},
	{Name: "backup", Type: option.Bool, Implied: "1", Only: onEveryBus, Hot: option.Always, Doc: "Include the volume in backups."},
	{Name: "replicate", Type: option.Bool, Implied: "1", Only: onEveryBus, Hot: option.Always, Doc: "Include the volume in storage replication."},
	{Name: "ro", Type: option.Bool, Implied: "0", Only: onSCSIAndVirtio, Hot: heldUntilRestart, Doc: "Let the guest only read it."},
	{Name: "shared", Type: option.Bool, Implied: "0", Only: onEveryBus, Hot: option.Always,
		Doc: "Tell PVE that every node already has this device or path."},
	{Name: "snapshot", Type: option.Bool, Implied: "0", Only: onEveryBus, Hot: option.Always,
		Doc: "Throw the guest's writes away when the VM stops."},
	{Name: "detect_zeroes", Type: option.Bool, Implied: "1", Only: onEveryBus, Hot: option.Always, Doc: "Store written zeroes sparsely."},
	{Name: "rerror", Type: option.String, Enum: []string{"ignore", "report", "stop"}, Only: onEveryBus, Hot: option.Always,
		Doc: "What happens when a read fails."},
	{Name: "werror", Type: option.String, Enum: []string{"enospc", "ignore", "report", "stop"}, Only: onEveryBus, Hot: option.Always,
		Doc: "What happens when a write fails."},
	{Name: "queues", Type: option.Int, Range: "2..", Only: onSCSI, Hot: heldUntilRestart, Doc: "Request queues of the disk's controller."},
	{Name: "scsiblock", Type: option.Bool, Implied: "0", Only: onSCSI, Hot: option.Always,
		Doc: "Hand SCSI commands straight to a passed-through device."},
}

var driveIdentityFields = option.Table{
	{Name: "serial", Type: option.String, MaxLen: 60, Pattern: urlEncodedPattern, Form: urlEncodedForm, Only: onEveryBus, Hot: option.Always,
		Doc: "The serial number that the guest sees, URL-encoded and of up to 20 bytes."},
	{Name: "wwn", Type: option.Quoted, Pattern: `0x[0-9a-fA-F]{16}`, Form: "0x and 16 hexadecimal digits", Same: strings.EqualFold,
		Only: onEmulatedBuses, Hot: option.Always, Doc: "The World Wide Name that the guest sees, in quotes."},
	{Name: "model", Type: option.String, MaxLen: 120, Pattern: urlEncodedPattern, Form: urlEncodedForm, Only: []string{"ide"}, Hot: option.Always,
		Doc: "The model that the guest sees, URL-encoded and of up to 40 bytes."},
	{Name: "vendor", Type: option.String, Pattern: `[\w\s-]{1,8}`, Form: "up to 8 letters, digits, spaces, - and _", Since: "8.2",
		Only: onSCSI, Hot: heldUntilRestart, Doc: "The vendor that the guest sees."},
	{Name: "product", Type: option.String, Pattern: `[\w\s-]{1,16}`, Form: "up to 16 letters, digits, spaces, - and _", Since: "8.2",
		Only: onSCSI, Hot: heldUntilRestart, Doc: "The product name that the guest sees."},
}

// certificateSets are the values of ms-cert. Each includes those before it.
var certificateSets = []string{"2011", "2023", "2023w", "2023k"}

// includesCertificates also counts a set that is newer than any here.
func includesCertificates(want, live string) bool {
	wanted, enrolled := slices.Index(certificateSets, want), slices.Index(certificateSets, live)
	return wanted >= 0 && (enrolled < 0 || enrolled >= wanted)
}

var driveFirmwareFields = option.Table{
	{Name: "efitype", Type: option.String, Enum: []string{"2m", "4m"}, Implied: "2m", Fixed: true, Only: onEFIDisk, Hot: heldUntilRestart,
		Doc: "The layout of the EFI variables; Secure Boot needs `4m`."},
	{Name: "pre_enrolled_keys", Key: "pre-enrolled-keys", Type: option.Bool, Implied: "0", Fixed: true, Only: onEFIDisk, Hot: heldUntilRestart,
		Doc: "Start with the usual Secure Boot keys, and with Secure Boot on."},
	{Name: "ms_cert", Key: "ms-cert", Type: option.String, Enum: certificateSets, Implied: "2011", Same: includesCertificates,
		Since: "9.1", EnumSince: map[string]string{"2023w": "9.2", "2023k": "9.2"}, Keep: true, Only: onEFIDisk, Hot: heldUntilRestart,
		Doc: "The Microsoft certificates that the disk has at least. PVE enrols all that it knows in a disk with `pre_enrolled_keys` that has older ones; " +
			"suspend BitLocker first, or it asks for its recovery key."},
	{Name: "version", Type: option.String, Enum: []string{"v1.2", "v2.0"}, Implied: "v1.2", Fixed: true,
		Only: []string{"tpmstate"}, Hot: heldUntilRestart, Doc: "The TPM's version; Windows 11 needs `v2.0`."},
}

var driveGeometryFields = option.Table{
	{Name: "cyls", Type: option.Int, Until: "9.0", Only: onEveryBus, Hot: option.Always, Doc: "Cylinders in the disk's geometry."},
	{Name: "heads", Type: option.Int, Until: "9.0", Only: onEveryBus, Hot: option.Always, Doc: "Heads in the disk's geometry."},
	{Name: "secs", Type: option.Int, Until: "9.0", Only: onEveryBus, Hot: option.Always, Doc: "Sectors to a track in the disk's geometry."},
	{Name: "trans", Type: option.String, Enum: []string{"none", "lba", "auto"}, Until: "9.0", Only: onEveryBus, Hot: option.Always,
		Doc: "How the BIOS translates the disk's geometry."},
}

// throttleFields returns the limits for one direction of I/O, whose keys carry infix.
func throttleFields(infix, what string) option.Table {
	mbps, bps, iops := "mbps"+infix, "bps"+infix, "iops"+infix
	burstLength := func(stem, limit string) option.Option {
		field := option.Option{Name: stem + "_max_length", Type: option.Int, Range: "1..", Implied: "1", Needs: limit + "_max",
			Doc: "Seconds that a burst at `" + limit + "_max` may last."}
		if infix != "" {
			field.Aliases = []string{stem + "_length"}
		}
		return field
	}
	fields := option.Table{
		{Name: mbps, Type: option.Float, Implied: "0", Doc: "The limit for " + what + " in MB/s."},
		{Name: mbps + "_max", Type: option.Float, Implied: "0", Needs: mbps, Doc: "The limit for bursts of " + what + " in MB/s."},
		burstLength(bps, mbps),
		{Name: iops, Type: option.Int, Implied: "0", Doc: "The limit for " + what + " in operations a second."},
		{Name: iops + "_max", Type: option.Int, Implied: "0", Doc: "The limit for bursts of " + what + " in operations a second."},
		burstLength(iops, iops),
		{Name: bps, Type: option.Int, Refuse: "PVE loses its value, so give `" + mbps + "` in MB/s"},
	}
	if infix != "" {
		fields.Find(mbps).Excludes, fields.Find(iops).Excludes = "mbps", "iops"
	}
	for i := range fields {
		fields[i].Only, fields[i].Hot = onEveryBus, option.Always
	}
	return fields
}
