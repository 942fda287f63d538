package qemu

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var migrateParams = schema.Object{
	"target": nodeName.Required(), "online": boolean, "force": boolean, "with-local-disks": boolean,
	"targetstorage": schema.Format("storage-pair-list"), "bwlimit": natural, "with-conntrack-state": boolean.Since(schema.V90),
	"migration_type": enum("secure insecure"), "migration_network": schema.Format("CIDR"),
}

// A storageMap is the parameter targetstorage: the target by source, and under "" the default. A default of 1 keeps the storage.
type storageMap map[string]string

func parseStorageMap(text string) (storageMap, error) {
	m := storageMap{}
	for _, entry := range schema.SplitList(text) {
		source, target, isPair := strings.Cut(entry, ":")
		if !isPair {
			source, target = "", entry
		}
		if m[source] != "" && isPair {
			return nil, core.BadParam("targetstorage", "failed to parse storage map: duplicate mapping for source '%s'\n", source)
		} else if m[source] != "" {
			return nil, core.BadParam("targetstorage", "failed to parse storage map: default target ID can only be provided once\n")
		}
		m[source] = target
	}
	return m, nil
}

func (m storageMap) target(source string) string {
	if target := cmp.Or(m[source], m[""], "1"); target != "1" {
		return target
	}
	return source
}

// A migration moves a VM to another node.
type migration struct {
	vm
	to       *core.Node
	storages storageMap
	conf     *core.Config
	live     bool
	copies   map[string]string // the ID on the target of each local volume copied so far
}

func (v vm) migrate() (any, error) {
	name := v.Params["target"]
	if name == v.Node.Name {
		return nil, core.BadParam("target", "target is local node.")
	}
	to, nodeErr := v.CheckNode(name)
	conf, loadErr := v.loadUnlocked()
	storages, mapErr := parseStorageMap(v.Params["targetstorage"])
	if err := cmp.Or(nodeErr, v.checkRootParams("force", "migration_type", "migration_network"), loadErr, v.checkOnline(), mapErr); err != nil {
		return nil, err
	}
	m := &migration{vm: v, to: to, storages: storages, conf: conf, copies: map[string]string{}}
	if err := m.checkTargetStorages(); err != nil {
		return nil, err
	}
	if v.HAManaged(v.id) {
		return v.RequestHAMigration(v.id, name)
	}
	if v.InHA(v.id) && v.HA[v.id].State() != "ignored" { // The caller is the HA manager, which always gives these.
		v.Params["force"], v.Params["with-local-disks"] = "1", "1"
	}
	return v.fork("qmigrate", func(task vm) error {
		m.vm = task
		if err := m.locked(m.run); err != nil { // The cause is only in the log.
			m.Logf("ERROR: migration aborted (duration 00:00:00): %v", err)
			return core.Errorf("migration aborted")
		}
		m.Logf("migration finished successfully (duration 00:00:00)")
		return nil
	})
}

func (v vm) checkOnline() error {
	return failIf(v.running() && !v.Params.Bool("online"), "can't migrate running VM without --online")
}

func (m *migration) checkTargetStorages() error {
	var checks []error
	if len(m.storages) == 0 || m.storages[""] == "1" {
		for _, d := range drives(m.conf.Values) {
			if d.storage() != "" {
				checks = append(checks, m.checkContent(d.file(), d.storage(), m.Node.Name), m.checkContent(d.file(), d.storage(), m.to.Name))
			}
		}
		return cmp.Or(checks...)
	}
	for _, source := range core.SortedKeys(m.storages) {
		id := m.storages[source]
		s, err := m.store.Enabled(m.to.Name, id)
		checks = append(checks, err, m.checkSpace(id), failIf(!s.Holds("images"), "storage '%s' does not support vm images", id))
	}
	return cmp.Or(m.CheckVM(m.id, "", "VM.Config.Disk"), cmp.Or(checks...))
}

func (m *migration) run() error {
	var err error
	if m.conf, err = m.loadUnlocked(); err != nil {
		return err
	}
	m.live = m.running()
	if err := cmp.Or(m.checkOnline(), m.checkDevices(), m.checkSharedVolumes(),
		failIf(m.to.Down, "Can't connect to destination address using public key")); err != nil {
		return err
	}
	m.Logf("starting migration of VM %d to node '%s' (%s)", m.id, m.to.Name, m.to.IP)
	m.conf.Values["lock"] = "migrate"
	if err := m.write(m.conf); err != nil {
		return err
	}
	if err := m.copyVolumes(); err != nil {
		delete(m.conf.Values, "lock")
		for _, volid := range m.copies {
			m.logFailure(m.store.Free(m.to.Name, volid))
		}
		return cmp.Or(err, m.write(m.conf))
	}
	m.renameVolumes()
	if err := m.write(m.conf); err != nil {
		return err
	}
	m.deactivate(m.conf.Values)
	m.Move(m.id, m.to)
	m.finish()
	return nil
}

