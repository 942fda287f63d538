package collection

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/realansible"
	"idem.pve/tests/sshd"
)

// site is a user's project: the playbooks of testdata/play, a cluster, and an inventory whose host `target`
// runs the modules. The connection is in the variable `pve` alone, never in the environment.
type site struct {
	ansible realansible.Ansible
	cluster *moduletest.Cluster
	sim     *realansible.Simulator // the same cluster, seen from outside
	dir     string
}

func newSite(t *testing.T, core string, overSSH bool) site {
	t.Helper()
	s := site{ansible: stagedAnsible(t, core), dir: t.TempDir()}
	log, err := os.Create(s.path("requests.log"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	data := t.TempDir()
	s.cluster = moduletest.New(t, pvesim.Options{Log: log, DataDir: data})
	s.sim = realansible.Attach(s.cluster.Login, log.Name(), data)
	require.NoError(t, os.CopyFS(s.dir, os.DirFS("testdata/play")))

	target := map[string]any{"ansible_connection": "local"}
	if overSSH {
		target = sshHost(t)
	}
	target["ansible_python_interpreter"] = filepath.Join(s.ansible.Bin, "python")
	inventory := writeJSON(t, filepath.Join(s.dir, "inventory.json"), map[string]any{"all": map[string]any{
		"hosts": map[string]any{"target": target, "not_yet_made": map[string]any{"ansible_ssh_executable": "false"}},
		"vars":  map[string]any{"pve": s.sim.Options(), "pve_environment": s.sim.Env},
	}})
	s.ansible = with(s.ansible, "ANSIBLE_INVENTORY="+inventory)
	return s
}

// sshHost starts an OpenSSH server and returns the inventory variables that reach it.
func sshHost(t *testing.T) map[string]any {
	t.Helper()
	locate.Program(t, "ssh")
	server := sshd.Start(t)
	// Not under t.TempDir: a socket's path may have little more than 100 bytes.
	sockets, err := os.MkdirTemp(shared, "") //nolint:usetesting // a test's own folder has too long a path for a socket
	require.NoError(t, err)
	return map[string]any{
		"ansible_host":                 server.Host,
		"ansible_port":                 server.Port,
		"ansible_user":                 server.User,
		"ansible_ssh_private_key_file": server.KeyFile,
		"ansible_control_path_dir":     sockets,
		"ansible_ssh_args":             "-F none -o ControlMaster=auto -o ControlPersist=10s -o UserKnownHostsFile=" + server.KnownHosts,
	}
}

// onSites runs a test on the controller and over SSH.
func onSites(t *testing.T, test func(t *testing.T, s site)) {
	t.Helper()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		onCores(t, oldest, func(t *testing.T, core string) { test(t, newSite(t, core, false)) })
	})
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		onCores(t, usual, func(t *testing.T, core string) { test(t, newSite(t, core, true)) })
	})
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func TestAdHoc(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		sim := simulator(t)
		ansible := with(stagedAnsible(t, core), sim.Environ()...)
		args := []string{"localhost", "-m", "idem.pve.vm", "-a", "name=web cores=2 onboot=yes tags=a,b"}

		assert.Contains(t, runQuietly(t, sim, ansible, "ansible", append(args, "--check", "--diff")...).Output, "+ cores: 2")
		assert.Contains(t, run(t, ansible, "ansible", args...).Output, "localhost | CHANGED")
		assert.Subset(t, guests(t, sim, "qemu")["web"], map[string]string{"cores": "2", "onboot": "1", "tags": "a;b"})
		assert.Contains(t, runQuietly(t, sim, ansible, "ansible", args...).Output, "localhost | SUCCESS")
	})
}

