package collection

import (
	"archive/zip"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

func TestRelease(t *testing.T) {
	t.Parallel()
	locate.Program(t, "ansible/bin/ansible-galaxy")
	dist, platforms := t.TempDir(), []string{runtime.GOOS + "_" + runtime.GOARCH}
	if soak {
		platforms = []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64", "windows_amd64"}
		require.NoError(t, inCheckout("scripts/dist", dist))
	} else {
		require.NoError(t, stageCollection())
		require.NoError(t, inCheckout("scripts/pack", shared, dist))
	}
	tarball := filepath.Join(dist, "idem-pve-"+version(t)+".tar.gz")

	t.Run("fits Galaxy", func(t *testing.T) {
		if !soak {
			t.Skip("only `make soak` builds all platforms")
		}
		info, err := os.Stat(tarball)
		require.NoError(t, err)
		t.Logf("The collection has %d bytes.", info.Size())
		assert.Less(t, info.Size(), int64(20_000_000))
	})

	t.Run("has a checksum for each file", func(t *testing.T) {
		files, err := filepath.Glob(filepath.Join(dist, "idem-pve*"))
		require.NoError(t, err)
		require.Len(t, files, 1+len(platforms))
		sums := readFile(t, filepath.Join(dist, "SHA256SUMS"))
		for _, file := range files {
			assert.Contains(t, sums, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readFile(t, file))), filepath.Base(file)))
		}
	})

	for _, platform := range platforms {
		t.Run("has an archive and a program for "+platform, func(t *testing.T) {
			assert.Contains(t, output(t, "tar", "-tzf", tarball), "libexec/pve_"+platform)
			program := unpack(t, dist, "idem-pve_"+version(t)+"_"+platform)
			info, err := buildinfo.ReadFile(program)
			require.NoError(t, err)
			system, architecture, _ := strings.Cut(platform, "_")
			assert.Contains(t, info.String(), "GOOS="+system)
			assert.Contains(t, info.String(), "GOARCH="+architecture)
			if system == runtime.GOOS && architecture == runtime.GOARCH {
				assert.Contains(t, output(t, program, "--version"), version(t))
			}
		})
	}

	onCores(t, usual, func(t *testing.T, core string) {
		ansible, sim := withoutGo(t, bareAnsible(t, core)), simulator(t)
		run(t, ansible, "ansible-galaxy", "collection", "install", "--offline", tarball)
		require.NoError(t, realansible.Converge(t.Context(), ansible, sim, realansible.Scenarios(ansible.Collection(), sim)...))
		requireScenarios(t, sim)
	})
}

func TestInstallFromGit(t *testing.T) {
	t.Parallel()
	if !soak {
		t.Skip("only `make soak` builds the program a second time")
	}
	repository := commitWorkTree(t)
	goCache := "GOCACHE=" + strings.TrimSpace(output(t, "go", "env", "GOCACHE"))

	onCores(t, oldest, func(t *testing.T, core string) {
		sim := simulator(t)
		ansible := with(bareAnsible(t, core), append(sim.Environ(), goCache)...)
		run(t, ansible, "ansible-galaxy", "collection", "install", "git+file://"+repository)
		fourForks := []string{"all", "-i", "a,b,c,d", "-c", "local", "--check", "-m", "idem.pve.vm", "-a", "name=first"}

		noGo, err := withoutGo(t, ansible).Run(t.Context(), "ansible", fourForks...)
		require.Error(t, err)
		assert.Contains(t, noGo.Output, "Install Go on the controller")

		assert.Equal(t, 1, strings.Count(run(t, ansible, "ansible", fourForks...).Output, "Building idem.pve"))
		built, err := filepath.Glob(filepath.Join(ansible.Dir, "cache", "idem.pve", "builds", "*", "pve_*"))
		require.NoError(t, err)
		require.Len(t, built, 1)

		ansible = withoutGo(t, ansible) // from here on the cached program serves
		require.NoError(t, realansible.Converge(t.Context(), ansible, sim, realansible.Scenarios(ansible.Collection(), sim)...))
		requireScenarios(t, sim)

		writeFile(t, filepath.Join(ansible.Collection(), "modules", "collection", "newer.go"), "package main\n")
		stale, err := ansible.Run(t.Context(), "ansible", fourForks...)
		require.Error(t, err, "a program built from other sources was used")
		assert.Contains(t, stale.Output, "Install Go on the controller")
	})
}

func TestACompressedProgramNeedsNoGo(t *testing.T) {
	t.Parallel()
	sim := simulator(t)
	ansible := withoutGo(t, with(stagedAnsible(t, usual), sim.Environ()...))
	program := hostProgram(ansible)
	run(t, ansible, "python", "-c", "import lzma, sys; open(sys.argv[1] + '.xz', 'wb').write(lzma.compress(open(sys.argv[1], 'rb').read(), preset=0))", program)
	require.NoError(t, os.Remove(program))

	run(t, ansible, "ansible", "localhost", "-m", "idem.pve.vm", "-a", "name=web cores=2")
	assert.Equal(t, "2", guests(t, sim, "qemu")["web"]["cores"])
}