// finish runs on the source node while the config, still locked, is on the target.
func (m *migration) finish() {
	for _, d := range drives(m.conf.Values) {
		if m.live {
			_, _ = m.store.Size(m.to.Name, d.file()) // to activate it there
		}
	}
	m.CleanUp()
	for volid := range m.copies {
		m.logFailure(m.free(volid))
	}
	m.logFailure(m.On(m.to).RemoveLock(core.VM, m.id, "migrate"))
}

func (m *migration) checkDevices() error {
	local, mapped := hostResources(m.conf.Values, m.live)
	local = slices.DeleteFunc(local, func(key string) bool { return slices.Contains(mapped, key) })
	missing := m.unmappedOn(m.to.Name, m.conf.Values, mapped)
	var named []string
	for _, key := range mapped {
		_, id := mappingOf(key, m.conf.Values[key])
		named = append(named, key+":"+id)
	}
	return cmp.Or(
		failIf(len(local) > 0 && (m.live || !m.Params.Bool("force")), "can't migrate VM which uses local devices: %s", strings.Join(local, ", ")),
		failIf(len(missing) > 0, "can't migrate to '%s': missing mapped devices %s", m.to.Name, strings.Join(missing, ", ")),
		failIf(len(mapped) > 0 && m.live, "can't live migrate running VM which uses following mapped devices: %s", strings.Join(named, ", ")),
	)
}

// checkSharedVolumes fails for a shared storage that the target lacks: targetstorage does not apply to those.
func (m *migration) checkSharedVolumes() error {
	var checks []error
	for _, section := range sections(m.conf) {
		for _, d := range volumes(section) {
			if m.isShared(d.storage()) {
				checks = append(checks, m.checkContent(d.file(), d.storage(), m.to.Name))
			}
		}
	}
	return cmp.Or(checks...)
}

func (m *migration) copyVolumes() error {
	local, refused := m.localVolumes(m.conf), false
	for _, volume := range local {
		if err := m.checkMovable(volume); err != nil {
			m.Logf("can't migrate local disk '%s': %v", volume.file(), err)
			refused = true
		}
	}
	if refused {
		return core.Errorf("Problem found while scanning volumes - can't migrate VM - check log")
	}
	for _, volume := range local {
		if ref, _ := m.store.Parse(volume.file()); ref.Parent != "" {
			return core.Errorf("Problem found while scanning volumes - can't migrate '%s' as it's a clone of '%s'", ref.ID, ref.Parent)
		}
	}
	for _, volume := range local {
		target := m.storages.target(volume.storage())
		volid, err := m.copyVolume(volume, target)
		if err != nil {
			return core.Errorf("storage migration for '%s' to storage '%s' failed - %v", volume.file(), target, err)
		}
		m.copies[volume.file()] = volid
	}
	return m.Work()
}

func (m *migration) checkMovable(volume reference) error {
	volid := volume.file()
	s, _ := m.store.Config(volume.storage())
	found, missing := m.store.Lookup(m.Node.Name, volid)
	return cmp.Or(
		failIf(isPath(volid), "local file/device"),
		failIf(volid == "cdrom", "can't migrate local cdrom drive"),
		m.checkContent(volid, m.storages.target(s.ID), m.to.Name),
		missing,
		failIf(volume.isMedium(), "local cdrom image"),
		failIf(found.Owner != m.id, "owned by other VM (owner = VM %d)", found.Owner),
		failIf(volume.snapshotted && m.live, "online storage migration not possible if non-replicated snapshot exists"),
		failIf(volume.snapshotted && !s.SendsSnapshots(found.Format), "non-migratable snapshot exists"),
		failIf(m.store.HasLinkedClones(m.Node.Name, volid), "referenced by linked clone(s)"),
		failIf(m.mirrors(volume) && !m.Params.Bool("with-local-disks"), "can't live migrate attached local disks without with-local-disks option"),
	)
}

// mirrors reports whether QEMU copies the volume while the guest runs. The storage layer copies the others.
func (m *migration) mirrors(volume reference) bool {
	return m.live && volume.attached && !volume.isCloudInit() && volume.key != "tpmstate0"
}

// copyVolume gives a mirrored volume the next free name and a format that suits the target. Another keeps both.
func (m *migration) copyVolume(volume reference, storage string) (string, error) {
	if !m.mirrors(volume) {
		return m.store.Migrate(m.Node.Name, volume.file(), m.to.Name, storage)
	}
	source, _ := m.store.Lookup(m.Node.Name, volume.file())
	s, _ := m.store.Config(storage)
	volid, err := m.store.Alloc(m.to.Name, storage, m.id, s.FormatFor(source.Format), "", source.Size)
	return volid, cmp.Or(err, m.store.SetData(m.to.Name, volid, source.Data))
}

func (m *migration) renameVolumes() {
	for _, section := range sections(m.conf) {
		for _, d := range volumes(section) {
			volid, copied := m.copies[d.file()]
			if !copied {
				continue
			}
			if size, _ := m.volumeSize(d.file()); d.Has("size") && !d.isCDROM() {
				d.setSize(cmp.Or(fixedSize(section, d), size))
			}
			d.Values["file"] = volid
			section[d.key] = d.String()
		}
	}
}
