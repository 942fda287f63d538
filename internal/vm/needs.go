package vm

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// needs adds the privileges that depend on a key's value. PVE checks both the new value and the one in effect.
func needs(g *model.State, e plan.Edit, atCreation bool, common []model.Need) []model.Need {
	at, isDrive := common[0].Option, volume.IsDisk(e.Key) || volume.IsFirmware(e.Key)
	if e.Kind == model.Revert { // PVE lets whoever may change any key of a VM revert all
		return []model.Need{{Option: at}}
	}
	if isDrive || atCreation && e.Key == "tags" { // not every release checks the tags of a new VM
		common[0].Privilege = ""
	}
	add := func(privilege string, paths ...string) {
		common = append(common, model.Need{Option: at, Privilege: privilege, Paths: paths})
	}
	for _, value := range []string{e.Send, g.Current[e.Key]} {
		switch v, _ := volume.Parse(value); {
		case value == "":
		case mappingPath(e.Key, value) != "":
			add("Mapping.Use", mappingPath(e.Key, value))
		case !isDrive || atCreation: // who may make a VM may give it any kind of drive
		case v.ID.IsCloudInit():
			add("VM.Config.Cloudinit")
			add("VM.Config.CDROM")
		case v.IsCD():
			add("VM.Config.CDROM")
		default:
			add(privDisk)
		}
	}
	switch v, _ := volume.Parse(e.Send); {
	case e.Key == "startup":
		add("Sys.Modify", "/")
	case e.Key == "vmstatestorage" && e.Send != "":
		common = append(common, cluster.StorageNeed(at, model.AllocateSpace, e.Send))
	case isDrive && v.ID == "cdrom":
		add("Sys.Console", "/")
	}
	return common
}

// mappingPath returns the ACL path of the resource mapping that a key uses, or "".
func mappingPath(key, value string) string {
	fields, _ := pve.ParseProps(value, "bare")
	switch prefix := option.SlotPrefix(key); {
	case prefix == "usb" && fields["mapping"] != "":
		return "/mapping/usb/" + fields["mapping"]
	case prefix == "hostpci" && fields["mapping"] != "":
		return "/mapping/pci/" + fields["mapping"]
	case prefix == "virtiofs":
		return "/mapping/dir/" + fields["dirid"] + fields["bare"]
	case key == "rng0" && fields["source"]+fields["bare"] == "/dev/hwrng":
		return "/mapping/hwrng"
	}
	return ""
}
