package lxc

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// A restoration is a create with restore=1.
type restoration struct {
	api
	conf    *core.Config // starts with the options that were sent, which win over the archive's
	mounts  []mount      // those that were sent, or else the archive's
	sent    bool         // rootfs was sent, so the archive's mount points are all dropped
	inPlace bool
	limited bool // The caller has only VM.Backup, and may not change the firewall.

	allocated []string
	committed bool // Allocation has begun, so a failure removes the container, even one that existed.
}

func (a api) restore(r *core.Request) (any, error) {
	vmid, set := r.VMID(), requestedOptions(r)
	unprivileged := set.Take("unprivileged") == "1"
	t := &restoration{api: a, conf: core.NewConfig(nil), sent: set.Has("rootfs"), inPlace: backup.InPlace(r, core.CT)}
	if err := t.checkRequest(r, set, unprivileged); err != nil {
		return nil, err
	}
	t.limited = r.CheckVM(vmid, r.Params["pool"], "VM.Allocate") != nil
	var err error
	if t.mounts, err = a.takeMounts(r, set); err != nil {
		return nil, err
	}
	if _, err := a.editorOf(r, vmid, t.conf).update(change{set: set}); err != nil {
		return nil, err
	}
	if unprivileged {
		t.conf.Values["unprivileged"] = "1"
	}
	if err := backup.Reserve(r, core.CT); err != nil {
		return nil, errRestore(vmid, err)
	}
	return r.Fork("vzrestore", r.Params["vmid"], func(r *core.Request) error {
		if err := r.Locked(core.CT, vmid, func() error { return t.run(r) }); err != nil {
			return err
		}
		return a.launch(r)
	})
}

func errRestore(vmid int, err error) error {
	return core.Errorf("unable to restore CT %d - %v", vmid, err)
}

var errRunning = errors.New("can't overwrite running container")

func (t *restoration) checkRequest(r *core.Request, set schema.Values, unprivileged bool) error {
	vmid, pool := r.VMID(), r.Params["pool"]
	switch g := r.Guest(vmid); {
	case r.Params.Bool("ha-managed") && !r.Can("/", "Sys.Console"):
		return core.Forbidden("/, Sys.Console")
	case g != nil && !t.inPlace:
		return r.CheckUnused(vmid)
	case g != nil && g.Running:
		return errRunning
	case g != nil && g.Conf.Values.Bool("protection"):
		return g.Conf.CheckProtection("unable to restore CT %d", vmid)
	case !validKeys(r.Params["ssh-public-keys"]):
		return core.Errorf("SSH public key validation error")
	case pool != "" && r.Pools[pool] == nil:
		return r.CheckPool(pool)
	case r.CheckVM(vmid, pool, "VM.Allocate") != nil && !backup.MayRestoreInPlace(r, core.CT):
		return core.Forbidden("")
	}
	if err := (guard{api: t.api, r: r, pool: pool, unprivileged: unprivileged}).check(set); err != nil {
		return err
	}
	if r.Params["ostemplate"] == "-" {
		return core.Errorf("pipe requires cli environment")
	}
	return t.disks.CheckAccess(r, vmid, r.Params["ostemplate"], "backup")
}

func (t *restoration) run(r *core.Request) error {
	vmid := r.VMID()
	old, err := r.Load(core.CT, vmid)
	if err != nil {
		return err
	}
	if err = t.fill(r, old); err == nil {
		backup.JoinPool(r)
		return nil
	}
	t.freeAll(r, t.allocated...)
	if t.inPlace && !t.committed {
		warn(r, r.RemoveLock(core.CT, vmid, "create"))
		return errRestore(vmid, err)
	}
	kept := ""
	if t.limited {
		kept = r.Firewall(vmid)
	}
	dropConfig(r, vmid)
	r.SetFirewall(vmid, kept)
	return errRestore(vmid, err)
}

// fill allocates the new volumes, destroys all of the old container's, and unpacks. While it unpacks, the config holds only the lock.
func (t *restoration) fill(r *core.Request, old *core.Config) error {
	archive, err := t.openArchive(r, old)
	if err != nil {
		return err
	}
	if !t.sent {
		if t.mounts, err = archivedMounts(r, archive.Config); err != nil {
			return err
		}
	}
	t.committed = true
	if err := t.allocateAll(r); err != nil {
		return err
	}
	if t.inPlace {
		if err := t.freeVolumes(r, old); err != nil {
			return err
		}
		if err := r.Write(core.CT, r.VMID(), core.NewConfig(schema.Values{"lock": "create"})); err != nil {
			return err
		}
	}
	if err := t.unpackArchive(r, archive); err != nil {
		return err
	}
	t.merge(r, archive.Config)
	if !t.limited {
		backup.RestoreFirewall(r, archive)
	}
	setDefaults(r, t.conf.Values)
	if archive.Config.Bool("template") { // whatever template says in the request
		r.Logf("Convert restored container to template...")
		return t.makeTemplate(r, t.conf)
	}
	return r.Write(core.CT, r.VMID(), t.conf)
}

