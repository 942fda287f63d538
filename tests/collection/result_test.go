package collection

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

func TestTextFromPVEIsNeverATemplate(t *testing.T) {
	t.Parallel()
	const text = "{{ 'eval' ~ 'uated' }}"
	onSites(t, func(t *testing.T, s site) {
		s.cluster.Converge(moduletest.Parse("vm: {vmid: 100, name: planted, protection: true}"))
		s.cluster.SetConfig(100, "description", text)
		s.cluster.SetConfig(100, "name", text) // PVE's API would refuse it, but warnings and failures name the guest

		result := run(t, s.ansible, "ansible-playbook", s.path("text.yml"), "--diff")
		assert.NotContains(t, result.Output, "evaluated")
		shown := map[string]any{}
		for _, task := range result.Tasks {
			shown[task.Name] = task.Msg
		}
		for _, part := range []string{"result", "diff", "warning", "failure", "plugin's failure", "async result", "fact"} {
			assert.Contains(t, fmt.Sprint(shown["Show the "+part]), text, part)
		}
		words := strings.Join(strings.Fields(result.Output), " ") // Ansible wraps warnings
		assert.Regexp(t, `\[WARNING\]: [^\[]*\{\{ 'eval' ~ 'uated' \}\}`, words)
		assert.Regexp(t, `(?m)^ +- \{\{ 'eval' ~ 'uated' \}\}$`, result.Output, "the printed diff")
		assert.Equal(t, text, strings.TrimSpace(guests(t, s.sim, "qemu")["copy"]["description"]))
	})
}

func TestAProgramThatDiesFailsItsTask(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		writeFile(t, hostProgram(s.ansible), "#!/bin/sh\necho 'out of memory' >&2\nexit 2\n")

		result, err := s.ansible.Run(t.Context(), "ansible", "target", "-m", "idem.pve.vm", "-a", "name=web")
		require.Error(t, err)
		assert.Contains(t, result.Output, "ended with status 2 and no result")
		assert.Contains(t, result.Output, "out of memory")
	})
}
