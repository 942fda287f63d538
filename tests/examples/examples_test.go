package examples

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestScenariosConverge(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	for _, p := range Scenarios() {
		t.Run(p.Name, func(t *testing.T) {
			c := p.Cluster(t, pvesim.Options{})
			for _, changes := range []bool{true, false} {
				require.NoError(t, p.Play(c, func(task moduletest.Task) moduletest.Result {
					result := c.Run(task, false)
					assert.Equal(t, changes, result.Changed(), "%v", task)
					return result
				}))
			}
			assert.NotEmpty(t, c.Guests())
		})
	}
}

func TestRender(t *testing.T) {
	vars := scope{"a": 3, "b": "{{ a }}G", "m": map[string]any{"list": []any{"x", "y"}}}
	for text, want := range map[string]any{
		"{{ a - 1 }}M": "2M", "{{ a }}": 3, "{{ b }}": "3G", "{{ m.list }}": []any{"x", "y"}, "{{ a }}-{{ m.list[1] }}": "3-y",
	} {
		got, err := vars.render(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"{{ c }}", "{{ m.other }}", "{{ m.list | first }}", "{{ 1 if a else 2 }}", "{% if a %}"} {
		_, err := vars.render(text)
		assert.Error(t, err, text)
	}
}