// openArchive reads the archive and checks the privileges that its config calls for.
func (t *restoration) openArchive(r *core.Request, old *core.Config) (storage.Archive, error) {
	volid, values := r.Params["ostemplate"], t.conf.Values
	r.Logf("recovering backed-up configuration from '%s'", volid)
	archive, _, err := t.disks.ReadArchive(r.Node.Name, volid)
	switch ref, _ := t.disks.Parse(volid); {
	case r.IsRunning(core.CT, r.VMID()):
		return archive, errRunning
	case t.disks.OnPBS(volid) && ref.Format != "pbs-ct":
		return archive, core.Errorf("got unexpected backup format '%s'", ref.Format)
	case errors.Is(err, storage.ErrDamaged), err == nil && archive.Type != core.CT.Type:
		return archive, backup.ErrNoConfig
	}
	for _, key := range archive.Config.Keys() {
		if family(key) == "net" && !values.Has(key) {
			err = cmp.Or(err, checkBridgeAccess(r, archive.Config[key]))
		}
	}
	if !r.Params.Has("unprivileged") && archive.Config.Has("unprivileged") {
		values["unprivileged"] = archive.Config["unprivileged"]
	}
	if r.Version >= schema.V90 && !values.Bool("unprivileged") && (!t.inPlace || old.Values.Bool("unprivileged")) {
		err = cmp.Or(err, r.Check("/", "Sys.Modify"))
	}
	return archive, err
}

// archivedMounts asks for a new volume for each that the archive's config has, whether or not it was backed up.
func archivedMounts(r *core.Request, archived schema.Values) ([]mount, error) {
	if !archived.Has("rootfs") {
		return nil, core.Errorf("rootfs configuration could not be recovered, please check and specify manually!")
	}
	found := mounts(archived)
	for _, m := range found {
		switch size, known := schema.ParseSize(m.Values["size"]); {
		case m.isVolume() && !known:
			return nil, core.Errorf("unable to detect disk size - please specify %s (size)", m.key)
		case m.isVolume():
			m.Values["volume"] = r.Params.Or("storage", "local") + ":" + strconv.FormatFloat(float64(size)/float64(storage.GiB), 'f', -1, 64)
		case m.key == "rootfs":
			return nil, core.Errorf("restoring rootfs to %s mount is only possible by specifying -rootfs manually!", m.kind())
		case !r.IsRoot():
			return nil, core.Errorf("restoring '%s' to %s mount is only possible for root", m.key, m.kind())
		}
	}
	return found, nil
}

func (t *restoration) allocateAll(r *core.Request) error {
	for _, m := range t.mounts {
		isNew, err := t.allocate(r, r.VMID(), m)
		if err != nil {
			return err
		}
		if isNew {
			t.allocated = append(t.allocated, m.volid())
		}
		t.conf.Values[m.key] = m.String()
	}
	return nil
}

// unpackArchive gives each new volume the data that was backed up at its path. The others stay empty.
func (t *restoration) unpackArchive(r *core.Request, archive storage.Archive) error {
	if err := t.activate(r, t.conf.Values); err != nil {
		return err
	}
	r.Logf("restoring '%s' now..", r.Params["ostemplate"])
	if err := r.Work(); err != nil {
		return err
	}
	for _, v := range archive.Volumes {
		path := split(mountKeys, archive.Config[v.Key])["mp"]
		for _, m := range t.mounts {
			if m.Values["mp"] == path && slices.Contains(t.allocated, m.volid()) {
				if err := t.disks.SetData(r.Node.Name, m.volid(), v.Data); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// merge adds the archive's options to those that were sent. With unique, the archive's NICs win instead.
func (t *restoration) merge(r *core.Request, archived schema.Values) {
	r.Logf("merging backed-up and given configuration..")
	values := t.conf.Values
	for _, key := range archived.Keys() {
		switch value := archived[key]; {
		case slices.Contains([]string{"rootfs", "mp", "unused", "unprivileged", "template"}, family(key)):
		case key == "features" && !r.IsRoot() && !values.Bool("unprivileged") && archived.Bool("unprivileged"):
			r.Logf("changing from unprivileged to privileged, skipping features")
		case key == rawKey && !r.IsRoot():
			rule := strings.Repeat("-", 32)
			r.Warnf("skipping custom lxc options, restore manually as root:\n%s\n%s%[1]s", rule, configText(schema.Values{key: value}))
		case family(key) == "net" && r.Params.Bool("unique"):
			nic := split(nicKeys, value)
			nic["hwaddr"] = r.NewMAC()
			values[key] = nicKeys.Print(nic)
		case !values.Has(key):
			values[key] = value
		}
	}
}