func TestPlaybookKeywords(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		args := []string{s.path("keywords.yml"), "--diff", "-vvv"}

		first := run(t, s.ansible, "ansible-playbook", args...)
		vms := guests(t, s.sim, "qemu")
		for name, cores := range map[string]string{
			"loop-a": "2", "loop-b": "2", "short-name": "3", "by-environment": "4", "delegated": "5", "polled": "6", "detached": "7",
		} {
			assert.Equal(t, cores, vms[name]["cores"], name)
		}
		assert.Equal(t, "2024-02-29", strings.TrimSpace(vms["short-name"]["description"]))
		assert.Equal(t, "hidden-by-no-log", strings.TrimSpace(vms["quiet"]["description"]))
		assert.Contains(t, first.Output, "RUNNING HANDLER")
		assert.NotContains(t, first.Output, "hidden-by-no-log")
		// At this verbosity Ansible prints every command that it starts.
		assert.NotContains(t, first.Output, s.sim.Env["PROXMOX_TOKEN_SECRET"])

		second := runQuietly(t, s.sim, s.ansible, "ansible-playbook", args...)
		assert.NotContains(t, second.Output, "RUNNING HANDLER")
		assert.Regexp(t, `target +: ok=\d+ +changed=0 `, second.Output)
	})
}

func TestSrcAndVault(t *testing.T) {
	t.Parallel()
	onSites(t, func(t *testing.T, s site) {
		const secretText = "#cloud-config\r\npassword: it's \"$HOME\" `x` \\n Ü\r\n"
		s.ansible = with(s.ansible, "ANSIBLE_VAULT_PASSWORD_FILE="+writeFile(t, s.path("password"), "open sesame"))
		run(t, s.ansible, "ansible-vault", "encrypt", writeFile(t, s.path("files/vaulted.yml"), secretText))
		indented := strings.ReplaceAll(readFile(t, s.path("files/vaulted.yml")), "\n", "\n  ")
		writeFile(t, s.path("vault.yml"), "vaulted_text: !vault |\n  "+indented)
		writeFile(t, s.path("files/with space Ü.yml"), "from: space\n")

		run(t, s.ansible, "ansible-playbook", s.path("src.yml"))
		for name, want := range map[string]string{
			"plain.yml":      "from: play\n",
			"role.yml":       "from: role\n",
			"deep.yml":       "from: nested\n",
			"absolute.yml":   "from: space\n",
			"vaulted.yml":    secretText,
			"async.yml":      secretText,
			"inline.yml":     secretText,
			"user.yaml":      "",
			"not-there.yaml": "",
		} {
			text, _ := s.sim.StoredFile("snippets/" + name)
			assert.Equal(t, want, string(text), name)
		}
		again := runQuietly(t, s.sim, s.ansible, "ansible-playbook", s.path("src.yml"))
		assert.Regexp(t, `target +: ok=\d+ +changed=0 `, again.Output)

		assert.Eventually(t, func() bool { // an async job tidies up some seconds after its end
			left, _ := filepath.Glob(filepath.Join(s.ansible.Dir, "remote-tmp", "ansible-tmp-*", "src*"))
			return len(left) == 0
		}, time.Minute, 100*time.Millisecond, "copies of src stayed on the target")
	})
}

func TestAValueThatJSONCannotCarryIsRefusedByItsOption(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		s := newSite(t, core, false)
		result := runQuietly(t, s.sim, s.ansible, "ansible-playbook", s.path("not-json.yml"))
		require.Len(t, result.Tasks, 3)
		assert.Contains(t, result.Tasks[0].Msg, "content: holds bytes that are not text")
		assert.Contains(t, result.Tasks[1].Msg, "cpulimit: holds .nan, .inf or a date as a key")
		assert.Contains(t, result.Tasks[2].Msg, "disks: holds .nan, .inf or a date as a key")
	})
}

