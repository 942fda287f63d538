package qemu

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	updateParams = schema.Merge(writableOptions, schema.Object{
		"delete": keyList, "revert": keyList, "force": boolean.Requires("delete"), "digest": schema.Digest(), "skiplock": boolean,
	})
	asyncUpdateParams = schema.Merge(updateParams, schema.Object{
		"background_delay": schema.Int().Range(1, 30), "import-working-storage": storageID.Since(schema.V83),
	})
)

// An update is one write to a config. It is not atomic: each key is saved as pending before the next is looked at.
type update struct {
	vm
	options          schema.Values
	deletes, reverts []string
	digest           string

	bootOrder []string
	modified  map[string]bool // the pending keys that a running VM is asked to take
}

func (v vm) putConfig() (any, error) {
	u, err := v.newUpdate()
	if err != nil {
		return nil, err
	}
	return nil, u.run()
}

func (v vm) unlink() (any, error) {
	v.Params["delete"] = v.Params.Take("idlist")
	return v.putConfig()
}

func (v vm) postConfig() (any, error) {
	u, err := v.newUpdate()
	if err != nil {
		return nil, err
	}
	var upid any
	fork := func() error {
		if _, err := u.loadAndCheck(); err != nil {
			return err
		}
		upid, err = v.fork("qmconfig", func(task vm) error {
			u.vm = task
			return u.run()
		})
		return err
	}
	if v.Version < schema.V92 { // The request, not the task, waits for the flock.
		err = v.locked(fork)
	} else {
		err = fork()
	}
	if id, forked := upid.(string); err == nil && forked && v.Params.Has("background_delay") {
		if task := v.Await(id, time.Duration(v.Params.Int("background_delay"))*time.Second); !task.Running() {
			return nil, failIf(task.Err() != nil, "failed to update VM %d: %s", v.id, task.Exit)
		}
	}
	return upid, err
}

func (v vm) newUpdate() (*update, error) {
	options, err := v.sentOptions()
	u := &update{
		vm: v, options: options, digest: v.Params["digest"],
		deletes: schema.SplitList(v.Params["delete"]), reverts: schema.SplitList(v.Params["revert"]),
	}
	empty := len(options) == 0 && !v.Params.Bool("delete") && !v.Params.Bool("revert")
	if err := cmp.Or(v.checkRootParams("skiplock"), err, failIf(empty, "no options specified")); err != nil {
		return nil, err
	}
	return u, u.prepare()
}

// prepare does what needs no config.
func (u *update) prepare() error {
	if err := u.checkLists(); err != nil {
		return err
	}
	if err := u.normaliseDrives(u.options); err != nil {
		return err
	}
	for _, key := range slots(u.options, "net") {
		u.options[key] = u.withMAC(split(nicKeys, u.options[key]))
	}
	if u.options["vmgenid"] == "1" {
		u.options["vmgenid"] = newUUID()
	}
	if u.options.Has("hookscript") {
		if err := u.store.CheckHookscript(u.Node.Name, u.options["hookscript"]); err != nil {
			return core.BadParam("hookscript", "%v\n", err)
		}
	}
	return cmp.Or(
		u.checkKeys("", u.deletes), u.checkKeys("", u.options.Keys()), u.checkStorageAccess(u.options), u.checkBridges(u.options))
}

func (u *update) checkLists() error {
	for _, key := range u.reverts {
		switch {
		case !allOptions.Has(u.Version, key):
			return core.BadParam("revert", "unknown option '%s'", key)
		case u.options.Has(key):
			return core.BadParam("delete", "you can't use '-%s' and -revert %[1]s' at the same time", key)
		}
	}
	for i, key := range u.deletes {
		if key == "cdrom" {
			key, u.deletes[i] = "ide2", "ide2"
		}
		switch {
		case u.options.Has(key):
			return core.BadParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		case slices.Contains(u.reverts, key):
			return core.BadParam("revert", "you can't use '-delete %s' and -revert %[1]s' at the same time", key)
		case !allOptions.Has(u.Version, key):
			return core.BadParam("delete", "unknown option '%s'", key)
		}
	}
	return nil
}

func (v vm) checkDigest(conf *core.Config, digest string) error {
	word := "mismatch"
	if v.Version < schema.V83 {
		word = "missmatch" // PVE's spelling
	}
	return failIf(digest != "" && digest != conf.Digest, "checksum %s (file change by other user?)", word)
}

func (u *update) dropsSavedState(conf *core.Config) bool {
	return conf.Values["lock"] == "suspended" && slices.Contains(u.deletes, "vmstate")
}

