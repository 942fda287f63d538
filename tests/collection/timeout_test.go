package collection

import (
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// whileTheContainerIsStopped makes the container of timeout.yml. The move of its mount calls interrupt and gets no answer.
func whileTheContainerIsStopped(t *testing.T, s site, interrupt func() error) {
	t.Helper()
	s.cluster.Converge(moduletest.Parse("container: {vmid: 100, name: app, ostemplate: '" + moduletest.OSTemplate +
		"', rootfs: 'local-lvm:1', mounts: {mp0: 'local-lvm:1,mp=/m'}, state: started}"))
	s.cluster.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/move_volume") {
			return pvesim.None
		}
		assert.NoError(t, interrupt())
		<-t.Context().Done()
		return pvesim.Refuse
	})
}

func TestTheTimeoutKeywordLetsTheProgramPutThingsBack(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		// Ansible's timeout is an alarm, which rings here instead of after a wait.
		whileTheContainerIsStopped(t, s, func() error { return ringAlarm(s.path("worker.pid")) })

		result := run(t, s.ansible, "ansible-playbook", s.path("timeout.yml"))
		assert.Regexp(t, "Timed out after 600|expected time frame", result.Output)
		assert.Equal(t, "running", get[map[string]any](t, s.sim, "lxc/100/status/current")["status"])
	})
}

func TestCtrlCLetsTheProgramOnTheControllerPutThingsBack(t *testing.T) {
	t.Parallel()
	// A shell's `&` makes a program ignore the signal, and its children inherit that unless it listens.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	onCores(t, usual, func(t *testing.T, core string) {
		s := newSite(t, core, false)
		group := make(chan int, 1)
		// A terminal sends the signal to the whole process group.
		whileTheContainerIsStopped(t, s, func() error { return syscall.Kill(-<-group, syscall.SIGINT) })

		playbook := s.ansible.Command(t.Context(), "ansible-playbook", s.path("timeout.yml"))
		playbook.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, playbook.Start())
		group <- playbook.Process.Pid
		_ = playbook.Wait() // Ansible's exit status differs between releases
		require.Empty(t, group, "the playbook ended before the move")
		assert.Eventually(t, func() bool { return s.cluster.Guests()[0].Running }, time.Minute, 100*time.Millisecond)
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
