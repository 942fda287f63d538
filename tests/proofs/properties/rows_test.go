package properties

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	containers "idem.pve/internal/container"
	"idem.pve/internal/guest"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
	"idem.pve/internal/volume"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

// A leaf is a row that takes a value, and where it stands.
type leaf struct {
	*option.Option
	path     string       // as a user writes it
	name     string       // the path without a slot
	key, sub string       // in PVE's config; sub is "" for a scalar
	siblings option.Table // in its property string
}

// leaves lists the rows that end up in a guest's config. Those that steer the module or say which volume a slot
// holds have no value to look for, and scenarios of their own in tests/guests.
func leaves(table option.Table, path string) (all []leaf) {
	for i := range table {
		o := &table[i]
		at := option.Join(path, o.Name)
		switch {
		case o.Local || !o.Documented():
		case o.Type == option.Group:
			all = append(all, leaves(o.Fields, at)...)
		case o.Within != "":
			all = append(all, leaf{Option: o, path: at, name: at, key: o.Within, sub: o.PVEKey()})
		case o.Fields == nil:
			all = append(all, leaf{Option: o, path: at, name: at, key: o.PVEKey()})
		default:
			all = append(all, fieldLeaves(o, at)...)
		}
	}
	return all
}

// fieldLeaves puts each field in the first kind of slot that has it, and in a soak run in every kind.
func fieldLeaves(o *option.Option, path string) (all []leaf) {
	for i := range o.Fields {
		f := &o.Fields[i]
		l := leaf{Option: f, path: path + "." + f.Name, name: path + "." + f.Name, key: o.PVEKey(), sub: f.PVEKey(), siblings: o.Fields}
		if f.Local || !f.Documented() || o.Fields.Find("take_from") != nil && volume.IsSource(f.Name) || path == "rootfs" && volume.IsSource(f.Name) {
			continue
		}
		if o.Type != option.Slots {
			all = append(all, l)
		}
		for _, r := range o.Slots {
			if f.In(r.Prefix) && r.Prefix != "unused" {
				l.path, l.key = path+"."+r.Prefix+"0."+f.Name, cmp.Or(r.Key, r.Prefix)+"0"
				if all = append(all, l); !tier.Soak() {
					break
				}
			}
		}
	}
	return all
}

// samples returns a value that is not PVE's default, and another if there is one.
func samples(module, name string, o *option.Option) []string {
	for _, key := range []string{module + " " + name, name, "*." + o.Name} {
		if values := handPicked[key]; values != nil {
			return values
		}
	}
	var values []string
	switch low, _, _ := strings.Cut(o.Range, ".."); {
	case o.Type == option.Bool:
		values = []string{"1", "0"}
	case len(o.Enum) > 0:
		values = slices.Clone(o.Enum)
	case o.Type == option.Int || o.Type == option.Float || o.Type == option.MiB:
		least, _ := strconv.Atoi(low)
		values = []string{strconv.Itoa(least + 3), strconv.Itoa(least + 4)}
	}
	if len(values) > 1 && values[0] == o.Implied {
		values[0], values[1] = values[1], values[0]
	}
	return values[:min(2, len(values))]
}

