package qemu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

type backupPlugin struct{ store *storage.Manager }

// BackupPlugin returns what backs up VMs.
func BackupPlugin(store *storage.Manager) backup.Plugin { return backupPlugin{store} }

// Capture leaves out snapshots, pending changes, unused volumes, and the data of disks with backup=0.
func (p backupPlugin) Capture(g *core.Guest) (storage.Archive, error) {
	conf, values := g.Conf, g.Conf.Values.Clone()
	maps.DeleteFunc(values, func(key, _ string) bool { return family(key) == "unused" || among(key, "lock parent") })
	archive, text := storage.Archive{Type: core.VM.Type, Config: values}, []byte(configText(values))
	if len(conf.Snapshots)+len(conf.Pending)+len(conf.Deletes)+len(conf.CloudInit) > 0 {
		text = append(text, '\n') // the line before the file's first section
	}
	for _, d := range slices.SortedFunc(slices.Values(disks(values)), byKey) {
		if d.Values["backup"] == "0" || d.key == "efidisk0" && values["bios"] != "ovmf" {
			continue
		}
		volume, err := p.captureDisk(g.Node.Name, d)
		if err != nil {
			return archive, err
		}
		device := "drive-" + d.key
		if d.key == "tpmstate0" {
			device += "-backup"
		}
		archive.Volumes = append(archive.Volumes, volume)
		text = fmt.Appendf(text, "#qmdump#map:%s:%s:%s:%s:\n", d.key, device, volume.Storage, volume.Format)
	}
	archive.ConfigText = string(text)
	return archive, nil
}

// configText prints a section as the config file has it: the description as comments, then the keys in order.
func configText(section schema.Values) string {
	var lines []string
	for line := range strings.Lines(section["description"]) {
		lines = append(lines, "#"+core.EscapeText(strings.TrimSuffix(line, "\n"))+"\n")
	}
	for _, key := range section.Keys() {
		if key != "description" {
			lines = append(lines, key+": "+section[key]+"\n")
		}
	}
	return strings.Join(lines, "")
}

func byKey(a, b drive) int { return strings.Compare(a.key, b.key) }

func (p backupPlugin) captureDisk(node string, d drive) (storage.ArchivedVolume, error) {
	if isPath(d.file()) {
		size, data, found := p.store.ImageAt(node, d.file())
		return storage.ArchivedVolume{Key: d.key, Format: "raw", Size: size, Data: data},
			failIf(!found, "cannot determine size and format of volume '%s'", d.file())
	}
	volume, err := p.store.Lookup(node, d.file())
	archived := volume.Archived(d.key)
	if d.key == "efidisk0" {
		archived.Size = cmp.Or(d.size(), archived.Size) // QEMU sees only the variables, not what the storage rounded up.
	}
	return archived, err
}

// Dump holds the lock "backup" throughout. QEMU reads the disks, so even a stopped VM has a process meanwhile.
func (p backupPlugin) Dump(d *backup.Dump) error {
	v := vm{d.Request, p.store, d.VMID()}
	if err := v.SetLock(core.VM, v.id, "backup"); err != nil {
		return err
	}
	defer func() { v.logFailure(v.RemoveLock(core.VM, v.id, "backup")) }()
	d.Infof("backup mode: %s", d.Mode)
	v.Params["skiplock"], v.Params["timeout"] = "1", strconv.Itoa(int(d.StopWait.Seconds()))
	g, wasRunning := v.guest(), v.running()
	if d.Mode == "stop" && wasRunning {
		d.Infof("stopping virtual guest")
		if err := v.locked(func() error { return v.powerOff(true) }); err != nil {
			return err
		}
	}
	archive, err := p.Capture(g)
	switch {
	case wasRunning && !g.Running: // It runs again as soon as the copy has begun.
		err = cmp.Or(err, v.locked(v.boot))
	case !g.Running && err == nil && len(archive.Volumes) > 0:
		d.Infof("starting kvm to execute backup task")
		if err = v.locked(v.startHalted); err == nil {
			defer v.stopHalted(g)
		}
	}
	if err != nil {
		return err
	}
	return d.Save(archive)
}

// startHalted starts QEMU with its CPUs halted. The VM shows as running, but its system does not boot.
func (v vm) startHalted() error {
	conf, err := v.load()
	if err != nil {
		return err
	}
	if !conf.Values.Bool("template") { // A template is started with next to no devices.
		if err := cmp.Or(v.buildCloudInit(conf), v.checkBootable(conf.Values)); err != nil {
			return err
		}
	}
	v.SetRunning(v.id, true)
	g := v.guest()
	g.Paused, g.Prelaunch, g.Starts = true, true, g.Starts-1
	return nil
}

// stopHalted leaves the VM running if somebody has started it during the backup.
func (v vm) stopHalted(g *core.Guest) {
	if g.Prelaunch {
		v.SetRunning(v.id, false)
		v.deactivate(g.Conf.Values)
	}
}
