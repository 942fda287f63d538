package qemu

import (
	"cmp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var keysByPrivilege = map[string]string{
	"VM.Config.CPU":     "cores cpu runningcpu cpulimit cpuunits numa smp sockets vcpus",
	"VM.Config.Memory":  "memory balloon shares allow-ksm",
	"VM.Config.HWType":  "acpi hotplug kvm machine runningmachine scsihw smbios1 tablet vga watchdog audio0 rng0",
	"VM.Config.Disk":    "boot bootdisk vmstatestorage",
	"VM.Config.Network": "net running-nets-host-mtu",
	"VM.PowerMgmt":      "freeze",
	"VM.Config.Options": "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot ostype " +
		"protection reboot startdate tdf template",
}

// checkKeys checks the privileges that depend on the key alone, whether it is set or deleted.
func (v vm) checkKeys(pool string, keys []string) error {
	if v.IsRoot() {
		return nil
	}
	for _, key := range keys {
		if err := v.checkKey(pool, key); err != nil {
			return err
		}
	}
	return nil
}

func (v vm) checkKey(pool, key string) error {
	rootOnly := core.Errorf("only root can set '%s' config", key)
	switch {
	case isDrive(key), key == "tags", among(family(key), "unused serial usb hostpci virtiofs"):
		return nil // These depend on the value.
	case key == "ciupgrade" && v.Version < schema.V81, key == "rng0" && v.Version < schema.V84:
		return rootOnly
	case key == "startup":
		return cmp.Or(v.CheckVM(v.id, pool, "VM.Config.Options"), v.Check("/", "Sys.Modify"))
	case key == "vmstate":
		return v.CheckVM(v.id, pool, "VM.Config.Disk", "VM.PowerMgmt")
	case cloudInitOptions.Has(v.Version, key):
		return v.CheckVMAny(v.id, pool, "VM.Config.Cloudinit", "VM.Config.Network")
	}
	for privilege, keys := range keysByPrivilege {
		if among(key, keys) || among(family(key), keys) {
			return v.CheckVM(v.id, pool, privilege)
		}
	}
	return rootOnly
}

// checkDevice checks the privileges for a host device. verb is what a refusal calls the write to a serial port.
func (v vm) checkDevice(pool, key, value, verb string) error {
	if v.IsRoot() {
		return nil
	}
	hardware := v.CheckVM(v.id, pool, "VM.Config.HWType")
	switch family(key) {
	case "serial":
		return cmp.Or(failIf(value != "socket", "only root can %s '%s' config for real devices", verb, key), hardware)
	case "usb", "rng":
		return cmp.Or(hardware, v.checkMapping(key, value))
	case "virtiofs":
		return cmp.Or(v.CheckVM(v.id, pool, "VM.Config.Disk"), v.checkMapping(key, value))
	case "hostpci":
		if err := cmp.Or(v.checkMapping(key, value), hardware); err != nil || !split(hostpciKeys, value).Has("romfile") {
			return err
		}
		return core.BadParam(key, "only root@pam can set 'romfile' option")
	}
	return nil
}

// mappingOf returns the kind and the ID of the mapping that an option uses. The ID is empty if it uses none.
func mappingOf(key, value string) (kind, id string) {
	switch family(key) {
	case "usb":
		return "usb", split(usbKeys, value)["mapping"]
	case "hostpci":
		return "pci", split(hostpciKeys, value)["mapping"]
	case "virtiofs":
		return "dir", split(virtiofsKeys, value)["dirid"]
	}
	return "", ""
}

func isSpiceUSB(key, value string) bool {
	return family(key) == "usb" && strings.EqualFold(split(usbKeys, value)["host"], "spice")
}

// checkMapping admits a host device only through a mapping that the caller may use.
func (v vm) checkMapping(key, value string) error {
	kind, id := mappingOf(key, value)
	switch {
	case key == "rng0" && split(rngKeys, value)["source"] == "/dev/hwrng":
		return v.Check("/mapping/hwrng", "Mapping.Use")
	case v.IsRoot(), kind == "", isSpiceUSB(key, value):
		return nil
	case kind == "usb" && split(usbKeys, value).Has("host"):
		return core.Errorf("only root can set '%s' config for real devices", key)
	case kind == "pci" && split(hostpciKeys, value).Has("host"):
		return core.Errorf("only root can set '%s' config for non-mapped devices", key)
	case id == "":
		return core.Errorf("either 'host' or 'mapping' must be set.")
	}
	return v.Check("/mapping/"+kind+"/"+id, "Mapping.Use")
}

