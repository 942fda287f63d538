package qemu

import (
	"cmp"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// eventDelay is how long after a guest's exit PVE's event daemon acts on it.
const eventDelay = time.Second

var (
	stopParams = schema.Object{
		"skiplock": boolean, "timeout": natural, "keepActive": boolean, "migratedfrom": nodeName,
		"overrule-shutdown": boolean.Since(schema.V82),
	}
	shutdownParams = schema.Object{"skiplock": boolean, "timeout": natural, "keepActive": boolean, "forceStop": boolean}
	suspendParams  = schema.Object{"skiplock": boolean, "todisk": boolean, "statestorage": storageID.Requires("todisk")}
)

func (v vm) stop() (any, error) {
	if err := v.checkRootParams("skiplock", "keepActive", "migratedfrom"); err != nil {
		return nil, err
	}
	overrule := v.Params.Bool("overrule-shutdown")
	if v.HAManaged(v.id) {
		if overrule {
			return nil, core.BadParam("overrule-shutdown", "Not applicable for HA resources.")
		}
		return v.RequestHAStop(v.id, "0")
	}
	return v.fork("qmstop", func(v vm) error {
		if overrule {
			if stopped := v.StopGuestTasks("qmshutdown", v.Params["vmid"]); len(stopped) > 0 {
				v.Logf("overruled qmshutdown tasks: %s", strings.Join(stopped, ", "))
			}
		}
		return v.locked(func() error { return v.powerOff(false) })
	})
}

func (v vm) checkNotPaused() error {
	return failIf(v.running() && v.guest().Paused, "VM is paused - cannot shutdown")
}

func (v vm) checkRunning() error {
	return cmp.Or(v.checkOnNode(), failIf(!v.running(), "VM %d not running", v.id))
}

func (v vm) shutdown() (any, error) {
	if err := v.checkRootParams("skiplock", "keepActive"); err != nil {
		return nil, err
	}
	paused := v.checkNotPaused()
	if paused != nil && !v.Params.Bool("forceStop") {
		return nil, paused
	}
	if v.HAManaged(v.id) {
		return v.RequestHAStop(v.id, v.Params.Or("timeout", "60"))
	}
	return v.forkLocked("qmshutdown", func(v vm) error { return v.powerOff(paused == nil) })
}

// reboot's task ends when the guest is down. The event daemon starts it again, in a task of root's.
func (v vm) reboot() (any, error) {
	if err := cmp.Or(v.checkNotPaused(), v.checkRunning()); err != nil {
		return nil, err
	}
	return v.forkLocked("qmreboot", func(v vm) error {
		if !v.running() {
			return nil
		}
		if err := v.powerOff(true); err != nil {
			return err
		}
		v.afterExit(func(v vm) {
			_, _ = v.start() // Its task shows a failure.
		})
		return nil
	})
}

// afterExit runs job as the event daemon, unless the VM has been started, moved or destroyed by then.
func (v vm) afterExit(job func(vm)) {
	g, starts := v.guest(), v.guest().Starts
	v.Later(eventDelay, func(r *core.Request) {
		if daemon := (vm{r, v.store, v.id}); daemon.guest() == g && g.Starts == starts {
			job(daemon)
		}
	})
}

// powerOff stops the VM, asking the guest if graceful, and applies all pending changes. The caller holds its flock.
func (v vm) powerOff(graceful bool) error {
	if !v.running() {
		return v.checkOnNode()
	}
	conf, err := v.loadUnlocked()
	if err != nil {
		return err
	}
	if err := v.Work(); err != nil {
		return err
	}
	if graceful {
		if err := v.awaitShutdown(conf.Values); err != nil {
			return err
		}
	}
	v.SetRunning(v.id, false)
	v.deactivate(conf.Values)
	v.logFailure(v.applyPending(conf, schema.Problems{}))
	return nil
}

func (v vm) awaitShutdown(conf schema.Values) error {
	_, down, _ := strings.Cut(conf["startup"], "down=")
	down, _, _ = strings.Cut(down, ",")
	timeout := cmp.Or(number(down), 60)
	if v.Params.Has("timeout") {
		timeout = v.Params.Int("timeout")
	}
	obeys := !v.guest().IgnoreShutdown
	if obeys && timeout > 0 {
		return nil
	}
	if err := v.Sleep(time.Duration(timeout) * time.Second); err != nil {
		return err
	}
	if v.Params.Bool("forceStop") {
		v.Logf("VM still running - terminating now with SIGTERM")
		return nil
	}
	if obeys { // A timeout of 0 fails at once, and the guest goes down all the same.
		v.afterExit(func(v vm) { v.SetRunning(v.id, false) })
	}
	return core.Errorf("VM quit/powerdown failed - got timeout")
}

func (v vm) suspend() (any, error) {
	if err := cmp.Or(v.checkRootParams("skiplock"), v.checkRunning()); err != nil {
		return nil, err
	}
	if !v.Params.Bool("todisk") {
		return v.forkLocked("qmpause", func(v vm) error { return v.setPaused(true) })
	}
	conf := v.guest().Conf.Values
	storage := cmp.Or(v.Params["statestorage"], v.stateStorage(conf))
	if err := cmp.Or(
		failIf(v.HAManaged(v.id), "Cannot suspend HA managed VM to disk"),
		v.CheckVM(v.id, "", "VM.Config.Disk"),
		failIf(len(slots(conf, "hostpci")) > 0, "cannot suspend VM to disk due to passed-through PCI device(s), "+
			"which lack the possibility to save/restore their internal state"),
		v.checkSpace(storage),
	); err != nil {
		return nil, err
	}
	return v.forkLocked("qmsuspend", func(v vm) error { return v.hibernate(storage) })
}

func (v vm) hibernate(storage string) error {
	conf, err := v.loadUnlocked()
	if err != nil {
		return err
	}
	if err := checkStateSavable(conf.Values); err != nil {
		return err
	}
	conf.Values["lock"] = "suspending"
	if err := v.saveState(conf.Values, storage, "suspend-"+time.Now().Format(time.DateOnly)); err != nil {
		return err
	}
	if err := v.write(conf); err != nil {
		return err
	}
	if err := v.Work(); err != nil {
		v.dropSavedState(conf.Values) // The lock stays behind.
		return cmp.Or(err, v.write(conf))
	}
	v.SetRunning(v.id, false)
	conf.Values["lock"] = "suspended"
	return v.write(conf)
}

func (v vm) resume() (any, error) {
	if err := v.checkRootParams("skiplock", "nocheck"); err != nil {
		return nil, err
	}
	if g := v.guest(); g != nil && g.Conf.Values["lock"] == "suspended" {
		return v.forkLocked("qmresume", vm.boot)
	}
	if err := v.checkRunning(); err != nil {
		return nil, err
	}
	return v.forkLocked("qmresume", func(v vm) error { return v.setPaused(false) })
}

func (v vm) setPaused(paused bool) error {
	if err := v.checkRunning(); err != nil {
		return err
	}
	g := v.guest()
	if err := v.checkLock(g.Conf); err != nil && g.Conf.Values["lock"] != "backup" && (paused || g.Paused) {
		return err
	}
	if err := v.Work(); err != nil {
		return err
	}
	v.SetPaused(g, paused)
	return nil
}
