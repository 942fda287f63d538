package guest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// explain puts PVE's error in terms of the task's options.
func (r *run) explain(step idem.Step, err error) error {
	w := writeOf(step)
	e, ok := errors.AsType[*pve.Error](err)
	switch {
	case !ok:
	case e.Kind == pve.Denied && e.Privilege != "":
		return fmt.Errorf("%s: needs %s on %s, which this login lacks; %s: %w", r.blamed(w, e), e.Privilege, e.ACLPath, step.Summary, err)
	case e.Kind == pve.Denied && w.creates: // PVE does not say which privilege it is
		place := fmt.Sprintf("/vms/%d", w.guest.VMID)
		if r.pool != "" {
			place += " or on /pool/" + r.pool
		}
		needs := "VM.Allocate on " + place
		if w.waitsOn != nil {
			needs += fmt.Sprintf(" and VM.Clone on /vms/%d", w.waitsOn.VMID)
		}
		return fmt.Errorf("%s: needs %s; grant that to the user and, if its token has privilege separation, to the token too (%s: %w)",
			w.blame[0].path, needs, step.Summary, err)
	case e.Kind == pve.Denied || e.Kind == pve.RootOnly:
		return fmt.Errorf("%s: %s: %w", r.blamed(w, e), step.Summary, err)
	case len(e.Fields) > 0 && (step.Action == "create" || step.Action == "update"):
		var paths []string
		for _, key := range idem.Keys(e.Fields) {
			path, _ := r.kind.locate(key)
			paths = append(paths, path)
		}
		return fmt.Errorf("%s: PVE refused the value (%s: %w)", strings.Join(paths, ", "), step.Summary, err)
	case (w.until.power == stopped || w.until.reboot) && e.Task != "" && e.Kind == pve.Other &&
		!strings.HasSuffix(e.Task.Type(), "start") && !r.allows(hazardForceStop):
		return fmt.Errorf("%s: %w; if the guest ignores the request, raise shutdown_timeout, or add `allow: [force_stop]` to pull the plug", step.Summary, err)
	}
	return fmt.Errorf("%s: %w", step.Summary, err)
}

// blamed returns the options of a request that need the privilege which PVE misses, or all of them if we cannot tell.
func (r *run) blamed(w *write, e *pve.Error) string {
	area, _, _ := strings.Cut(e.Privilege, ".")
	template := pve.VolumeID(w.calls[0].Params["ostemplate"])
	if strings.Contains(e.Privilege, "Datastore.Audit") && e.ACLPath == "/storage/"+template.Storage() {
		return "ostemplate"
	}
	var all, likely []string
	for _, b := range w.blame {
		if slices.Contains(all, b.path) {
			continue
		}
		all = append(all, b.path)
		switch {
		case b.privilege != "" && strings.Contains(e.Privilege, b.privilege),
			area == "SDN" && strings.HasPrefix(b.path, "networks"),
			area == "Datastore" && (b.privilege == "VM.Config.Disk" || b.privilege == "VM.Config.CDROM"),
			area == "Mapping" && (strings.HasPrefix(b.path, "hostpci") || strings.HasPrefix(b.path, "usb")):
			likely = append(likely, b.path)
		}
	}
	if e.Privilege == "Sys.Modify" { // in the order in which they surely need it
		for _, path := range []string{r.kind.pick("startup", "unprivileged"), "tags"} {
			if slices.Contains(all, path) {
				return path
			}
		}
	}
	return cmp.Or(strings.Join(likely, ", "), strings.Join(all, ", "))
}
