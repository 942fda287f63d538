package properties

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// Whatever lines a container has and a task names: the named keys get their values in order, and no other byte of the file changes.
func TestRandomRawLinesChangeOnlyWhatTheyName(t *testing.T) {
	t.Parallel()
	const file = "/etc/pve/nodes/pve1/lxc/100.conf"
	keys := []string{"lxc.cap.drop", "lxc.cgroup2.devices.allow", "lxc.cgroup2.devices.deny", "lxc.include", "lxc.mount.entry"}
	key, value := rapid.SampledFrom(keys), rapid.SampledFrom([]string{"", "a", "c 1:3 rwm", "x=1,y: 2", `'$(b)' "#c"`, "[d] e", "ü"})
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/lxc", "vmid=100", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1", "description=notes")
	c.SetRawLines(100, "lxc.cap.drop: saved")
	c.AddSnapshot(100, "before")
	head, sections, _ := strings.Cut(strings.Replace(c.ReadFile(file), "lxc.cap.drop: saved\n", "", 1), "\n[")
	rapid.Check(t, func(rt *rapid.T) {
		line := rapid.Custom(func(rt *rapid.T) string { return key.Draw(rt, "key") + ": " + value.Draw(rt, "value") + "\n" })
		before := head + strings.Join(rapid.SliceOfN(line, 0, 6).Draw(rt, "lines"), "")
		c.WriteFile(file, before+"\n["+sections)
		wanted, lxc := rapid.MapOfN(key, rapid.SliceOfN(value, 0, 3), 1, 3).Draw(rt, "wanted"), map[string]any{}
		for key, values := range wanted {
			lxc[strings.TrimPrefix(key, "lxc.")] = append([]string{}, values...)
		}
		task := moduletest.Task{Module: "container", Args: map[string]any{"vmid": 100, "lxc": lxc}}
		preview, result := c.Run(task, true), c.Run(task, false)
		require.False(rt, result.Failed(), result.Text("msg"))
		require.Equal(rt, preview["diff"], result["diff"])
		require.False(rt, c.Run(task, false).Changed(), "the second run")

		after, rest, _ := strings.Cut(c.ReadFile(file), "\n[")
		require.Equal(rt, sections, rest, "the snapshot")
		unnamed := func(text string) []string {
			return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
				_, isNamed := wanted[strings.Split(line, ":")[0]]
				return isNamed
			})
		}
		require.Equal(rt, unnamed(before), unnamed(after))
		for key, values := range wanted {
			have := []string{}
			for line := range strings.Lines(after) {
				if value, ok := strings.CutPrefix(line, key+":"); ok {
					have = append(have, strings.TrimSpace(value))
				}
			}
			require.Equal(rt, append([]string{}, values...), have, key)
		}
	})
}
