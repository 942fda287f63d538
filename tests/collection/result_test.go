package collection

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/realansible"
)

// template gives the word "evaluated" if Ansible takes it for one.
const template = "{{ 'eval' ~ 'uated' }}"

// requireShownAsText requires that each task named "Show the PART" printed the template, and so did a warning and a diff.
func requireShownAsText(t *testing.T, result realansible.Run, parts ...string) {
	t.Helper()
	require.NotContains(t, result.Output, "evaluated")
	shown := map[string]any{}
	for _, task := range result.Tasks {
		shown[task.Name] = task.Msg
	}
	for _, part := range parts {
		assert.Contains(t, fmt.Sprint(shown["Show the "+part]), template, part)
	}
	words := strings.Join(strings.Fields(result.Output), " ") // Ansible wraps warnings
	assert.Regexp(t, `\[WARNING\]: [^\[]*\{\{ 'eval' ~ 'uated' \}\}`, words)
	assert.Regexp(t, `(?m)^ +[-~] .*\{\{ 'eval' ~ 'uated' \}\}`, result.Output, "the printed diff")
}

func TestTextFromPVEIsNeverATemplate(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		s.cluster.Converge(moduletest.Parse("vm: {vmid: 100, name: planted, protection: true}"))
		s.cluster.SetConfig(100, "description", template)
		s.cluster.SetConfig(100, "name", template) // PVE's API would refuse it, but warnings and failures name the guest

		result := run(t, s.ansible, "ansible-playbook", s.path("text.yml"), "--diff")
		requireShownAsText(t, result, "result", "diff", "warning", "failure", "plugin's failure", "async result", "fact")
		assert.Equal(t, template, strings.TrimSpace(guests(t, s.sim, "qemu")["copy"]["description"]))
	})
}

func TestSnapshotsBackupsAndSitesKeepTextAsTextAndObeyTheKeywords(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		s.cluster.Converge(moduletest.Parse("vm: {vmid: 100, name: planted, disks: {scsi0: {storage: local-lvm, size: 1G}}}"))
		s.cluster.Do("POST", "/nodes/pve1/qemu/100/snapshot", "snapname=planted", "description="+template)
		s.cluster.AddBackup(100, "local", 0, template)
		s.cluster.SetConfig(100, "description", template)
		s.cluster.SetConfig(100, "name", template)
		secret := s.sim.Env["PROXMOX_TOKEN_SECRET"]
		s.ansible = with(s.ansible, "ANSIBLE_VAULT_PASSWORD_FILE="+writeFile(t, s.path("password"), "open sesame"))
		run(t, s.ansible, "ansible-vault", "encrypt_string", "--name", "vaulted_secret", "--output", s.path("vault.yml"), secret)

		result := run(t, s.ansible, "ansible-playbook", s.path("modules.yml"), "--diff", "-vvv")
		requireShownAsText(t, result, "guest", "snapshots", "backups", "diff", "warning", "entries", "failure")
		assert.NotContains(t, result.Output, "hidden-by-no-log")
		assert.NotContains(t, result.Output, secret)
		assert.Regexp(t, `target +: ok=\d+ +changed=3 .* ignored=2`, result.Output)
		assert.Contains(t, fmt.Sprint(get[any](t, s.sim, "storage/local/content")), "hidden-by-no-log")
		assert.Equal(t, template, strings.TrimSpace(guests(t, s.sim, "qemu")["copy"]["description"]))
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
