package qemu

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

const (
	cloudInitSize = 4 * storage.MiB
	tpmStateSize  = 4 * storage.MiB
)

// An allocation makes volumes, and remembers them so that a failure can free them again.
type allocation struct {
	vm
	made []string
}

// keep records a new volume and spends the time that filling it takes.
func (a *allocation) keep(volid string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	a.made = append(a.made, volid)
	ref, _ := a.store.Parse(volid)
	if s, _ := a.store.Config(ref.Storage); strings.HasPrefix(s.Type, "lvm") {
		a.Logf("  Logical volume %q created.", ref.Name)
	}
	return volid, a.Work()
}

func (a *allocation) undo() {
	for _, volid := range a.made {
		a.logFailure(a.free(volid))
	}
}

// provide gives a drive that a request names its volume, and sets its size from the storage.
func (a *allocation) provide(conf *core.Config, d drive) error {
	var err error
	switch {
	case d.file() == "none", d.file() == "cdrom":
		delete(d.Values, "size")
		return nil
	case !d.allocates():
		return a.attach(conf, d)
	case d.asksForCloudInit():
		err = a.allocateCloudInit(conf, d)
	case d.Has("import-from"):
		err = a.importDisk(conf, d)
	default:
		err = a.allocate(conf, d)
	}
	if err == nil {
		delete(d.Values, "format")
		a.Logf("%s: successfully created disk '%s'", d.key, d)
	}
	return err
}

func checkOneCloudInit(conf *core.Config, key string) error {
	slot := cmp.Or(cloudInitSlot(conf.Values, key), cloudInitSlot(conf.Pending, key))
	return failIf(slot != "", "%s - cloud-init drive is already attached at '%s'", key, slot)
}

func (a *allocation) attach(conf *core.Config, d drive) error {
	if ref, err := a.store.Parse(d.file()); err == nil {
		if format := d.Or("format", ref.Format); format != ref.Format {
			return core.Errorf("drive '%s' - volume '%s' - 'format=%s' option different from storage format '%s'", d.key, ref.ID, format, ref.Format)
		}
		if err := checkOneCloudInit(conf, d.key); err != nil && d.isCloudInit() {
			return err
		}
	}
	size, err := a.volumeSize(d.file())
	d.setSize(size)
	return cmp.Or(err, failIf(size == 0, "volume %s does not exist", d.file()))
}

func (a *allocation) allocateCloudInit(conf *core.Config, d drive) error {
	s, err := a.store.Config(d.storage())
	if err := cmp.Or(checkOneCloudInit(conf, d.key), err); err != nil {
		return err
	}
	format := d.Or("format", "raw")
	if s.Path != "" || s.DefaultFormat() == "qcow2" {
		format = d.Or("format", "qcow2")
	}
	d.Values["media"] = "cdrom"
	d.Values["file"], err = a.keep(a.allocCloudInit(s, format, s.Extension(format)))
	return err
}

func (v vm) allocCloudInit(s storage.Storage, format, extension string) (string, error) {
	name := fmt.Sprintf("vm-%d-cloudinit%s", v.id, extension)
	return v.store.Alloc(v.Node.Name, s.ID, v.id, format, name, cloudInitSize)
}

// fixedSize is the size of EFI variables or a TPM's state, whatever was asked for. It is 0 for a disk.
func fixedSize(conf schema.Values, d drive) int64 {
	switch {
	case d.key == "tpmstate0":
		return tpmStateSize
	case d.key != "efidisk0":
		return 0
	case conf["arch"] == "aarch64":
		return 64 * storage.MiB
	case d.Values["efitype"] == "4m":
		return 528 * storage.KiB
	}
	return 128 * storage.KiB
}

