// Package collection tests the collection from the outside, with the real Ansible.
package collection

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
	"idem.pve/tests/tier"
)

// The releases of ansible-core that the tests run, by their folders in .tools.
const (
	oldest = "ansible-oldest" // 2.15
	usual  = "ansible"        // 2.20
	newest = "ansible-newest" // whatever `make soak` could get
)

// soak is set by `make soak`, which runs each test on every core. Without it the tests run a sample.
var soak = tier.Soak()

// shared holds what is built once for all tests.
var shared string

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("", "idem-pve-collection"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	m.Run()
}

var (
	buildSimulator = sync.OnceValue(func() error {
		return inCheckout("go", "build", "-o", filepath.Join(shared, "pvesim"), "./tests/pvesim/cmd/pvesim")
	})
	stageCollection = sync.OnceValue(func() error { return inCheckout("scripts/stage", shared) })
)

func inCheckout(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = locate.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// onCores runs a test on the sample, or in a soak on every core.
func onCores(t *testing.T, sample string, test func(t *testing.T, core string)) {
	t.Helper()
	cores := []string{sample}
	if soak {
		cores = []string{oldest, usual, newest}
	}
	for _, core := range cores {
		t.Run(core, func(t *testing.T) {
			t.Parallel()
			test(t, core)
		})
	}
}

// bareAnsible returns an ansible-core with no collection.
func bareAnsible(t *testing.T, core string) realansible.Ansible {
	t.Helper()
	dir := t.TempDir()
	return realansible.Ansible{
		Bin:         filepath.Dir(locate.Program(t, core+"/bin/ansible-playbook")),
		Collections: filepath.Join(dir, "collections"),
		Dir:         dir,
	}
}

// stagedAnsible returns an ansible-core with a copy of the collection of its own.
func stagedAnsible(t *testing.T, core string) realansible.Ansible {
	t.Helper()
	ansible := bareAnsible(t, core)
	require.NoError(t, stageCollection())
	require.NoError(t, os.CopyFS(ansible.Collection(), os.DirFS(realansible.Ansible{Collections: shared}.Collection())))
	return ansible
}

func simulator(t *testing.T) *realansible.Simulator {
	t.Helper()
	require.NoError(t, buildSimulator())
	sim, err := realansible.StartSimulator(t.Context(), filepath.Join(shared, "pvesim"), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(sim.Stop)
	return sim
}

func run(t *testing.T, ansible realansible.Ansible, program string, args ...string) realansible.Run {
	t.Helper()
	result, err := ansible.Run(t.Context(), program, args...)
	require.NoError(t, err)
	return result
}

// runQuietly is run, and also requires that nothing was written to the simulator.
func runQuietly(t *testing.T, sim *realansible.Simulator, ansible realansible.Ansible, program string, args ...string) (result realansible.Run) {
	t.Helper()
	writes, err := sim.Writes(func() (err error) {
		result, err = ansible.Run(t.Context(), program, args...)
		return err
	})
	require.NoError(t, err)
	require.Empty(t, writes)
	return result
}

func with(ansible realansible.Ansible, env ...string) realansible.Ansible {
	ansible.Env = slices.Concat(ansible.Env, env)
	return ansible
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func writeJSON(t *testing.T, path string, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return writeFile(t, path, string(text))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// get reads the simulator's API directly, so that the modules do not vouch for themselves.
func get[T any](t *testing.T, sim *realansible.Simulator, path string) T {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(readFile(t, sim.Env["PROXMOX_CA_PATH"]))))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	url := fmt.Sprintf("https://%s:%s/api2/json/nodes/pve1/%s", sim.Env["PROXMOX_HOST"], sim.Env["PROXMOX_PORT"], path)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization",
		fmt.Sprintf("PVEAPIToken=%s!%s=%s", sim.Env["PROXMOX_USER"], sim.Env["PROXMOX_TOKEN_ID"], sim.Env["PROXMOX_TOKEN_SECRET"]))
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode, path)
	var reply struct{ Data T }
	require.NoError(t, json.NewDecoder(response.Body).Decode(&reply))
	return reply.Data
}

// guests returns the config of each guest of a kind (qemu or lxc) by its name, with every value as text.
func guests(t *testing.T, sim *realansible.Simulator, kind string) map[string]map[string]string {
	t.Helper()
	configs := map[string]map[string]string{}
	for _, guest := range get[[]map[string]any](t, sim, kind) {
		config := map[string]string{}
		for key, value := range get[map[string]any](t, sim, fmt.Sprintf("%s/%v/config", kind, guest["vmid"])) {
			config[key] = fmt.Sprint(value)
		}
		configs[fmt.Sprint(guest["name"])] = config
	}
	return configs
}

func stored(t *testing.T, sim *realansible.Simulator, suffix string) string {
	t.Helper()
	text, err := sim.StoredFile(suffix)
	require.NoError(t, err)
	return string(text)
}