func TestBecome(t *testing.T) {
	t.Parallel()
	sudo, other := locate.Program(t, "sudo"), "root"
	if os.Geteuid() == 0 {
		other = "nobody"
	}
	if exec.CommandContext(t.Context(), sudo, "-n", "-u", other, "true").Run() != nil {
		locate.Missing(t, "become needs sudo without a password")
	}
	account, err := user.Lookup(other)
	require.NoError(t, err)

	onSites(t, func(t *testing.T, s site) {
		// The other user must reach this folder, which rules out the test's own.
		public := strings.TrimSpace(output(t, "mktemp", "-d"))
		require.NoError(t, os.Chmod(public, os.ModeSticky|0o777))
		t.Cleanup(func() { assert.NoError(t, exec.Command(sudo, "-n", "rm", "-rf", public).Run()) })
		// async needs Python, which the other user cannot reach if the checkout is in a private folder.
		canRunPython := exec.CommandContext(t.Context(), sudo, "-n", "-u", other, filepath.Join(s.ansible.Bin, "python"), "-c", "").Run() == nil
		vars := writeJSON(t, s.path("vars.json"), map[string]any{
			"ansible_become_user": other, "ansible_remote_tmp": public, "ansible_system_tmpdirs": []string{public},
			"ansible_async_dir": filepath.Join(public, "async"), "from_root": os.Geteuid() == 0, "can_run_python": canRunPython,
		})

		run(t, s.ansible, "ansible-playbook", s.path("become.yml"), "-e", "@"+vars)
		assert.Equal(t, "2", guests(t, s.sim, "qemu")["became"]["cores"])
		assert.Equal(t, "from: play\n", stored(t, s.sim, "iso/became.iso"))
		assert.Equal(t, "from: nested\n", stored(t, s.sim, "iso/entry.iso"))
		assert.Equal(t, canRunPython, guests(t, s.sim, "qemu")["became"]["parent"] == "polled")
		folders, err := filepath.Glob(filepath.Join(public, "idem.pve-*"))
		require.NoError(t, err)
		assert.Equal(t, []string{filepath.Join(public, "idem.pve-"+account.Uid)}, folders)
	})
}

func TestProgramIsCopiedOncePerVersion(t *testing.T) {
	t.Parallel()
	onCores(t, oldest, func(t *testing.T, core string) {
		s := newSite(t, core, true)
		spare := t.TempDir()
		play := func() (commands, copies int) {
			text := run(t, s.ansible, "ansible-playbook", s.path("three-tasks.yml"), "-vvv",
				"-e", `{"ansible_system_tmpdirs": ["`+spare+`"]}`).Output
			return strings.Count(text, "SSH: EXEC"), strings.Count(text, "> PUT ")
		}
		programs := func(base string) []string {
			found, err := filepath.Glob(filepath.Join(base, "idem.pve-*", "*"))
			require.NoError(t, err)
			return found
		}
		remoteTmp := filepath.Join(s.ansible.Dir, "remote-tmp")

		_, copies := play()
		assert.Equal(t, 1, copies)
		require.Len(t, programs(remoteTmp), 1)
		folder := filepath.Dir(programs(remoteTmp)[0])
		assert.Equal(t, os.FileMode(0o700), mode(t, folder))

		commands, copies := play()
		assert.Equal(t, 0, copies)
		assert.Equal(t, 3, commands, "one round trip for each task")

		writeFile(t, filepath.Join(s.ansible.Collection(), "galaxy.yml"), "version: 99.0.0\n")
		_, copies = play()
		assert.Equal(t, 1, copies, "a new version")
		assert.Len(t, programs(remoteTmp), 2)

		require.NoError(t, os.Chmod(folder, 0o777))
		_, copies = play()
		assert.Equal(t, 1, copies, "a folder that others can write to is not trusted")
		assert.Len(t, programs(spare), 1)
	})
}

// The demo is worth something only if its check can fail.
func TestConvergeNoticesAPlaybookThatNeverSettles(t *testing.T) {
	t.Parallel()
	s := newSite(t, usual, false)
	assert.ErrorContains(t, realansible.Converge(t.Context(), s.ansible, s.sim, s.path("restless.yml")), "the rerun changed")
}
