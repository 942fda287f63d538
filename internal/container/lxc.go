package container

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// rawLines is the option `lxc`. The API shows those lines and cannot write them, so its step edits the file on the node.
type rawLines struct{}

var _ interface {
	plan.Aspect
	plan.ReportingAspect
} = rawLines{}

func (rawLines) Option() option.Option {
	return option.Option{
		Name: "lxc", Type: option.Named, EntryName: rawKeyName, Entry: &option.Option{Type: rawValues},
		Doc: "Raw lxc.* lines by key, with or without `lxc.`: one value, or a list of them in order. `[]` removes a key, and other keys stay. " +
			"They are written on the node by SSH, and act from the next start.",
	}
}

func (rawLines) DescribeResult() (doc string, sample any) {
	return "If the task names `lxc`, the values of all raw lines, by key without `lxc.`.",
		map[string]any{"cgroup2.devices.allow": []string{"c 226:128 rwm"}}
}

func (rawLines) Export(g *model.State, leaveOut func(path, why string)) any {
	lines, err := cluster.RawLinesOf(g.Observed, "").Ask(g.Answers)
	if cluster.IsRefusal(err) {
		leaveOut("lxc", "it cannot be read: "+err.Error())
	}
	byName := map[string]any{}
	for _, key := range lines.Keys() {
		values := lines.Values(key)
		name, keyErr := rawKeyName(key)
		switch {
		case slices.ContainsFunc(values, isSecretRawValue):
			leaveOut(key, "it may hold secrets")
		case keyErr != nil || slices.ContainsFunc(values, isUnwritable):
			leaveOut(key, "no task could write it")
		case len(values) == 1 && !strings.ContainsAny(values[0], "[{"):
			byName[name] = values[0]
		default:
			byName[name] = values
		}
	}
	if len(byName) == 0 {
		return nil
	}
	return byName
}

func (rawLines) Plan(b *plan.Builder) {
	have, err := rawLinesOf(b)
	if !b.Require("lxc", err) {
		return
	}
	after := have
	var edits []cluster.RawEdit
	var changes []idem.Change
	wanted := wantedRawLines(b.Task)
	for _, name := range idem.Keys(wanted) {
		key, want := rawPrefix+name, wanted[name]
		if slices.Equal(have.Values(key), want) {
			continue
		}
		after = after.With(key, want)
		checkRawKey(b, name, have.Values(key), want)
		edits = append(edits, cluster.RawEdit{Key: key, Values: want, GoesFirst: goesFirst(name, want)})
		changes = append(changes, rawChange(key, have.Values(key), want))
	}
	result := map[string]any{}
	for _, key := range after.Keys() {
		result[strings.TrimPrefix(key, rawPrefix)] = masked(after.Values(key))
	}
	b.Predict("lxc", after)
	if b.Report("lxc", result); len(edits) > 0 {
		b.EditRawLines(edits, changes)
	}
}

// rawLinesOf returns the raw lines that the container has, or that it will get from its source or its backup.
func rawLinesOf(b *plan.Builder) (cluster.RawLines, error) {
	g := b.Guest()
	for origin, snapshot := range g.Origins() {
		if planned, ok := origin.Outside.Planned["lxc"].(cluster.RawLines); ok && snapshot == "" {
			return planned, nil
		}
	}
	if origin, snapshot := g.OriginInPVE(); origin != nil {
		return cluster.RawLinesOf(origin, snapshot).Ask(b.Answers)
	}
	if g.RestoredFrom != nil && b.IsRoot() {
		return g.RestoredFrom.RawLines, nil
	}
	return nil, nil
}

// wantedRawLines returns the values of each key that the task gives or unsets.
func wantedRawLines(t *task.Task) map[string][]string {
	wanted, given := map[string][]string{}, t.Args.Sub("lxc")
	for _, name := range t.UnsetBelow("lxc") {
		wanted[name] = nil
	}
	for name := range given {
		if wanted[name] = given.List(name); given.Str(name) == option.Unknown {
			wanted[name] = []string{option.Unknown}
		}
	}
	return wanted
}