// task gives the leaf a value, beside whatever PVE needs with it. No value unsets it.
func (l leaf) task(module string, vmid int, value string) moduletest.Task {
	args := map[string]any{"vmid": vmid}
	if module == "container" {
		args["ostemplate"], args["rootfs"] = moduletest.OSTemplate, map[string]any{"storage": "local-lvm", "size": 1}
	}
	parent := l.path[:max(0, strings.LastIndex(l.path, "."))]
	if value == "" {
		return moduletest.Task{Module: module, Args: map[string]any{"vmid": vmid, "unset": l.path}}
	}
	fields := under(args, parent)
	for i := range l.siblings {
		if f := &l.siblings[i]; f.Required && f.In(l.key) {
			fields[f.Name] = samples(module, strings.TrimSuffix(l.name, l.Name)+f.Name, f)[0]
		}
	}
	if isSlot(l.key) {
		if fields["storage"] = "local-lvm"; !volume.IsFirmware(l.key) {
			fields["size"] = 1
		}
	}
	maps.Copy(fields, companions(l))
	if strings.HasPrefix(l.path, "cloud_init.") {
		under(args, "cloud_init")["storage"] = "local-lvm"
	}
	if l.path == "boot.order" {
		args["networks"], args["disks"] = map[string]any{"net0": "bridge=vmbr0"}, map[string]any{"ide2": "none,media=cdrom"}
	}
	if l.Name == "quota" {
		args["unprivileged"] = false
	}
	fields[l.Name] = value
	if l.Name == "name" && parent == "" {
		args["allow"] = "rename"
	}
	return moduletest.Task{Module: module, Args: args}
}

// stored finds the leaf's value in a config, without the product's parser.
func (l leaf) stored(config props) string {
	if l.sub == "" {
		return strings.TrimSuffix(config[l.key], "\n")
	}
	for part := range strings.SplitSeq(config[l.key], ",") {
		key, value, keyed := strings.Cut(part, "=")
		switch isMAC := strings.Count(value, ":") == 5 && key != "hwaddr"; {
		case !keyed && l.Bare, isMAC && l.Name == "model":
			return key
		case key == l.sub || slices.Contains(l.Aliases, key) || key == strings.ReplaceAll(l.Name, "_", "-"), isMAC && l.Name == "mac":
			return value
		}
	}
	return ""
}

// Promise 4: no option is ignored.
func TestEveryRowTakesEffect(t *testing.T) {
	t.Parallel()
	for module, k := range map[string]*guest.Kind{"vm": vm.Kind, "container": containers.Kind} {
		all := slices.Concat(leaves(k.Config, ""), leaves(k.VolumeOptions, ""))
		t.Logf("%s: %d rows", module, len(all))
		for _, l := range all {
			t.Run(module+"/"+l.path, func(t *testing.T) {
				t.Parallel()
				sweep(t, module, l)
			})
		}
	}
}

func sweep(t *testing.T, module string, l leaf) {
	values := samples(module, l.name, l.Option)
	require.NotEmpty(t, values, "add two values to handPicked")
	options := pvesim.Options{}
	if l.Until != "" {
		options.Version = "8.4"
	}
	c := moduletest.New(t, options).AsRoot()
	furnish(c)
	holds := func(value string) {
		t.Helper()
		if got := cmp.Or(l.stored(c.Config(liveID)), l.Implied); storedAs[l.name] != nil && value != "" {
			assert.True(t, storedAs[l.name](value, got), "%q is stored as %q", value, got)
		} else {
			assert.Equal(t, cmp.Or(value, l.Implied), got, "%s: %s", l.key, c.Config(liveID)[l.key])
		}
	}

	_, writes := c.Converge(l.task(module, liveID, values[0]))
	if l.CreateOnly {
		assert.Contains(t, writes[0], " "+l.key+"="+values[0])
		c.Settled(l.task(module, liveID, values[1]))
		return
	}
	holds(values[0])
	for _, value := range values[1:] {
		if l.Fixed {
			c.Refused(l.task(module, liveID, value), false, l.path, "cannot change")
			return
		}
		c.Converge(l.task(module, liveID, value))
		holds(value)
	}

	if l.Required || l.Keep || l.Type == option.MAC || l.Default != "" && l.Implied == "" {
		c.Refused(l.task(module, liveID, ""), false, l.path, "cannot be removed")
		return
	}
	if last := values[len(values)-1]; last == l.Implied { // so that there is something to unset
		c.Converge(l.task(module, liveID, values[0]))
	}
	before := c.Config(liveID)
	c.Converge(l.task(module, liveID, ""))
	after := c.Config(liveID)
	holds("")
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if key != l.key {
			assert.Equal(t, before[key], after[key], "%s after the unset", key)
		}
	}
}
