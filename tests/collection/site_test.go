package collection

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASiteAsOneTask(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		const secretText = "#cloud-config\nhostname: web\n"
		s.ansible = with(s.ansible, "ANSIBLE_VAULT_PASSWORD_FILE="+writeFile(t, s.path("password"), "open sesame"))
		run(t, s.ansible, "ansible-vault", "encrypt", writeFile(t, s.path("files/vaulted.yml"), secretText))
		args := []string{s.path("site.yml"), "--diff", "-vvv"}

		preview := runQuietly(t, s.sim, s.ansible, "ansible-playbook", append(args, "--check")...).Output
		assert.Contains(t, preview, "\n    + cores: 2\n")
		assert.Contains(t, preview, "\nPlan: 3 to change, 0 unchanged.\n")

		first := run(t, s.ansible, "ansible-playbook", args...).Output
		vms := guests(t, s.sim, "qemu")
		assert.Len(t, vms, 1)
		assert.Subset(t, vms["web"], map[string]string{"cores": "2", "cicustom": "user=local:snippets/vaulted.yml"})
		assert.Equal(t, secretText, stored(t, s.sim, "snippets/vaulted.yml"))
		assert.Equal(t, secretText, stored(t, s.sim, "snippets/capital.yml"))
		assert.Equal(t, "from: play\n", stored(t, s.sim, "snippets/plain.yml"))
		assert.Equal(t, "from: nested\n", stored(t, s.sim, "snippets/deep.yml"))
		assert.NotContains(t, preview+first, "MARKED")
		assert.NotContains(t, preview+first, s.sim.Env["PROXMOX_TOKEN_SECRET"])

		assert.Regexp(t, `target +: ok=\d+ +changed=0 `, runQuietly(t, s.sim, s.ansible, "ansible-playbook", args...).Output)
	})
}
