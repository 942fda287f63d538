package qemu

import (
	"cmp"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var cloneParams = schema.Object{
	"newid": schema.VMID().Required(), "name": schema.Format("dns-name"), "description": schema.String(),
	"pool": schema.Format("pve-poolid"), "snapname": snapshotName, "full": boolean,
	"storage": storageID, "format": enum("raw qcow2 vmdk"), "target": nodeName, "bwlimit": natural,
}

var mayClone = core.AllOf(needs("VM.Clone"), func(r *core.Request) error {
	if r.CheckVM(r.Params.Int("newid"), r.Params["pool"], "VM.Allocate") != nil {
		return core.Forbidden("")
	}
	return nil
})

// A cloning is a clone that has passed its checks.
type cloning struct {
	source, target vm
	node           *core.Node // where the clone goes, if elsewhere
	from           schema.Values
	conf           *core.Config // the clone's, without the drives still to be copied
	drives         []drive
	full, live     bool
}

// clone reserves the new VMID only inside its task, so two calls can both get one.
func (v vm) clone() (any, error) {
	if err := v.checkOnNode(); err != nil {
		return nil, err
	}
	wasRunning := v.running()
	if _, err := v.planClone(wasRunning); err != nil {
		return nil, err
	}
	return v.fork("qmclone", func(v vm) error {
		return v.lockedAsSource(time.Second, func() error {
			return v.LockedWithin(core.VM, v.Params.Int("newid"), time.Second, func() error {
				c, err := v.planClone(wasRunning)
				if err != nil {
					return err
				}
				return c.run()
			})
		})
	})
}

func (v vm) planClone(wasRunning bool) (*cloning, error) {
	c := &cloning{source: v, target: v.other(v.Params.Int("newid")), live: wasRunning}
	if err := c.checkDestination(); err != nil {
		return nil, err
	}
	conf, err := v.loadUnlocked()
	if err != nil {
		return nil, err
	}
	snapshot := v.Params["snapname"]
	c.from, c.full = conf.Values, v.Params.Bool("full") || !v.Params.Has("full") && !conf.Values.Bool("template")
	if snapshot != "" {
		c.from = conf.Snapshots[snapshot]
	}
	if err := cmp.Or(
		failIf(v.running() != wasRunning, "unexpected state change"),
		failIf(c.from == nil, "snapshot '%s' does not exist", snapshot),
		failIf(v.Params.Has("storage") && !c.full, "parameter 'storage' not allowed for linked clones"),
		failIf(v.Params.Has("format") && !c.full, "parameter 'format' not allowed for linked clones"),
		c.checkAccess(),
		failIf(c.target.guest() != nil, "unable to create VM %d: config file already exists", c.target.id),
	); err != nil {
		return nil, err
	}
	c.conf = core.NewConfig(schema.Values{"lock": "clone"})
	if snapshot == "" {
		c.conf.CloudInit = conf.CloudInit
	}
	return c, c.copyOptions()
}

func (c *cloning) checkDestination() error {
	v := c.source
	if err := v.CheckPool(v.Params["pool"]); err != nil && v.Params.Has("pool") {
		return err
	}
	if name := v.Params["target"]; name != "" && name != "localhost" && name != v.Node.Name {
		var err error
		if c.node, err = v.CheckNode(name); err != nil {
			return err
		}
	}
	if !v.Params.Has("storage") {
		return nil
	}
	s, err := v.imageStorage(v.Params["storage"])
	if err != nil || c.node == nil {
		return err
	}
	_, err = v.store.Enabled(c.node.Name, s.ID)
	return cmp.Or(err, failIf(!s.Shared, "can't clone to non-shared storage '%s'", s.ID))
}

func (c *cloning) checkAccess() error {
	v := c.source
	var checks []error
	local := false
	for _, d := range drives(c.from) {
		if d.file() == "cdrom" {
			checks = append(checks, v.Check("/", "Sys.Console"))
		} else if d.file() != "none" {
			_, err := v.store.Parse(d.file())
			checks, local = append(checks, err), local || !v.isShared(d.storage())
		}
		if !d.isCDROM() {
			checks = append(checks, v.checkSpace(v.Params.Or("storage", d.storage())))
		}
	}
	checks = append(checks, v.checkSpace(c.from["vmstatestorage"]))
	for _, key := range c.from.Keys() {
		checks = append(checks, v.checkMapping(key, c.from[key]))
	}
	return cmp.Or(cmp.Or(checks...), v.checkBridges(c.from),
		failIf(c.node != nil && local, "can't clone VM to node '%s' (VM uses local storage)", v.Params["target"]))
}

func (c *cloning) copyOptions() error {
	for _, key := range c.from.Keys() {
		switch value := c.from[key]; {
		case family(key) == "unused", among(key, "template parent snaptime snapstate vmstate runningcpu runningmachine running-nets-host-mtu"):
		case family(key) == "net":
			nic := split(nicKeys, value)
			delete(nic, "macaddr")
			c.conf.Values[key] = c.source.withMAC(nic)
		case isDrive(key) && !driveAt(key, value).isMedium():
			d := driveAt(key, value)
			if err := c.checkDrive(d); err != nil {
				return err
			}
			c.drives = append(c.drives, d)
		default:
			c.conf.Values[key] = value
		}
	}
	return nil
}

func (c *cloning) copiesInFull(d drive) bool {
	return c.full || d.isCloudInit() || d.key == "tpmstate0" && c.source.Version >= schema.V84
}

func (c *cloning) checkDrive(d drive) error {
	snapshot := c.source.Params["snapname"]
	kind, feature, of := "Linked", "clone", ""
	if c.copiesInFull(d) {
		kind, feature = "Full", "copy"
	}
	if snapshot != "" {
		of = " a snapshot of"
	}
	return cmp.Or(
		failIf(c.full && c.live && snapshot == "" && d.key == "tpmstate0", "cannot clone TPM state while VM is running"),
		failIf(!c.source.store.HasFeature(feature, d.file(), snapshot), "%s clone feature is not supported for%s '%s' (%s)", kind, of, d.file(), d.key),
	)
}

func (c *cloning) run() error {
	v, values := c.target, c.conf.Values
	if v.Version >= schema.V92 {
		v.Logf("creating a clone of VM %d with ID %d", c.source.id, v.id)
	}
	smbios := split(smbiosKeys, values["smbios1"])
	smbios["uuid"] = newUUID()
	values["smbios1"] = smbiosKeys.Print(smbios)
	if values.Bool("vmgenid") {
		values["vmgenid"] = newUUID()
	}
	values["name"] = cmp.Or(v.Params["name"], "Copy-of-VM-"+c.from.Or("name", strconv.Itoa(c.source.id)))
	if v.Params.Bool("description") {
		values["description"] = v.Params["description"]
	}
	if err := v.write(core.NewConfig(schema.Values{"lock": "clone", "description": " qmclone temporary file"})); err != nil {
		return err
	}
	v.SetFirewall(v.id, v.Firewall(c.source.id))
	a := &allocation{vm: v}
	if err := c.copyDrives(a); err != nil {
		a.undo()
		v.removeConfig()
		return core.Errorf("clone failed: %v", err)
	}
	v.guest().Pool = v.Params.Or("pool", v.PoolOf(v.id))
	if c.node != nil {
		v.deactivate(values)
		v.Move(v.id, c.node)
	}
	return nil
}

// copyDrives saves the config after each drive, so the name shows from the first on, with the lock still set.
func (c *cloning) copyDrives(a *allocation) error {
	for _, d := range c.drives {
		copied, err := c.copyDrive(a, d)
		if err != nil {
			return err
		}
		c.conf.Values[d.key] = copied.String()
		if err := a.write(c.conf); err != nil {
			return err
		}
	}
	if err := a.Work(); err != nil {
		return err
	}
	delete(c.conf.Values, "lock")
	return a.write(c.conf)
}

func (c *cloning) copyDrive(a *allocation, d drive) (drive, error) {
	snapshot := a.Params["snapname"]
	if c.copiesInFull(d) {
		return a.copyDisk(diskCopy{
			from: d, source: c.source.id, snapshot: snapshot, live: c.live,
			key: d.key, storage: a.Params["storage"], format: a.Params["format"], size: fixedSize(c.from, d),
		})
	}
	a.Logf("create linked clone of drive %s (%s)", d.key, d.file())
	volid, err := a.keep(a.store.LinkedClone(a.Node.Name, d.file(), snapshot, a.id))
	return a.withVolume(d, volid), err
}