func (v vm) checkBridges(options schema.Values) error {
	for _, key := range slots(options, "net") {
		if err := v.checkNICBridge(options[key]); err != nil {
			return err
		}
	}
	return nil
}

func (v vm) checkNICBridge(value string) error {
	nic := split(nicKeys, value)
	if !nic.Has("bridge") {
		return nil
	}
	return v.CheckBridge(nic["bridge"], nic["tag"], nic["trunks"])
}

func (v vm) checkDrivePrivilege(d drive) error {
	switch {
	case d.isCloudInit():
		return v.CheckVM(v.id, "", "VM.Config.Cloudinit", "VM.Config.CDROM")
	case d.isCDROM():
		return v.CheckVM(v.id, "", "VM.Config.CDROM")
	}
	return v.CheckVM(v.id, "", "VM.Config.Disk")
}

// checkSpace passes if the storage is not named.
func (v vm) checkSpace(storage string) error {
	if storage == "" {
		return nil
	}
	return v.Check("/storage/"+storage, "Datastore.AllocateSpace")
}

func (v vm) checkVolumeAccess(volid, content string) error {
	return v.store.CheckAccess(v.Request, v.id, volid, content)
}

func errNoImages(storage string) error {
	return core.BadParam("storage", "storage '%s' does not support vm images", storage)
}

// checkStorageAccess checks that the caller may allocate, attach and import what the options name.
func (v vm) checkStorageAccess(options schema.Values) error {
	for _, key := range options.Keys() {
		if !isDrive(key) {
			continue
		}
		if d, err := parseDrive(key, options[key]); err == nil {
			if err := cmp.Or(v.checkDriveAccess(d), v.checkImportAccess(d)); err != nil {
				return err
			}
		}
	}
	for _, key := range slots(options, "unused") {
		if err := v.checkVolumeAccess(driveAt(key, options[key]).file(), "images"); err != nil && v.Version >= schema.V92 {
			return err
		}
	}
	return v.checkSpace(options["vmstatestorage"])
}

func (v vm) checkDriveAccess(d drive) error {
	switch {
	case d.file() == "none", d.asksForCloudInit():
		return nil
	case d.isCDROM() && d.file() == "cdrom":
		return v.Check("/", "Sys.Console")
	case !d.isCDROM() && d.allocates():
		s, err := v.store.Config(d.storage())
		if err := cmp.Or(v.checkSpace(d.storage()), err); err != nil || s.Holds("images") {
			return err
		}
		return errNoImages(s.ID)
	}
	if err := v.checkVolumeAccess(d.file(), ""); err != nil {
		return err
	}
	if ref, err := v.store.Parse(d.file()); err == nil && !among(ref.Content, "images iso") {
		return core.BadParam(d.key, "content type needs to be 'images' or 'iso'")
	}
	return nil
}

func (v vm) checkImportAccess(d drive) error {
	source := d.Values["import-from"]
	if source == "" {
		return nil
	}
	if isPath(source) {
		return v.checkVolumeAccess(source, "")
	}
	ref, err := v.store.Parse(source)
	switch {
	case err != nil:
		return err
	case ref.Content == "import" && among(ref.Format, "ova ovf"):
		return core.Errorf("volume '%s' - not a QEMU image format '%s'", source, ref.Format)
	case !among(ref.Content, "images import"):
		return core.BadParam(d.key, "%s has wrong type '%s' - needs to be 'images' or 'import'", source, ref.Content)
	case ref.Owner != 0:
		return v.Check(core.VMPath(ref.Owner), "VM.Clone")
	case strings.HasPrefix(ref.Format, "ova+"):
		if err := v.checkWorkingStorage(d.key, ref.Storage); err != nil {
			return err
		}
	}
	return v.checkVolumeAccess(source, "")
}

// checkWorkingStorage checks where a disk inside an OVA is unpacked: by default, beside the archive.
func (v vm) checkWorkingStorage(blamed, id string) error {
	if v.Params.Has("import-working-storage") {
		blamed, id = "import-working-storage", v.Params["import-working-storage"]
	}
	s, err := v.store.Config(id)
	if err == nil && (!s.Holds("images") || s.Path == "") {
		return core.BadParam(blamed, "import working storage '%s' does not support 'images' content type or is not file based.", id)
	}
	return cmp.Or(err, v.checkSpace(id))
}
