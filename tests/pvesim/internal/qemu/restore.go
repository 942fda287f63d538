package qemu

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// checkArchive passes if the request is no restore. Whether a backup on a PBS exists shows only in the task.
func (v vm) checkArchive() error {
	volid := v.Params["archive"]
	if volid == "" {
		return nil
	}
	for _, key := range v.Params.Keys() {
		if isDrive(key) {
			return core.BadParam(key, "option conflicts with option 'archive'")
		}
	}
	err := cmp.Or(failIf(volid == "-", "pipe requires cli environment"), v.checkVolumeAccess(volid, "backup"))
	if err == nil && !v.store.OnPBS(volid) {
		if _, _, err = v.store.ReadArchive(v.Node.Name, volid); errors.Is(err, storage.ErrDamaged) {
			return nil
		}
	}
	return err
}

// A restoration is the task of a create with an archive.
type restoration struct {
	allocation
	sent    schema.Values // the request's options, which win over the archive's
	archive storage.Archive
	path    string // of the archive on the node
	onPBS   bool
}

// restore keeps the VMID after a failure, with whatever config it has by then and no lock.
func (v vm) restore(sent schema.Values) (any, error) {
	if err := backup.Reserve(v.Request, core.VM); err != nil {
		return nil, core.Errorf("unable to restore VM %d - %v", v.id, err)
	}
	return v.fork("qmrestore", func(v vm) error {
		t := &restoration{allocation: allocation{vm: v}, sent: sent, onPBS: v.store.OnPBS(v.Params["archive"])}
		if err := v.LockedWithin(core.VM, v.id, time.Second, t.run); err != nil {
			v.logFailure(v.RemoveLock(core.VM, v.id, "create"))
			v.Logf("error before or during data restore, some or all disks were not completely restored. VM %d state is NOT cleaned up.", v.id)
			return err
		}
		v.launch(v.Params.Bool("start") || v.Params.Bool("live-restore"))
		return nil
	})
}

func (t *restoration) run() error {
	old, err := t.load()
	if err != nil {
		return err
	}
	if err := cmp.Or(
		old.CheckProtection("unable to restore VM %d -", t.id),
		failIf(t.running(), "unable to restore VM %d - vm is running", t.id),
		t.openArchive(),
	); err != nil {
		return err
	}
	restored, err := t.restoreDisks(old)
	if err != nil {
		t.undo()
		return t.errExtract(err)
	}
	conf := core.NewConfig(t.restoredValues(restored))
	maps.Copy(conf.Values, t.sent)
	if err := cmp.Or(t.rescan(conf), t.write(conf)); err != nil {
		return err
	}
	backup.JoinPool(t.Request)
	t.deactivate(conf.Values)
	if conf.Values.Bool("template") {
		t.Logf("Convert to template.")
		t.logFailure(t.createBases(conf, ""))
	}
	return nil
}

// openArchive reads the archive and checks the privileges for its bridges and host devices, and for nothing else in it.
func (t *restoration) openArchive() (err error) {
	volid := t.Params["archive"]
	t.archive, t.path, err = t.store.ReadArchive(t.Node.Name, volid)
	if t.archive.Type == core.VM.Type {
		merged := t.archive.Config.Clone()
		maps.Copy(merged, t.sent)
		err = t.checkBridges(merged)
		for _, key := range slots(merged, "usb hostpci rng virtiofs") {
			err = cmp.Or(err, t.checkMapping(key, merged[key]))
		}
		if err != nil {
			return err
		}
	}
	switch ref, _ := t.store.Parse(volid); {
	case t.onPBS && ref.Format != "pbs-vm":
		return core.Errorf("got unexpected backup format '%s'", ref.Format)
	case !t.onPBS && t.Params.Bool("live-restore"):
		return core.Errorf("live-restore is only compatible with backup images from a Proxmox Backup Server")
	case !t.onPBS && t.path != "" && !strings.Contains(path.Base(t.path), ".vma"):
		return core.Errorf("ERROR: file '%s' does not look like a QemuServer vzdump backup", t.path)
	case errors.Is(err, storage.ErrDamaged), err == nil && t.archive.Type != core.VM.Type:
		return t.errExtract(errors.New("exit code 133"))
	}
	return err
}

// errExtract quotes an error as a failure of the command that reads an archive's file.
func (t *restoration) errExtract(err error) error {
	if t.onPBS {
		return err
	}
	temporary, source, pipe := fmt.Sprintf("/var/tmp/vzdumptmp%d", t.Task.PID), t.path, ""
	if decompress := map[string]string{".zst": "zstd -q -d -c", ".gz": "zcat", ".lzo": "lzop -d -c"}[path.Ext(t.path)]; decompress != "" {
		source, pipe = "-", decompress+" "+t.path+" | "
	}
	return core.Errorf("command 'set -o pipefail && %svma extract -v -r %s.fifo %s %[2]s' failed: %[4]v", pipe, temporary, source, err)
}

