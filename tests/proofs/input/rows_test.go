package input

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/tests/moduletest"
)

// firstItem stands for the first item of a list in a path.
const firstItem = "0"

// walk visits each row that a user can give, with a slot that has it.
func walk(table option.Table, path []string, visit func(path []string, o *option.Option)) {
	for i := range table {
		o := &table[i]
		at := append(slices.Clip(path), o.Name)
		if !o.Documented() {
			continue
		}
		visit(at, o)
		if o.Type == option.Records {
			at = append(slices.Clip(at), firstItem)
		}
		if o.Type != option.Slots {
			walk(o.Fields, at, visit)
			continue
		}
		for _, field := range o.Fields {
			slot := ""
			for _, r := range slices.Backward(o.Slots) {
				if field.In(r.Prefix) && slot != "scsi0" { // which the furnished VM has
					slot = r.Prefix + "0"
				}
			}
			walk(option.Table{field}, append(slices.Clip(at), slot), visit)
		}
	}
}

// taskWith returns the module's valid task with a value at a path.
func taskWith(m *module.Module, path []string, value any) moduletest.Task {
	for _, name := range slices.Backward(path[1:]) {
		if name == firstItem {
			value = []any{value}
		} else {
			value = map[string]any{name: value}
		}
	}
	return moduletest.Task{Module: m.Name, Args: with(validTasks[m.Name], map[string]any{path[0]: value})}
}

// load validates a task, and connects to nothing.
func load(m *module.Module, task moduletest.Task) string {
	j, err := job.Load(m, with(map[string]any{"api_host": "127.0.0.1"}, task.Args), option.Input{})
	return j.Fail(err).Failure
}

func TestEveryRowRefusesAWrongType(t *testing.T) {
	t.Parallel()
	c, cases := furnished(t).AsRoot(), 0
	for _, m := range moduletest.Modules {
		walk(m.AllOptions(), nil, func(path []string, o *option.Option) {
			wrong := []any{[]any{[]any{true}}, map[string]any{"no such key": []any{}}}
			if o.Name == "content" { // any data is a file's content
				wrong = nil
			}
			if !o.Type.Blank {
				wrong = append(wrong, "", " ")
			}
			if slices.Contains([]*option.Type{option.Bool, option.Int, option.Float, option.Size, option.MiB, option.MAC}, o.Type) || o.Enum != nil {
				wrong = append(wrong, "nonsense", json.Number("1e999"), "٣")
			}
			for _, value := range wrong {
				cases++
				message := load(m, taskWith(m, path, value))
				if message == "" && o.Enum != nil { // only the guest can tell that it does not have this value
					c.Refused(taskWith(m, path, value), false, strings.Join(path, ".")+": ", "must be one of")
					continue
				}
				assert.Contains(t, message, strings.Join(path, "."), "%s %v: %#v", m.Name, path, value)
				assert.NotContains(t, message, "internal error")
				if o.Type.Parse != nil && len(path) == 1 { // a field alone may lack others that are required
					assert.NotContains(t, message, "\n", "one mistake, one message: %s %v: %#v", m.Name, path, value)
				}
			}
		})
	}
	t.Logf("%d cases", cases)
	assert.Greater(t, cases, 2000)
}

// Text that could add a key, a line or a path segment is refused, or else stays text.
func TestHostileTextInEveryRowStaysText(t *testing.T) {
	t.Parallel()
	hostile := []string{
		"x,planted=1", "x\nplanted: 1", "x\rplanted: 1", "x&planted=1", "x?planted=1", "$(planted);`planted`|'\"", "..", "../../planted",
		"/x,planted=1", "/dev/x,planted=1", "local:iso/x,planted=1", "local:../../planted", "local-lvm:vm-100-disk-0/../../planted",
	}
	for _, m := range moduletest.Modules {
		t.Run(m.Name, func(t *testing.T) {
			t.Parallel()
			c := furnished(t).AsRoot()
			cases, sent := 0, 0
			walk(m.Options, nil, func(path []string, o *option.Option) {
				for _, text := range hostile {
					if o.Type.Parse == nil { // in a property string, a comma is meant
						return
					}
					cases++
					task := taskWith(m, path, text)
					if message := load(m, task); message != "" {
						assert.NotContains(t, message, "internal error")
						continue
					}
					sent++
					result := c.Run(task, false)
					assert.NotContains(t, result.Text("msg"), "internal error")
					staysText(t, c, o, strings.Join(path, ".")+": "+asJSON(text))
				}
			})
			t.Logf("%d cases, of which %d pass validation", cases, sent)
			assert.Positive(t, sent)
		})
	}
}

func staysText(t *testing.T, c *moduletest.Cluster, o *option.Option, label string) {
	t.Helper()
	for _, r := range c.Requests() {
		assert.NotContains(t, strings.Split(r.Path, "/"), "..", "%s: %s %s", label, r.Method, r.Path)
		assert.NotContains(t, r.Params, "planted", label)
		for key, values := range r.Params {
			if key != o.PVEKey() { // else the key is this very option, and no property string
				assert.NotContains(t, values[0], ",planted", "%s: %s", label, key)
			}
			if !o.Type.Lines {
				assert.NotRegexp(t, `[\r\n]planted`, values[0], "%s: %s", label, key)
			}
		}
	}
	for _, g := range c.Guests() {
		assert.NotContains(t, c.Config(g.VMID), "planted", label)
	}
}