func (u *update) loadAndCheck() (*core.Config, error) {
	conf, err := u.load()
	if err != nil {
		return nil, err
	}
	if err := u.checkDigest(conf, u.digest); err != nil {
		return nil, err
	}
	if err := u.checkLock(conf); err != nil && !u.dropsSavedState(conf) {
		return nil, err
	}
	for _, key := range u.reverts {
		if conf.Values.Has(key) {
			u.options[key] = conf.Values[key]
		}
	}
	if !u.options.Has("memory") && !u.options.Has("balloon") {
		return conf, nil
	}
	memory := memoryMiB(cmp.Or(u.options["memory"], conf.Pending["memory"], conf.Values["memory"]))
	balloon := cmp.Or(conf.Pending.Int("balloon"), conf.Values.Int("balloon"))
	if u.options.Has("balloon") {
		balloon = u.options.Int("balloon")
	}
	return conf, failIf(balloon > memory, "balloon value too large (must be smaller than assigned memory)")
}

func (u *update) run() error {
	return u.locked(func() error {
		conf, err := u.loadAndCheck()
		if err != nil {
			return err
		}
		u.addImpliedDeletes(conf)
		u.logRequest()
		u.bootOrder, u.modified = bootOrder(conf.Values), map[string]bool{}
		if !slices.ContainsFunc(drives(u.options), drive.allocates) {
			if err := u.Work(); err != nil {
				return err
			}
		}
		if err := u.forEach(u.deletes, u.remove); err != nil {
			return err
		}
		// PVE takes the keys in hash order. Sorted is one such order, and the unkind one in which
		// writing a CD drive undoes a boot order sent along with it.
		if err := u.forEach(u.options.Keys(), u.set); err != nil {
			return err
		}
		return u.apply()
	})
}

func (u *update) addImpliedDeletes(conf *core.Config) {
	if u.dropsSavedState(conf) {
		u.deletes = append(u.deletes, "lock")
	}
	if slices.Contains(u.deletes, "vmstate") {
		u.deletes = append(u.deletes, slices.DeleteFunc(savedStateKeys(), func(key string) bool { return !conf.Values.Has(key) })...)
	}
	for _, key := range u.reverts {
		if !conf.Values.Has(key) && conf.Pending.Has(key) {
			u.deletes = append(u.deletes, key)
		}
	}
}

func (u *update) logRequest() {
	var words []string
	for _, key := range u.Params.Keys() {
		if key == "cipassword" {
			words = append(words, "-"+key, "<hidden>")
		} else if !among(key, "node vmid digest background_delay import-working-storage") {
			words = append(words, "-"+key, u.Params[key])
		}
	}
	u.Logf("update VM %d: %s", u.id, strings.Join(words, " "))
}

func (u *update) forEach(keys []string, change func(conf *core.Config, key string) error) error {
	for _, key := range keys {
		conf, err := u.load()
		if err != nil {
			return err
		}
		if err := change(conf, key); err != nil {
			return err
		}
		if err := u.write(conf); err != nil {
			return err
		}
	}
	return nil
}

func (u *update) apply() error {
	conf, err := u.load()
	if err != nil {
		return err
	}
	if conf.CleanupPending() {
		if err := u.write(conf); err != nil {
			return err
		}
	}
	problems := schema.Problems{}
	switch {
	case len(conf.Pending)+len(conf.Deletes) == 0:
	case u.running():
		err = u.hotplugPending(conf, u.modified, problems)
	default:
		err = u.applyPending(conf, problems)
	}
	if err == nil && len(problems) > 0 {
		return core.BadParams(problems)
	}
	return err
}

func (u *update) setBootOrder(conf *core.Config, devices []string) {
	u.bootOrder, u.modified["boot"] = devices, true
	conf.Pending["boot"] = printBootOrder(devices)
}

