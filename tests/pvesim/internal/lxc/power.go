package lxc

import (
	"cmp"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const shutdownTimeout = 60 * time.Second

func (a api) registerPower(c *core.Cluster) {
	timeout := schema.Int().Min(0)
	for action, route := range map[string]core.Route{
		"start":    {Params: schema.Object{"skiplock": flag, "debug": flag}, Run: a.start},
		"stop":     {Params: schema.Object{"skiplock": flag, "overrule-shutdown": flag.Since(schema.V82)}, Run: a.stop},
		"shutdown": {Params: schema.Object{"timeout": timeout, "forceStop": flag}, Run: a.shutdown},
		"reboot":   {Params: schema.Object{"timeout": timeout}, Run: a.reboot},
	} {
		route.Perm = needs("VM.PowerMgmt")
		c.Handle("POST "+guestPath+"/status/"+action, route)
	}
}

func checkSkipLock(r *core.Request) error {
	if r.Params.Bool("skiplock") && !r.IsRoot() {
		return core.BadParam("skiplock", "Only root may use this option.")
	}
	return nil
}

// checkPowerLock lets skiplock and the lock "mounted" pass.
func checkPowerLock(r *core.Request, conf *core.Config) error {
	if r.Params.Bool("skiplock") || conf.Values["lock"] == "mounted" {
		return nil
	}
	return conf.CheckLock(core.CT)
}

func (a api) start(r *core.Request) (any, error) {
	vmid := r.VMID()
	switch err := checkSkipLock(r); {
	case err != nil:
		return nil, err
	case r.IsRunning(core.CT, vmid):
		return nil, core.Errorf("CT %d already running", vmid)
	case r.HAManaged(vmid):
		return r.RequestHAStart(vmid)
	}
	return forkLocked(r, "vzstart", func(r *core.Request) error {
		conf, err := r.Load(core.CT, vmid)
		if err != nil {
			return err
		}
		if conf.Values.Bool("template") {
			return core.Errorf("you can't start a CT if it's a template")
		}
		if err := checkPowerLock(r, conf); err != nil {
			return err
		}
		for _, m := range mounts(conf.Values) {
			if m.Bool("quota") && conf.Values.Bool("unprivileged") {
				return core.Errorf("Quotas are not supported by unprivileged containers.")
			}
		}
		return a.boot(r, conf)
	})
}

// boot applies what is still pending and starts the container.
func (a api) boot(r *core.Request, conf *core.Config) error {
	vmid := r.VMID()
	if err := cmp.Or(a.flush(r, conf), checkRunnable(r.Node, conf)); err != nil {
		return err
	}
	if err := a.activate(r, conf.Values); err != nil {
		return err
	}
	if script := conf.Values["hookscript"]; script != "" {
		if err := a.disks.CheckHookscript(r.Node.Name, script); err != nil {
			return core.Errorf("hookscript error for %d on pre-start: %v", vmid, err)
		}
	}
	if err := r.Work(); err != nil {
		return err
	}
	for _, m := range mounts(conf.Values) {
		if a.disks.Dangles(r.Node.Name, m.volid()) {
			return core.Errorf("startup for container '%d' failed", vmid)
		}
	}
	r.SetRunning(vmid, true)
	return nil
}

func errNotRunning(vmid int) error { return core.Errorf("CT %d not running", vmid) }

func (a api) stop(r *core.Request) (any, error) {
	vmid, overrule := r.VMID(), r.Params.Bool("overrule-shutdown")
	switch err := checkSkipLock(r); {
	case err != nil:
		return nil, err
	case !r.IsRunning(core.CT, vmid):
		return nil, errNotRunning(vmid)
	case r.HAManaged(vmid) && overrule:
		return nil, core.BadParam("overrule-shutdown", "Not applicable for HA resources.")
	case r.HAManaged(vmid):
		return r.RequestHAStop(vmid, "0")
	case overrule:
		r.StopGuestTasks("vzshutdown", strconv.Itoa(vmid))
	}
	return forkLocked(r, "vzstop", func(r *core.Request) error {
		conf, err := r.Load(core.CT, vmid)
		if err != nil {
			return err
		}
		if err := checkPowerLock(r, conf); err != nil {
			return err
		}
		return a.halt(r, 0, true)
	})
}

func (a api) shutdown(r *core.Request) (any, error) {
	vmid := r.VMID()
	switch {
	case !r.IsRunning(core.CT, vmid):
		return nil, errNotRunning(vmid)
	case r.HAManaged(vmid):
		return r.RequestHAStop(vmid, r.Params.Or("timeout", "60"))
	}
	return forkLocked(r, "vzshutdown", func(r *core.Request) error {
		if _, err := loadUnlocked(r, vmid); err != nil {
			return err
		}
		return a.halt(r, requestedTimeout(r, shutdownTimeout), r.Params.Bool("forceStop"))
	})
}

// reboot minds neither a lock nor HA, and kills a container that does not shut down.
func (a api) reboot(r *core.Request) (any, error) {
	vmid := r.VMID()
	if !r.IsRunning(core.CT, vmid) {
		return nil, core.Errorf("VM %d not running", vmid)
	}
	return forkLocked(r, "vzreboot", func(r *core.Request) error {
		if !r.IsRunning(core.CT, vmid) {
			return nil
		}
		if err := a.halt(r, requestedTimeout(r, shutdownTimeout), true); err != nil {
			return err
		}
		conf, err := r.Load(core.CT, vmid)
		if err != nil {
			return err
		}
		return a.boot(r, conf)
	})
}

func requestedTimeout(r *core.Request, fallback time.Duration) time.Duration {
	if !r.Params.Has("timeout") {
		return fallback
	}
	return time.Duration(r.Params.Int("timeout")) * time.Second
}

// halt asks the container to shut down, and after the timeout kills it or gives up.
func (a api) halt(r *core.Request, timeout time.Duration, kill bool) error {
	if err := r.Work(); err != nil || !r.IsRunning(core.CT, r.VMID()) {
		return err
	}
	if r.Guest(r.VMID()).IgnoreShutdown {
		if err := r.Sleep(timeout); err != nil {
			return err
		}
		if !kill {
			return core.Errorf("container did not stop")
		}
	}
	return a.powerOff(r)
}

// powerOff ends the container. LXC's post-stop hook then applies everybody's pending changes.
func (a api) powerOff(r *core.Request) error {
	r.SetRunning(r.VMID(), false)
	conf, err := r.Load(core.CT, r.VMID())
	if err != nil {
		return err
	}
	return a.flush(r, conf)
}

// flush applies all that is pending. A change that fails stays pending and stops nothing.
func (a api) flush(r *core.Request, conf *core.Config) error {
	if len(conf.Pending)+len(conf.Deletes) == 0 {
		return nil
	}
	editor{api: a, r: r, vmid: r.VMID(), conf: conf}.applyPending(func(string) bool { return true })
	return r.Write(core.CT, r.VMID(), conf)
}
