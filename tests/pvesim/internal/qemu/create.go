package qemu

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var createParams = schema.Merge(writableOptions, schema.Object{
	"vmid": schema.VMID().Required(), "pool": schema.Format("pve-poolid"), "storage": storageID, "start": boolean,
	"archive": schema.String().MaxLen(255), "force": boolean.Requires("archive"), "unique": boolean.Requires("archive"),
	"live-restore": boolean, "bwlimit": natural,
	"ha-managed": boolean.Since(schema.V91), "import-working-storage": storageID.Since(schema.V83),
})

// sentOptions returns the config options among the parameters, after the checks that create and update begin with.
func (v vm) sentOptions() (schema.Values, error) {
	options := v.Params.Clone()
	maps.DeleteFunc(options, func(key, _ string) bool { return !writableOptions.Has(v.Version, key) })
	if options.Has("cpuunits") {
		options["cpuunits"] = strconv.Itoa(min(options.Int("cpuunits"), 10000)) // the limit of cgroup v2
	}
	resolveCDROMAlias(options)
	return options, checkSSHKeys(options["sshkeys"])
}

func (v vm) create() (any, error) {
	options, err := v.sentOptions()
	pool := v.Params["pool"]
	if err := cmp.Or(
		err,
		v.checkMayCreate(pool),
		v.checkArchive(),
		v.checkStorageAccess(options),
		v.checkKeys(pool, options.Keys()),
		v.checkNewDevices(pool, options),
		v.checkBridges(options),
	); err != nil {
		return nil, err
	}
	if err := v.normaliseDrives(options); err != nil {
		return nil, err
	}
	for _, key := range slots(options, "net") {
		options[key] = v.withMAC(split(nicKeys, options[key]))
	}
	if v.Params.Bool("archive") {
		return v.restore(options)
	}
	if err := v.Reserve(core.VM, v.id, "create"); err != nil {
		return nil, v.errCreate(err)
	}
	return v.fork("qmcreate", func(v vm) error { return v.build(core.NewConfig(options)) })
}

func (v vm) errCreate(err error) error { return core.Errorf("unable to create VM %d - %v", v.id, err) }

func (v vm) checkMayCreate(pool string) error {
	if err := v.CheckPool(pool); err != nil && pool != "" {
		return err
	}
	if err := v.checkSpace(v.Params["storage"]); err != nil {
		return err
	}
	if v.Version >= schema.V92 {
		if err := v.Check("/", "Sys.Console"); err != nil && v.Params.Bool("ha-managed") {
			return err
		}
		if err := v.CheckVM(v.id, pool, "VM.PowerMgmt"); err != nil && v.Params.Bool("start") {
			return err
		}
	}
	if v.CheckVM(v.id, pool, "VM.Allocate") != nil && !backup.MayRestoreInPlace(v.Request, core.VM) {
		return core.Forbidden("")
	}
	return nil
}

func (v vm) checkNewDevices(pool string, options schema.Values) error {
	for _, kind := range []string{"serial", "usb", "hostpci", "rng", "virtiofs"} {
		for _, key := range slots(options, kind) {
			if err := v.checkDevice(pool, key, options[key], "set"); err != nil {
				return err
			}
		}
	}
	return nil
}

// build is the task of create. Until its last write, the config holds nothing but the lock.
func (v vm) build(conf *core.Config) error {
	err := v.LockedWithin(core.VM, v.id, time.Second, func() error {
		a := &allocation{vm: v}
		if err := a.furnish(conf); err != nil {
			a.undo()
			return v.errCreate(err)
		}
		v.guest().Pool = v.Params.Or("pool", v.PoolOf(v.id))
		return nil
	})
	if err != nil {
		firewall := v.Firewall(v.id) // Unlike a failed clone, a failed create leaves it.
		v.removeConfig()
		v.SetFirewall(v.id, firewall)
		return err
	}
	v.launch(v.Params.Bool("start"))
	return nil
}

// launch hands a new VM to HA and starts it, if asked to.
func (v vm) launch(start bool) {
	if v.Params.Bool("ha-managed") {
		v.Logf("Add as HA resource")
		v.SetHAState(core.VM, v.id, map[bool]string{true: "started", false: "stopped"}[start])
	}
	if start {
		v.Logf("Execute autostart")
		_, err := v.start() // a task of its own, whose failure is not this one's
		v.logFailure(err)
	}
}

func (a *allocation) furnish(conf *core.Config) error {
	values := conf.Values
	for _, key := range values.Keys() {
		if isDrive(key) {
			d := driveAt(key, values[key])
			if err := a.provide(conf, d); err != nil {
				return err
			}
			values[key] = d.String()
		}
	}
	if err := a.Work(); err != nil {
		return err
	}
	values["meta"] = fmt.Sprintf("creation-qemu=%s,ctime=%d", qemuVersions[a.Version], time.Now().Unix())
	values["boot"] = cmp.Or(values["boot"], printBootOrder(defaultBootOrder(values)))
	values["smbios1"] = cmp.Or(values["smbios1"], "uuid="+newUUID())
	if values.Or("vmgenid", "1") == "1" && values["arch"] != "aarch64" {
		values["vmgenid"] = newUUID()
	}
	machine, err := a.pinnedMachine(values, values["ostype"])
	if err := cmp.Or(checkClipboard(values["vga"]), err); err != nil {
		return err
	}
	if machine != "" {
		values["machine"] = machine
	}
	if values.Has("tags") && a.Version >= schema.V92 {
		if err := a.CheckTags(a.id, "", values["tags"]); err != nil {
			return err
		}
		values["tags"] = a.UniqueTags(values["tags"])
	}
	return a.write(conf)
}