// plannedVolumes returns the archive's disks and its cloud-init drive, each with the storage that it goes to.
func (t *restoration) plannedVolumes() ([]storage.ArchivedVolume, error) {
	planned := slices.Clone(t.archive.Volumes)
	if key := cloudInitSlot(t.archive.Config, ""); key != "" {
		d := driveAt(key, t.archive.Config[key])
		ref, _ := t.store.Parse(d.file()) // without its storage, the format is the default
		planned = append(planned, storage.ArchivedVolume{Key: key, Storage: d.storage(), Format: ref.Format})
	}
	slices.SortFunc(planned, func(a, b storage.ArchivedVolume) int { return strings.Compare(a.Key, b.Key) })
	for i := range planned {
		id := cmp.Or(t.Params["storage"], planned[i].Storage, "local")
		s, err := t.store.Config(id)
		if err := cmp.Or(err, failIf(!s.Holds("images"), "Content type 'images' is not available on storage '%s'", id), t.checkSpace(id)); err != nil {
			return nil, err
		}
		planned[i].Storage, planned[i].Format = id, s.FormatFor(planned[i].Format)
	}
	return planned, nil
}

// restoreDisks frees the old disks before it reads any data, and returns the new volume of each slot.
// Meanwhile the config is a stub without a name, and unless the backup is on a PBS, without a lock.
func (t *restoration) restoreDisks(old *core.Config) (map[string]string, error) {
	backup.RestoreFirewall(t.Request, t.archive) // It stays even if the restore then fails.
	planned, err := t.plannedVolumes()
	if err != nil {
		return nil, err
	}
	stub := schema.Values{"memory": "128"}
	if t.onPBS {
		stub["lock"] = "create"
	}
	if err := t.write(core.NewConfig(stub)); err != nil {
		return nil, err
	}
	t.freeReplaced(old, planned)
	restored := map[string]string{}
	for _, volume := range planned {
		if restored[volume.Key], err = t.keep(t.restoreVolume(volume)); err != nil {
			return nil, err
		}
		t.Logf("new volume ID is '%s'", restored[volume.Key])
	}
	return restored, t.Work()
}

func (t *restoration) restoreVolume(volume storage.ArchivedVolume) (string, error) {
	if driveAt(volume.Key, t.archive.Config[volume.Key]).isCloudInit() {
		s, _ := t.store.Config(volume.Storage) // it was just checked
		if s.Path == "" {
			return t.allocCloudInit(s, volume.Format, "") // As in a clone, PVE forgets the extension of qcow2 on LVM.
		}
		return t.allocCloudInit(s, volume.Format, s.Extension(volume.Format))
	}
	volid, err := t.store.Alloc(t.Node.Name, volume.Storage, t.id, volume.Format, "", volume.Size)
	if err != nil {
		return "", err
	}
	return volid, t.store.SetData(t.Node.Name, volid, volume.Data)
}

// freeReplaced frees the VM's own volumes in the slots that the archive fills, and all its snapshots.
func (t *restoration) freeReplaced(old *core.Config, planned []storage.ArchivedVolume) {
	for _, d := range drives(old.Values) {
		switch {
		case d.isMedium() || !t.owns(d):
		case slices.ContainsFunc(planned, func(volume storage.ArchivedVolume) bool { return volume.Key == d.key }):
			t.logFailure(t.free(d.file()))
		default:
			for name := range old.Snapshots {
				t.logFailure(t.store.DeleteSnapshot(t.Node.Name, d.file(), name))
			}
		}
	}
	for _, section := range old.Snapshots {
		t.dropSavedState(section)
	}
}

// restoredValues is the archive's config for the new VM. The line of a drive with backup=0 joins the description.
func (t *restoration) restoredValues(restored map[string]string) schema.Values {
	values, unique := t.archive.Config.Clone(), t.Params.Bool("unique")
	for _, key := range values.Keys() {
		switch value := values[key]; {
		case isDrive(key) && driveAt(key, value).Values["backup"] == "0":
			if values.Has("description") {
				values["description"] += "\n"
			}
			values["description"] += key + ": " + values.Take(key)
		case restored[key] != "":
			d := driveAt(key, value)
			delete(d.Values, "format")
			d.Values["file"] = restored[key]
			values[key] = d.String()
		case key == "vmgenid" && value != "0":
			values[key] = newUUID()
		case key == "smbios1" && unique:
			smbios := split(smbiosKeys, value)
			smbios["uuid"] = newUUID()
			values[key] = smbiosKeys.Print(smbios)
		case family(key) == "net" && unique:
			nic := split(nicKeys, value)
			delete(nic, "macaddr")
			values[key] = t.withMAC(nic)
		}
	}
	return values
}

// rescan corrects the sizes of the VM's own disks, and notes as unused each volume with its VMID that the config lacks.
func (v vm) rescan(conf *core.Config) error {
	v.Logf("rescan volumes...")
	attached := map[string]bool{}
	for _, d := range drives(conf.Values) {
		attached[d.file()] = true
		if size, err := v.volumeSize(d.file()); err == nil && !d.isCDROM() && v.owns(d) && size != d.size() {
			d.setSize(size)
			conf.Values[d.key] = d.String()
		}
	}
	for _, volid := range v.store.OwnedBy(v.Node.Name, v.id) {
		d := drive{"unused", schema.Values{"file": volid}}
		if s, _ := v.store.Config(d.storage()); s.Holds("images") && !attached[volid] && !strings.Contains(volid, "-state-") {
			if err := v.addUnused(conf, d); err != nil {
				return err
			}
		}
	}
	return nil
}