// hostProgram returns the path of the collection's program for this machine.
func hostProgram(ansible realansible.Ansible) string {
	return filepath.Join(ansible.Collection(), "libexec", "pve_"+runtime.GOOS+"_"+runtime.GOARCH)
}

func TestAnsibleRunner(t *testing.T) {
	t.Parallel()
	runner, sim := locate.Program(t, "ansible-runner"), simulator(t)
	ansible := stagedAnsible(t, usual)
	job := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(job, "project"), os.DirFS(filepath.Join(locate.Root(), "examples", "scenarios"))))
	writeJSON(t, filepath.Join(job, "env", "envvars"), sim.Env) // as AWX hands over a credential
	writeJSON(t, filepath.Join(job, "env", "extravars"), map[string]string{"image_url": sim.FileURL("cloud.qcow2")})
	args := []string{"run", job, "--playbook", "4-cloud-image.yml", "--json"}

	assert.Contains(t, run(t, ansible, runner, args...).Output, `"changed": {"localhost": 3}`)
	assert.Contains(t, guests(t, sim, "qemu")["web"]["virtio0"], "size=20G")
	assert.Contains(t, runQuietly(t, sim, ansible, runner, args...).Output, `"changed": {}`)
}

// No container engine builds the image in tests, so this checks what would break first: the tarball's name.
func TestExecutionEnvironmentInstallsThisVersion(t *testing.T) {
	var definition struct {
		Dependencies struct {
			Galaxy struct{ Collections []struct{ Name string } }
		}
		Files []struct{ Src, Dest string } `yaml:"additional_build_files"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, filepath.Join(locate.Root(), "execution-environment.yml"))), &definition))
	tarball := "idem-pve-" + version(t) + ".tar.gz"
	require.Len(t, definition.Files, 1)
	assert.Equal(t, "dist/"+tarball, definition.Files[0].Src)
	assert.Equal(t, []struct{ Name string }{{definition.Files[0].Dest + "/" + tarball}}, definition.Dependencies.Galaxy.Collections)
}

// requireScenarios checks a trait of each of the five scenarios.
func requireScenarios(t *testing.T, sim *realansible.Simulator) {
	t.Helper()
	containers, vms := guests(t, sim, "lxc"), guests(t, sim, "qemu")
	volume, _, _ := strings.Cut(containers["data"]["mp0"], ",")
	assert.Contains(t, containers["workload"]["mp0"], volume+",mp=/mnt/mysql-data")
	assert.Contains(t, containers["wiki"]["mp0"], "size=4G")
	assert.Contains(t, vms["warehouse-template"]["scsi0"], ":base-")
	assert.Equal(t, "user=local:snippets/web.yaml", vms["web"]["cicustom"])
	assert.Equal(t, readFile(t, filepath.Join(locate.Root(), "examples", "scenarios", "files", "user.yml")), stored(t, sim, "snippets/web.yaml"))
	assert.Contains(t, vms["builder"]["scsi0"], "size=25088M")
}

func version(t *testing.T) string {
	t.Helper()
	var galaxy struct{ Version string }
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, filepath.Join(locate.Root(), "galaxy.yml"))), &galaxy))
	return galaxy.Version
}

// withoutGo leaves on PATH only Ansible's own folder.
func withoutGo(t *testing.T, ansible realansible.Ansible) realansible.Ansible {
	t.Helper()
	require.NoFileExists(t, filepath.Join(ansible.Bin, "go"))
	return with(ansible, "PATH="+ansible.Bin)
}

// unpack returns the program in a standalone archive.
func unpack(t *testing.T, dist, name string) string {
	t.Helper()
	dir := t.TempDir()
	if !strings.Contains(name, "windows") {
		output(t, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"), "-C", dir)
		return filepath.Join(dir, name, "idem-pve")
	}
	archive, err := zip.OpenReader(filepath.Join(dist, name+".zip"))
	require.NoError(t, err)
	defer archive.Close()
	require.NoError(t, os.CopyFS(dir, archive))
	return filepath.Join(dir, name, "idem-pve.exe")
}

// commitWorkTree returns a new repository with what a commit of the checkout would hold.
func commitWorkTree(t *testing.T) string {
	t.Helper()
	git, repository := locate.Program(t, "git"), t.TempDir()
	output(t, git, "init", repository)
	gitDir := "--git-dir=" + filepath.Join(repository, ".git")
	output(t, git, "-C", locate.Root(), gitDir, "--work-tree=.", "add", "--all")
	output(t, git, gitDir, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--no-gpg-sign", "--no-verify", "-m", "Test")
	return repository
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	text, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", text)
	return string(text)
}

func mode(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}