func (u *update) remove(conf *core.Config, key string) error {
	wasPending := conf.Pending.Has(key)
	if u.modified[key] = conf.Values.Has(key) || wasPending; !u.modified[key] {
		u.Logf("cannot delete '%s' - not set in current configuration!", key)
		return nil
	}
	value := conf.Values.Or(key, conf.Pending.Take(key))
	if i := slices.Index(u.bootOrder, key); i >= 0 {
		u.setBootOrder(conf, slices.Delete(u.bootOrder, i, i+1))
	}
	switch {
	case family(key) == "unused":
		d := driveAt(key, value)
		err := cmp.Or(conf.CheckProtection("can't remove unused disk '%s'", d.file()), u.CheckVM(u.id, "", "VM.Config.Disk"))
		return u.destroyNow(conf, d, err)
	case key == "vmstate":
		return u.destroyNow(conf, drive{key, schema.Values{"file": value}}, conf.CheckProtection("can't remove vmstate '%s'", value))
	case key == "tags":
		delete(conf.Values, key)
		return u.CheckTags(u.id, value, "")
	}
	conf.Deletes[key] = u.Params.Bool("force")
	switch {
	case isDrive(key):
		d := driveAt(key, value)
		if err := cmp.Or(conf.CheckProtection("can't remove drive '%s'", key), u.checkDrivePrivilege(d)); err != nil || !wasPending {
			return err
		}
		return u.detach(conf, d)
	case family(key) == "net":
		return u.checkNICBridge(conf.Values[key])
	}
	return u.checkDevice("", key, value, "delete")
}

// destroyNow deletes what is not attached, and so never waits as pending, unless there is an objection.
func (u *update) destroyNow(conf *core.Config, d drive, objection error) error {
	if objection != nil {
		return objection
	}
	delete(conf.Values, d.key)
	return u.deallocate(conf, d)
}

func (u *update) set(conf *core.Config, key string) error {
	value, old := u.options[key], conf.Values[key]
	u.modified[key] = true
	if conf.Pending.Has(key) && conf.Pending[key] == value {
		return nil
	}
	delete(conf.Deletes, key)
	if isDrive(key) {
		return u.setDrive(conf, driveAt(key, value))
	}
	if key == "cipassword" { // never pending
		if !isWindows(conf.Values["ostype"]) || u.Version < schema.V83 {
			value = hashPassword(value)
		}
		conf.Values[key] = value
		return nil
	}
	conf.Pending[key] = value
	switch {
	case key == "vga":
		return checkClipboard(value)
	case key == "machine":
		return checkMachine(split(machineKeys, value))
	case key == "ostype":
		u.pinMachine(conf, value)
	case key == "boot":
		return u.setBoot(conf, bootOrder(u.options))
	case key == "tags":
		conf.Pending[key] = u.UniqueTags(value)
		return u.CheckTags(u.id, old, value)
	case family(key) == "net":
		return u.checkNICBridge(old)
	}
	return cmp.Or(u.checkDevice("", key, cmp.Or(old, value), "modify"), u.checkDevice("", key, value, "modify"))
}

func (u *update) pinMachine(conf *core.Config, ostype string) {
	if u.Version < schema.V84 || u.options.Has("machine") || conf.Pending.Has("machine") || u.modified["machine"] {
		return
	}
	if machine, err := u.pinnedMachine(conf.Values, ostype); err == nil && machine != "" {
		conf.Pending["machine"] = machine
	}
}

func (u *update) setBoot(conf *core.Config, devices []string) error {
	if len(devices) == 0 {
		return nil
	}
	for _, device := range devices {
		exists := conf.Values.Has(device) || conf.Pending.Has(device) || u.options.Has(device)
		if !exists || slices.Contains(u.deletes, device) {
			return core.Errorf("invalid bootorder: device '%s' does not exist'", device)
		}
	}
	conf.Pending["boot"] = printBootOrder(devices)
	if conf.Values.Has("bootdisk") {
		conf.Deletes["bootdisk"] = false
	}
	return nil
}

func (u *update) setDrive(conf *core.Config, d drive) error {
	if conf.Values.Has(d.key) {
		old := driveAt(d.key, conf.Values[d.key])
		newVersion := old.file() == d.file() && old.Or("version", "v1.2") != d.Or("version", "v1.2") && u.Version >= schema.V83
		if err := cmp.Or(u.checkDrivePrivilege(old), failIf(newVersion, "cannot change TPM state version after creation")); err != nil {
			return err
		}
	}
	if err := u.checkDrivePrivilege(d); err != nil {
		return err
	}
	if conf.Pending.Has(d.key) {
		if err := u.detach(conf, driveAt(d.key, conf.Pending[d.key])); err != nil {
			return err
		}
	}
	a := &allocation{vm: u.vm}
	if err := a.provide(conf, d); err != nil {
		a.undo()
		return err
	}
	conf.Pending[d.key] = d.String()
	if len(u.bootOrder) > 0 && d.isMedium() && !slices.Contains(u.bootOrder, d.key) {
		u.setBootOrder(conf, append(u.bootOrder, d.key))
	}
	return nil
}