func (a *allocation) allocate(conf *core.Config, d drive) error {
	gib, _ := strconv.ParseFloat(newDisk.FindStringSubmatch(d.file())[2], 64)
	size := cmp.Or(fixedSize(conf.Values, d), int64(math.Ceil(gib*1024*1024))*storage.KiB)
	if d.key == "efidisk0" && split(sevKeys, conf.Values["amd-sev"])["type"] == "snp" {
		return core.Errorf("SEV-SNP uses consolidated read-only firmware and does not require an EFI disk")
	}
	format := d.Values["format"]
	if d.key == "tpmstate0" && a.Version < schema.V91 {
		format = "raw"
	}
	volid, err := a.keep(a.store.Alloc(a.Node.Name, d.storage(), a.id, format, "", size))
	if err != nil {
		return err
	}
	if d.key == "efidisk0" {
		size, _ = a.volumeSize(volid)
		if d.Bool("pre-enrolled-keys") && d.Values["efitype"] == "4m" && a.Version >= schema.V91 {
			d.Values["ms-cert"] = map[schema.Version]string{schema.V91: "2023", schema.V92: "2023k"}[a.Version]
		}
	}
	d.setSize(size)
	return a.adopt(conf, d, volid)
}

// adopt puts the newest volume in a drive. A template's becomes a base volume.
func (a *allocation) adopt(conf *core.Config, d drive, volid string) error {
	if conf.Values.Bool("template") {
		var err error
		if volid, err = a.store.CreateBase(a.Node.Name, volid); err != nil {
			return err
		}
		a.made[len(a.made)-1] = volid
	}
	d.Values["file"] = volid
	return nil
}

func (a *allocation) importDisk(conf *core.Config, d drive) error {
	source := d.Take("import-from")
	if isPath(source) {
		return a.importPath(conf, d, source)
	}
	ref, _ := a.store.Parse(source)
	if ref.Content == "import" {
		if _, err := a.store.HostFile(a.Node.Name, source); err != nil {
			path, _ := a.store.Path(source)
			return core.Errorf("failed to stat '%s'", path)
		}
	}
	if format, packed := strings.CutPrefix(ref.Format, "ova+"); packed {
		var err error
		working := storage.Target{Storage: a.Params.Or("import-working-storage", ref.Storage), Owner: a.id, Format: format}
		if source, err = a.store.Copy(a.Node.Name, source, "", working); err != nil {
			return err
		}
		defer func() { a.logFailure(a.free(source)) }()
	}
	if err := a.importVolume(conf, d, source); err != nil {
		return core.Errorf("cannot import from '%s' - %v", source, err)
	}
	return nil
}

func (a *allocation) importPath(conf *core.Config, d drive, path string) error {
	s, err := a.store.Config(d.storage())
	if err != nil {
		return err
	}
	size, data, ok := a.store.ImageAt(a.Node.Name, path)
	if !ok {
		return core.Errorf("can't find file '%s'", path)
	}
	volid, err := a.keep(a.store.Alloc(a.Node.Name, s.ID, a.id, s.FormatFor(d.Values["format"]), "", size))
	if err != nil {
		return err
	}
	d.setSize(size)
	return cmp.Or(a.store.SetData(a.Node.Name, volid, data), a.adopt(conf, d, volid))
}

func (a *allocation) importVolume(conf *core.Config, d drive, source string) error {
	from := drive{Values: schema.Values{"file": source}}
	owner := a.other(a.store.Owner(source))
	size, err := a.volumeSize(source)
	if err := cmp.Or(
		err,
		failIf(size == 0, "could not get size of %s", source),
		failIf(from.isCloudInit(), "cannot import from cloudinit disk"),
		failIf(a.Guest(owner.id) != nil && owner.guest() == nil, "owner VM %d not on local node", owner.id),
		failIf(!a.store.HasFeature("copy", source, ""), "cannot import from '%s' - full clone feature is not supported", source),
	); err != nil {
		return err
	}
	if g := owner.guest(); g != nil {
		attached := drives(g.Conf.Values)
		if i := slices.IndexFunc(attached, func(d drive) bool { return d.file() == source }); i >= 0 {
			from = attached[i]
		}
	}
	return owner.lockedAsSource(30*time.Second, func() error {
		copied, err := a.copyDisk(diskCopy{
			from: from, source: owner.id, live: owner.running(), sameVM: owner.id == a.id,
			key: d.key, storage: d.storage(), format: d.Values["format"], size: fixedSize(conf.Values, d),
		})
		if err == nil {
			d.Values["file"] = copied.file()
			d.setSize(copied.size())
		}
		return err
	})
}

