package collection

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestTheTimeoutKeywordLetsTheProgramPutThingsBack(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		s.cluster.Converge(moduletest.Parse("container: {vmid: 100, name: app, ostemplate: '" + moduletest.OSTemplate +
			"', rootfs: 'local-lvm:1', mounts: {mp0: 'local-lvm:1,mp=/m'}, state: started}"))
		s.cluster.Intercept(func(r pvesim.Request) pvesim.Fault {
			if r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/move_volume") {
				return pvesim.None
			}
			// The container is stopped now. Ansible's timeout is an alarm, which rings here instead of after a wait.
			assert.NoError(t, ringAlarm(s.path("worker.pid")))
			<-t.Context().Done()
			return pvesim.Refuse
		})

		result := run(t, s.ansible, "ansible-playbook", s.path("timeout.yml"))
		assert.Regexp(t, "Timed out after 600|expected time frame", result.Output)
		assert.Equal(t, "running", get[map[string]any](t, s.sim, "lxc/100/status/current")["status"])
	})
}

func ringAlarm(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGALRM)
}
