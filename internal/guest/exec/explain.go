package exec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// explain puts PVE's error in terms of the task's options.
func (r *run) explain(a *attempt, err error) error {
	e, ok := errors.AsType[*pve.Error](err)
	switch {
	case !ok:
	case e.Kind == pve.Denied && e.Privilege != "":
		return fmt.Errorf("%s: needs %s on %s, which this login lacks; %s: %w", r.deniedOptions(a, e), e.Privilege, e.ACLPath, a.Summary, err)
	case e.Kind == pve.Denied && a.Has(model.Create): // PVE does not say which privilege it is
		need := a.Needs[0]
		needs := need.String()
		if a.Source != nil {
			needs += fmt.Sprintf(" and VM.Clone on /vms/%d", a.Source.VMID)
		}
		return fmt.Errorf("%s: needs %s; grant that to the user and, if its token has privilege separation, to the token too (%s: %w)",
			need.Option, needs, a.Summary, err)
	case e.Kind == pve.RootOnly:
		return fmt.Errorf("%s: %s: %w%s", r.deniedOptions(a, e), a.Summary, err, r.whyNotRoot())
	case e.Kind == pve.Denied:
		return fmt.Errorf("%s: %s: %w", r.deniedOptions(a, e), a.Summary, err)
	case len(e.Fields) > 0 && a.Has(model.SetOutside, model.RequestHA): // the parameters are no config keys
		return fmt.Errorf("%s: PVE refused the value (%s: %w)", a.Needs[0].Option, a.Summary, err)
	case len(e.Fields) > 0 && (a.Action == model.ActionCreate || a.Action == model.ActionUpdate):
		var paths []string
		for _, key := range idem.Keys(e.Fields) {
			paths = append(paths, r.task.Path(key))
		}
		return fmt.Errorf("%s: PVE refused the value (%s: %w)", strings.Join(paths, ", "), a.Summary, err)
	case (a.Action == model.ActionStop || a.Action == model.ActionRestart) && e.Task != "" && e.Kind == pve.Other &&
		!strings.HasSuffix(e.Task.Type(), "start") && !r.task.Allows(task.AllowForceStop):
		return fmt.Errorf("%s: %w; if the guest ignores the request, raise shutdown_timeout, or add `allow: [force_stop]` to pull the plug", a.Summary, err)
	}
	return fmt.Errorf("%s: %w", a.Summary, err)
}

// deniedOptions returns the options of a step that need the privilege which PVE misses, or all of them if we cannot tell.
func (r *run) deniedOptions(a *attempt, e *pve.Error) string {
	area, _, _ := strings.Cut(e.Privilege, ".")
	template := pve.VolumeID(a.Calls[0].Params["ostemplate"])
	if strings.Contains(e.Privilege, "Datastore.Audit") && e.ACLPath == "/storage/"+template.Storage() {
		return "ostemplate"
	}
	var all, likely []string
	for _, need := range a.Needs {
		if need.Option == "" || slices.Contains(all, need.Option) {
			continue
		}
		all = append(all, need.Option)
		switch {
		case need.Privilege != "" && strings.Contains(e.Privilege, need.Privilege),
			area == "SDN" && strings.HasPrefix(need.Option, "networks"),
			area == "Datastore" && (need.Privilege == "VM.Config.Disk" || need.Privilege == "VM.Config.CDROM"),
			area == "Mapping" && (strings.HasPrefix(need.Option, "hostpci") || strings.HasPrefix(need.Option, "usb")):
			likely = append(likely, need.Option)
		}
	}
	for _, path := range []string{r.task.Traits.SysModifyOption, "tags"} {
		if e.Privilege == "Sys.Modify" && slices.Contains(all, path) {
			return path
		}
	}
	return cmp.Or(strings.Join(likely, ", "), strings.Join(all, ", "))
}

// whyNotRoot returns a sentence to follow a refusal for want of root@pam, if the task has a password that a token has won over.
func (r *run) whyNotRoot() string {
	if args := r.env.Args; !args.Has("api_password") || !args.Has("api_token_id") {
		return ""
	}
	return ". api_password is not used, because a token wins over it; if the task gives none, " +
		"it comes from PROXMOX_TOKEN_ID and PROXMOX_TOKEN_SECRET in the environment, so empty those for this task"
}

// withUnwritable is for a guest that could not be read. It adds the values that were taken only because the guest might have them,
// so that a misspelt one is told without a connection too.
func withUnwritable(err error, t *task.Task) error {
	faults := t.CheckUnwritable(nil)
	if faults == nil {
		return err
	}
	return fmt.Errorf("%w; besides, unless the %s has that value already: %s", err, t.Noun(), faults.Error())
}