// lockedAsSource holds the flock of a VM that is being copied. Copies of a stopped one share it.
func (v vm) lockedAsSource(timeout time.Duration, f func() error) error {
	switch {
	case v.id == 0:
		return f()
	case v.running():
		return v.LockedWithin(core.VM, v.id, timeout, f)
	}
	return v.LockedShared(core.VM, v.id, timeout, f)
}

// A diskCopy describes a full copy of a drive. Empty fields of the target mean: as the source.
type diskCopy struct {
	from         drive // without a key if it is attached nowhere
	source       int   // the VM that has it
	snapshot     string
	live, sameVM bool

	key, storage, format string
	size                 int64
}

func (c diskCopy) check() error {
	renamed := c.from.key != "" && c.from.key != c.key
	mirrored := c.live && c.snapshot == "" && isDrive(c.from.key)
	either := func(key string) bool { return c.from.key == key || c.key == key }
	return cmp.Or(
		failIf(renamed && either("efidisk0"), "cloning from/to EFI disk requires EFI disk"),
		failIf(renamed && either("tpmstate0"), "cloning from/to TPM state requires TPM state"),
		failIf(renamed && mirrored && c.sameVM, "cannot change drive name when cloning disk from/to the same VM"),
		failIf(mirrored && c.from.key == "tpmstate0", "cannot move TPM state while VM is running"),
	)
}

// checkIOUring refuses to mirror a disk that uses io_uring to a storage on which that hangs. Ceph's krbd is not simulated.
func (a *allocation) checkIOUring(c diskCopy, from storage.Ref, to storage.Storage) error {
	source := a.Guest(c.source)
	isMirrored := c.live && c.snapshot == "" && isDrive(c.from.key) && !c.from.isCloudInit() && !among(c.key, "efidisk0 tpmstate0")
	if !isMirrored || source == nil || from.Storage == to.ID {
		return nil
	}
	old, err := a.store.Config(from.Storage)
	aio := c.from.Values["aio"]
	isDefault := aio == "" && !among(old.Type, "lvm cifs") && machineRank(versionedMachine(a.Version, source.Conf.Values)) < 1000
	return cmp.Or(err, failIf((aio == "io_uring" || isDefault) && among(to.Type, "lvm cifs"),
		"target storage is known to cause issues with aio=io_uring (used by current drive)"))
}

func (a *allocation) copyDisk(c diskCopy) (drive, error) {
	ref, parseErr := a.store.Parse(c.from.file())
	s, err := a.store.Config(cmp.Or(c.storage, ref.Storage))
	if err := cmp.Or(c.check(), parseErr, err); err != nil {
		return drive{}, err
	}
	if err := a.checkIOUring(c, ref, s); err != nil {
		return drive{}, err
	}
	a.Logf("create full clone of drive %s", strings.TrimSpace(c.from.key+" ("+ref.ID+")"))
	format := s.FormatFor(cmp.Or(c.format, ref.Format))
	if c.format != "" && c.format != format {
		a.Logf("format '%s' is not supported by the target storage '%s' - using '%s' instead", c.format, s.ID, format)
	}
	var volid string
	if c.from.isCloudInit() {
		extension := "" // PVE forgets it for qcow2 on LVM, which then refuses the name.
		if s.Path != "" {
			extension = s.Extension(format)
		}
		volid, err = a.keep(a.allocCloudInit(s, format, extension))
	} else {
		to := storage.Target{Storage: s.ID, Owner: a.id, Format: format, Size: c.size}
		volid, err = a.keep(a.store.Copy(a.Node.Name, ref.ID, c.snapshot, to))
	}
	return a.withVolume(c.from, volid), err
}

// withVolume returns a drive with the same options and another volume.
func (v vm) withVolume(old drive, volid string) drive {
	d := drive{old.key, old.Clone()}
	delete(d.Values, "format")
	d.Values["file"] = volid
	if size, err := v.volumeSize(volid); err == nil && family(d.key) != "unused" {
		d.setSize(size)
	}
	return d
}
