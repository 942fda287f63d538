package volume

import (
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// The states of a slot.
const (
	Present  = "present"
	Detached = "detached"
	Absent   = "absent"
)

// A Ref names a slot of another guest.
type Ref struct{ Guest, Slot string }

// Want is what a task asks of one slot. A request (Storage and Size) and an attachment (Volume) are kept apart.
type Want struct {
	Slot  string
	Path  string // where the task says so, for errors
	State string
	// IfThere says that the task only unsets options, so an empty slot is as it should be.
	IfThere bool

	Storage    string
	Size       pve.Size
	Sized      bool // a size was given; it may be 0 for a container, or unknown
	Unlimited  bool // the size given for a container's volume is 0
	Format     string
	ImportFrom pve.VolumeID
	CloudInit  bool

	WorkingStorage string // where a disk of an OVA is unpacked

	Volume     pve.VolumeID // or a path
	PastedSize pve.Size     // the size= beside Volume in PVE's syntax: checked, not applied
	CD         pve.VolumeID
	MayBeDisk  bool // CD is only a guess, which gives way if the slot has that very file as a disk
	From       *Ref
	TakeFrom   *Ref

	Options pve.Props // PVE's options for the slot, by PVE's key; "" unsets one
}

// Read makes a Want of one decoded entry, and records in problems what could have no effect.
func Read(fields option.Table, path, slot string, entry option.Values, problems *option.Problems) Want {
	w := Want{
		Slot: slot, Path: path, State: Present, Options: pve.Props{},
		Storage: entry.Str("storage") + entry.Str("cloudinit"), CloudInit: entry.Has("cloudinit"),
		Size: entry.Size("size"), Sized: entry.Has("size"), Format: entry.Str("format"),
		ImportFrom: pve.VolumeID(entry.Str("import_from")), CD: pve.VolumeID(entry.Str("cdrom")),
		Volume: pve.VolumeID(entry.Str("volume") + entry.Str("bind")),
		From:   readRef(entry.Sub("from")), TakeFrom: readRef(entry.Sub("take_from")),
		WorkingStorage: entry.Str("import_working_storage"), MayBeDisk: entry.Bool("may_be_disk"),
	}
	if entry.Has("state") {
		w.State = entry.Str("state")
	}
	for _, name := range idem.Keys(entry) {
		if field := fields.Find(name); !IsSource(name) {
			w.Options[field.PVEKey()] = field.Text(entry[name])
		}
	}
	if entry.Bool("pasted") && (w.Volume != "" || IsFirmware(slot)) {
		if !IsFirmware(slot) {
			w.PastedSize = w.Size
		}
		w.Size, w.Sized = 0, false
	}
	// PVE allocates in whole KiB for a VM, and would round a container's volume down to MiB.
	if IsMount(slot) {
		w.Size = roundUp(w.Size, pve.MiB)
		w.Unlimited = w.Sized && w.Size == 0 && entry.Str("size") != option.Unknown
	} else {
		w.Size = roundUp(w.Size, pve.KiB)
	}
	w.check(entry, problems)
	return w
}

func readRef(values option.Values) *Ref {
	if values == nil {
		return nil
	}
	return &Ref{Guest: values.Str("guest"), Slot: strings.ToLower(values.Str("slot"))}
}

// At returns the path of one of the entry's fields.
func (w Want) At(field string) string { return option.Join(w.Path, field) }

func (w Want) check(entry option.Values, problems *option.Problems) {
	given := slices.DeleteFunc([]string{"volume", "from", "bind", "cdrom", "take_from", "import_from"},
		func(name string) bool { return !entry.Has(name) })
	if len(given) > 1 {
		problems.Addf(w.At(given[1]), "cannot go with %s, as a slot holds one volume; keep one of them", given[0])
	}
	if len(given) > 0 && given[0] != "take_from" && given[0] != "import_from" {
		if w.Sized {
			problems.Addf(w.At("size"), "has no effect beside %s, which names something that exists; remove it", given[0])
		}
		if w.Storage != "" {
			problems.Addf(w.At("storage"), "has no effect beside %s, which names something that exists; remove it", given[0])
		}
	}
	switch {
	case IsUnused(w.Slot) && w.State != Absent && (w.State != Present || w.Volume == ""): // a pasted one is compared with the guest's
		problems.Addf(w.At("state"), "%s can only be `absent`; to use its volume, give that as `volume` of another slot", w.Slot)
	case w.Sized && IsFirmware(w.Slot):
		problems.Addf(w.At("size"), "has no effect on %s, whose size PVE chooses; remove it", w.Slot)
	case w.Sized && w.Size == 0 && !IsMount(w.Slot) && entry.Str("size") != option.Unknown:
		problems.Addf(w.At("size"), "must be more than 0; to keep an imported image's size, leave it out")
	case w.Format != "" && w.CD != "":
		problems.Addf(w.At("format"), "has no effect on a CD drive; remove it")
	case w.Format != "" && w.Volume.Valid() && w.Format != w.Volume.Format():
		problems.Addf(w.At("format"), "is %s, but %s is %s; remove it", w.Format, w.Volume, w.Volume.Format())
	case isRequest(w.Volume) || w.Volume.IsCloudInit():
		problems.Addf(w.At("volume"), "%s asks for a new volume; give `storage` and `size`, or cloud_init.storage", w.Volume)
	case IsISO(w.ImportFrom):
		problems.Addf(w.At("import_from"), "PVE cannot import from %s, which is `iso` content; "+
			"store the image with idem.pve.file and `content_type: import`, and use the volume that it returns", w.ImportFrom)
	case strings.HasSuffix(string(w.ImportFrom), ".ova"):
		problems.Addf(w.At("import_from"), "%s is a whole appliance; name one of its disks, as %[1]s/DISK.vmdk", w.ImportFrom)
	case w.WorkingStorage != "" && OVAOf(w.ImportFrom) == "" && w.ImportFrom != option.Unknown:
		problems.Addf(w.At("import_working_storage"), "has no effect unless `import_from` is a disk inside an OVA; remove it")
	}
	for _, name := range []string{"volume", "import_from", "cdrom"} {
		if id := pve.VolumeID(entry.Str(name)); id.Valid() && slices.Contains(strings.Split(id.Name(), "/"), "..") {
			problems.Addf(w.At(name), "%s has .. in it, as no volume has; give the ID as PVE lists it", id)
		}
	}
	for _, limit := range []string{"mbps", "iops"} {
		if w.Options[limit] != "" && w.Options[limit+"_rd"]+w.Options[limit+"_wr"] != "" {
			problems.Addf(w.At(limit), "cannot go with %[1]s_rd or %[1]s_wr; give the total or the two parts", limit)
		}
	}
}

// IsSource reports whether a field says which volume a slot holds, rather than being an option of it.
func IsSource(field string) bool { return sources.Find(field) != nil || field == "format" }

// IsMount reports whether slot is a container's.
func IsMount(slot string) bool { return slices.Contains(mounts, option.SlotPrefix(slot)) }

// IsDisk reports whether slot is on one of a VM's buses.
func IsDisk(slot string) bool { return slices.Contains(disks, option.SlotPrefix(slot)) }

// IsFirmware reports whether slot holds EFI variables or TPM state.
func IsFirmware(slot string) bool { return slot == "efidisk0" || slot == "tpmstate0" }

// IsUnused reports whether slot holds a detached volume.
func IsUnused(slot string) bool { return option.SlotPrefix(slot) == "unused" }

// IsSlot reports whether a key of a config holds a volume.
func IsSlot(key string) bool {
	return IsUnused(key) || slices.Contains(holders, option.SlotPrefix(key))
}
