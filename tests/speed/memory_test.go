package speed

import (
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/internal/ansible"
	"idem.pve/internal/job"
	"idem.pve/internal/option"
	"idem.pve/internal/spec"
	"idem.pve/tests/moduletest"
)

// allocated counts the bytes that run allocates, garbage included. No other test may be running.
func allocated(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRefusingAHugeListTakesASmallMultipleOfItsSize(t *testing.T) {
	const size, multiple = 4 << 20, 25 // most of it is garbage, so the peak is far lower
	many := func(item string) string { return strings.Repeat(item, size/len(item)) }
	check := func(name, want string, refuse func() string) {
		var message string
		used := allocated(func() { message = refuse() })
		assert.Contains(t, message, want, name)
		assert.Less(t, used, uint64(multiple*size), name)
		t.Logf("%s: %d MiB", name, used>>20)
	}
	asSite := func(text string) func() string {
		return func() string {
			entries, err := spec.Read(strings.NewReader(text), "site.yml", ".", moduletest.Modules)
			if err != nil {
				return err.Error()
			}
			j, err := job.Load(entries[0].Module, entries[0].Args, option.Input{})
			return j.Fail(err).Failure
		}
	}
	for name, member := range map[string]string{
		"numbers":          `"tags": [` + many("1,") + "1]",
		"texts":            `"tags": [` + many(`"a,b",`) + "1]",
		"mappings":         `"disks": [` + many("{},") + "1]",
		"words in a text":  `"tags": "` + many("a,") + `"`,
		"words in an item": `"tags": ["` + many("a,") + `"]`,
		"keys in a text":   `"cloud_init": {"ssh_keys": "` + many(`a\n`) + `"}`,
	} {
		args := []byte(`{"_idem_module": "vm", "name": "web", ` + member + "}")
		check(name+" from Ansible", "which is the limit", func() string {
			return moduletest.Result(ansible.Run(t.Context(), moduletest.Modules, args, nil, io.Discard)).Text("msg")
		})
		check(name+" in a site", "which is the limit", asSite(`[{"vm": {"name": "web", `+member+"}}]"))
	}
	check("an item to a line", "which is the limit", asSite("- vm:\n    tags:\n"+many("    - a\n")))
	check("a site of words", "correct these first", asSite(many("- a\n")))
}
