package collection

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

func TestAnsibleLintCatchesAMisspeltOption(t *testing.T) {
	t.Parallel()
	ansible := stagedAnsible(t, usual)
	ansible.Bin = filepath.Dir(locate.Program(t, "linters/bin/ansible-lint"))
	playbook := writeFile(t, filepath.Join(ansible.Dir, "site.yml"), readFile(t, "testdata/misspelt.yml"))

	result, err := ansible.Run(t.Context(), "ansible-lint", "--offline", "--strict", "--nocolor", "--format", "pep8", playbook)
	require.Error(t, err)
	for _, typo := range []string{"coers", "hostnmae", "szie", "chekcsum"} {
		assert.Regexp(t, `args\[module\].*Unsupported parameters .*: `+typo+`\.`, result.Output)
	}
	assert.Contains(t, result.Output, "4 warning(s)", "the correct task was reported too")
}

func TestSanity(t *testing.T) {
	t.Parallel()
	// ansible-test keeps a virtualenv in the home folder, which would break with the checkout whose Python it links to.
	ansible := with(stagedAnsible(t, usual), "HOME="+t.TempDir())
	// Without a version, it would try every Python on PATH, such as pyenv's stubs for those that are not active.
	python := run(t, ansible, "python", "-c", "import sysconfig; print(sysconfig.get_python_version(), end='')").Output
	args := []string{"sanity", "--local", "--python", python}
	// The other checks install their own tools from the network first.
	for _, check := range []string{
		"action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception",
		"no-illegal-filenames", "no-smart-quotes", "replace-urlopen", "shebang", "symlinks", "use-argspec-type-path",
		"use-compat-six",
	} {
		args = append(args, "--test", check)
	}
	result, err := ansible.Test(t.Context(), args...)
	require.NoError(t, err)
	assert.Contains(t, result.Output, `Running sanity test "compile" on Python`)
}

func TestIntegration(t *testing.T) {
	t.Parallel()
	ansible, sim := stagedAnsible(t, usual), simulator(t)
	// A real cluster has guests and files of its own, here with the scenarios' names and an ID of the tests' range.
	inUse := with(ansible, sim.Environ()...)
	run(t, inUse, "ansible", "localhost", "-m", "idem.pve.vm", "-a", "name=web vmid=9000")
	run(t, inUse, "ansible-playbook", filepath.Join(ansible.Collection(), "examples", "scenarios", "1-shared-volume.yml"))
	everything := func() []any {
		all := []any{guests(t, sim, "qemu"), guests(t, sim, "lxc")}
		for _, storage := range []string{"local", "local-lvm", "nfs"} {
			all = append(all, get[any](t, sim, "storage/"+storage+"/content"))
		}
		return all
	}
	before := everything()

	config, err := realansible.IntegrationConfig(sim)
	require.NoError(t, err)
	result, err := realansible.Integration(t.Context(), ansible, config)
	require.NoError(t, err)
	targets, err := os.ReadDir(filepath.Join("..", "integration", "targets"))
	require.NoError(t, err)
	for _, target := range targets {
		if !strings.HasPrefix(target.Name(), "setup_") {
			assert.Contains(t, result.Output, "Running "+target.Name()+" integration test role")
		}
	}
	assert.Equal(t, before, everything(), "the targets left something behind, or touched what was not theirs")
}
