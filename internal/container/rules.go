package container

import (
	"fmt"
	"strings"

	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// nameInterface is the container's plan.Rules.Complete. It gives a new netN the name ethN, unless the task has another.
func nameInterface(key string, want, have pve.Props, _ func(string) string) {
	if option.SlotPrefix(key) == "net" && have == nil && want["name"] == "" {
		want["name"] = "eth" + strings.TrimPrefix(key, "net")
	}
}

// hot knows that PVE unplugs only net0 to net9, and from 9.0 on plugs in a new device.
func hot(c plan.Change, byRow bool) bool {
	switch option.SlotPrefix(c.Key) {
	case "net":
		return c.After != "" || len(c.Key) == len("net9")
	case "dev":
		return c.Before == "" && c.Version().AtLeast("9.0")
	}
	return byRow
}

// rootOnlyFeatures knows that anybody but root may change one feature, nesting, and only on an unprivileged container.
func rootOnlyFeatures(key, before, after string, config func(string) string) string {
	if key != "features" {
		return ""
	}
	if config("unprivileged") != "1" {
		return "use an unprivileged container, or " + task.LogInAsRoot
	}
	old, _ := pve.ParseProps(before, "")
	next, _ := pve.ParseProps(after, "")
	others := idem.Diff(old, next, func(feature, a, b string) bool { return a == b || feature == "nesting" })
	if len(others) == 0 {
		return ""
	}
	return "only `nesting` is open to others, so leave out " + strings.Join(others, " and ") + ", or " + task.LogInAsRoot
}

func review(r plan.Review) {
	reviewTwice(r, "net", "name", "networks.%s.name")
	reviewTwice(r, "mp", "mp", "mounts.%s.path")
	for _, key := range idem.Keys(r.Config) {
		if v, _ := volume.Parse(r.Config[key]); volume.IsMount(key) && r.Changes(key) && r.Config["unprivileged"] == "1" && pve.Text(v.Props["quota"]).Bool() {
			path, _ := volume.Mounts.Locate(key)
			r.Flaw(path+".quota", "would keep an unprivileged container from starting; leave it out")
		}
		if option.SlotPrefix(key) != "net" {
			continue
		}
		fields, _ := pve.ParseProps(r.Config[key], "")
		if r.Config[key] != "" && fields["bridge"] == "" && r.Restarts() {
			r.Refuse("networks."+key, "has no `bridge`, so the container would be shut down and could not start again; give one, such as vmbr0")
		}
		if !r.Task.NamesKey(key) {
			continue
		}
		if r.Config[key] != "" && fields["bridge"] == "" {
			r.Warn("networks.%s has no `bridge`, and PVE starts no container with such an interface; give one, such as vmbr0", key)
		}
		for _, gateway := range task.IdleGateways(fields) {
			r.Warn("networks.%s.%s stands beside no fixed address; if it is left over, `unset` it", key, gateway)
		}
	}
}

// reviewTwice objects to two slots with one value in a field. PVE stores that, and then one hides the other or the start fails.
func reviewTwice(r plan.Review, prefix, field, pathFormat string) {
	first := map[string]string{}
	for _, key := range idem.Keys(r.Config) {
		fields, _ := pve.ParseProps(r.Config[key], "volume")
		value := fields[field]
		if option.SlotPrefix(key) != prefix || value == "" || value == option.Unknown {
			continue
		}
		if other := first[value]; other != "" && (r.Changes(key) || r.Changes(other)) {
			r.Flaw(fmt.Sprintf(pathFormat, key), "is %s, and so is that of %s; give each its own", value, other)
		}
		first[value] = key
	}
}