// goesFirst reports whether a key's lines are a base that other keys build on. LXC reads them in order, and a mapping has none.
func goesFirst(name string, values []string) bool {
	coversAllDevices := strings.Contains(name, ".devices.") && len(values) > 0 && slices.Contains([]string{"", "a", "a *:* rwm"}, values[0])
	return coversAllDevices || name == "include" || strings.HasPrefix(name, "net.") && strings.HasSuffix(name, ".type")
}

var idMapLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([ug])\s+(\d+)\s+(\d+)\s+\d+$`) })

// checkRawKey objects to new values that PVE would drop or stumble over.
func checkRawKey(b *plan.Builder, name string, before, after []string) {
	if slices.Contains(rawKeysSince9, name) {
		if b.IsOlderThan("9.0") {
			b.Refuse(rawPrefix+name, "needs PVE 9.0 or later, and this is %s; upgrade PVE or leave it out", b.Version())
		}
	}
	if name != "idmap" || slices.Contains(after, option.Unknown) {
		return
	}
	for i, value := range after {
		if !idMapLine().MatchString(value) {
			b.Refuse("lxc.idmap", "value %d must be u or g, the first ID inside, the first ID on the node and a count, such as `u 0 100000 65536`", i+1)
			return
		}
	}
	if g := b.Guest(); !g.Assumed && rootOnNode(g, before) != rootOnNode(g, after) {
		b.Warn("lxc.idmap: the container's root becomes %s on the node, but its files keep the owners that they have, with root as %s; "+
			"change them on the node, or it may not start", rootOnNode(g, after), rootOnNode(g, before))
	}
}

// rootOnNode returns the user and group that an ID map makes of the container's root, as UID:GID.
func rootOnNode(g *model.State, idMap []string) string {
	if len(idMap) == 0 && g.Current["unprivileged"] == "1" {
		return "100000:100000"
	}
	ids := map[string]string{}
	for _, value := range idMap {
		if match := idMapLine().FindStringSubmatch(value); match != nil && match[2] == "0" {
			ids[match[1]] = match[3]
		}
	}
	return cmp.Or(ids["u"], "0") + ":" + cmp.Or(ids["g"], "0")
}

// RawChanges describes how one set of raw lines differs from another, key by key and with secrets hidden.
func RawChanges(before, after cluster.RawLines) []idem.Change {
	var changes []idem.Change
	for _, key := range slices.Concat(before, after).Keys() {
		if !slices.Equal(before.Values(key), after.Values(key)) {
			changes = append(changes, rawChange(key, before.Values(key), after.Values(key)))
		}
	}
	return changes
}

// rawChange shows a key's values one to a line. An empty value is shown as "", to tell it from no line at all.
func rawChange(key string, before, after []string) idem.Change {
	text := func(values []string) string {
		var lines []string
		for _, value := range values {
			lines = append(lines, cmp.Or(value, `""`))
		}
		return strings.Join(lines, "\n")
	}
	change := idem.Change{Path: key, Lines: len(before) > 1 || len(after) > 1}
	change.Before, change.After = option.MaskChange(text(before), text(after), func(text string) string {
		return strings.Join(masked(strings.Split(text, "\n")), "\n")
	})
	return change
}

// masked returns the values with their secrets hidden.
func masked(values []string) []string {
	shown := slices.Clone(values)
	for i, value := range values {
		if name, _, _ := strings.Cut(value, "="); isSecretRawValue(value) {
			shown[i] = name + "=" + option.Mask
		}
	}
	return shown
}

// isUnwritable reports whether a value that somebody wrote by hand is one that a task is refused.
func isUnwritable(value string) bool {
	return strings.ContainsFunc(value, breaksLine) || sectionHeader().MatchString(value)
}
