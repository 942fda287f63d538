package guest

import (
	"cmp"
	"slices"
	"strconv"

	"idem.pve/internal/module"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Links implements module.Task.
func (d *Desired) Links() module.Links {
	id := strconv.Itoa(d.vmid)
	links := module.Links{Label: d.kind.pick("vm ", "container ") + cmp.Or(d.name, id), Removes: d.state == stateAbsent, Needs: d.needs()}
	// Namesakes are different guests if they have different VMIDs, so the name is then no identity.
	if d.vmid == 0 {
		links.Identity = d.linksAs(d.name)
	} else if links.Identity = d.linksAs(id); d.name != "" {
		links.Provides = d.linksAs(d.name)
	}
	if d.isSlotTask() {
		links.Label = "disk " + cmp.Or(d.name, id) + "/" + idem.Keys(d.volumes)[0]
		links.Needs, links.Identity = append(links.Needs, links.Identity[0]), links.Identity[1:]
	}
	return links
}

// linksAs returns the links to the guest and to each slot that the task names.
func (d *Desired) linksAs(ref string) []string {
	links := []string{guestLink(d.kind.Type, ref)}
	for _, slot := range idem.Keys(d.volumes) {
		links = append(links, slotLink(ref, slot))
	}
	return links
}

// needs returns the links to the files, guests and volumes that the task refers to.
func (d *Desired) needs() []string {
	var needs []string
	ids := []pve.VolumeID{pve.VolumeID(d.args.Str("ostemplate")), pve.VolumeID(d.args.Str("hookscript"))}
	if snippets := d.settings["cicustom"]; snippets != nil {
		for _, id := range snippets.fields {
			ids = append(ids, pve.VolumeID(id))
		}
	}
	if d.clone != nil {
		needs = append(needs, guestLink(d.kind.Type, d.clone.Str("source")))
	}
	for _, w := range d.volumes {
		ids = append(ids, w.Volume, w.CD, w.ImportFrom)
		for _, ref := range []*volume.Ref{w.From, w.TakeFrom} {
			if ref != nil {
				needs = append(needs, guestLink(d.kind.typeOf(ref.Slot), ref.Guest), slotLink(ref.Guest, ref.Slot))
			}
		}
	}
	for _, id := range ids {
		if owner := id.Owner(); owner == 0 && id.Valid() {
			needs = append(needs, "file:"+string(id))
		} else if owner != 0 && owner != d.vmid {
			needs = append(needs, "guest:"+strconv.Itoa(owner))
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

func guestLink(guestType, ref string) string {
	if _, vmid := splitRef(ref); vmid != 0 {
		return "guest:" + ref
	}
	return "guest:" + guestType + "/" + ref
}

func slotLink(ref, slot string) string { return "slot:" + ref + "/" + slot }
