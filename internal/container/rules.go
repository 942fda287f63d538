package container

import (
	"strings"

	"idem.pve/internal/guest"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// nameInterface calls a new netN ethN, unless the task names it.
func nameInterface(key string, want, have pve.Props, _ func(string) string) {
	if option.SlotPrefix(key) == "net" && have == nil && want["name"] == "" {
		want["name"] = "eth" + strings.TrimPrefix(key, "net")
	}
}

// hot knows that PVE unplugs only net0 to net9, and from 9.0 on plugs in a new device.
func hot(c guest.Change, byRow bool) bool {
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
		return "use an unprivileged container, or " + guest.LogInAsRoot
	}
	old, _ := pve.ParseProps(before, "")
	next, _ := pve.ParseProps(after, "")
	others := idem.Diff(old, next, func(feature, a, b string) bool { return a == b || feature == "nesting" })
	if len(others) == 0 {
		return ""
	}
	return "only `nesting` is open to others, so leave out " + strings.Join(others, " and ") + ", or " + guest.LogInAsRoot
}
