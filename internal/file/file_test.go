package file

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/nodefs"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
	"idem.pve/tests/pvesim"
)

// runTask runs a task with a token and no SSH options.
func runTask(t *testing.T, sim *pvesim.Sim, env module.Env, raw map[string]any) module.Result {
	t.Helper()
	task, args, err := Module.Load(raw, option.Input{Getenv: func(name string) string {
		if strings.HasPrefix(name, "PROXMOX_SSH_") && name != "PROXMOX_SSH_PORT" {
			return ""
		}
		return sim.Env()[name]
	}})
	require.NoError(t, err)
	env.Args = args
	env.Client, err = pve.New(module.ClientConfig(args))
	require.NoError(t, err)
	result, err := task.Run(t.Context(), &env)
	require.NoError(t, err)
	return result
}

func TestOnTheNodeNoSSHIsNeeded(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	defer func(usual func(string) bool) { nodefs.RunsOn = usual }(nodefs.RunsOn)
	nodefs.RunsOn = func(name string) bool { return name == "pve1" }
	sim, root := pvesim.New(t, pvesim.Options{}), t.TempDir()
	_, err := sim.Call("POST", "/storage", map[string]string{"storage": "here", "type": "dir", "path": root, "content": "iso,snippets"})
	require.NoError(t, err)

	for name, path := range map[string]string{"a.yml": "snippets/a.yml", "a.iso": "template/iso/a.iso"} {
		path = filepath.Join(root, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
		for _, steps := range []int{1, 0} {
			result := runTask(t, sim, module.Env{}, map[string]any{"storage": "here", "name": name, "content": "new"})
			require.Len(t, result.Steps, steps, name)
			require.Equal(t, byChecksum, result.Facts["compared_by"])
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, "new", string(data))
		}
	}
}

type bar struct {
	strings.Builder
	size   int64
	closed bool
}

func (b *bar) Close() error {
	b.closed = true
	return nil
}

func TestEachTransferShowsItsProgress(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	sim := pvesim.New(t, pvesim.Options{})
	var bars []*bar
	env := module.Env{OnTransfer: func(_ string, size int64) io.WriteCloser {
		bars = append(bars, &bar{size: size})
		return bars[len(bars)-1]
	}}
	runTask(t, sim, env, map[string]any{"storage": "local", "url": sim.Env()["PVESIM_FILES_URL"] + "/cloud.qcow2.xz"})
	require.Len(t, bars, 2, "the download and the upload")
	for _, b := range bars {
		require.EqualValues(t, b.size, b.Len())
		require.True(t, b.closed)
	}
}

func TestAnUnusableCacheCostsOnlyPrecision(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "a file")
	require.NoError(t, os.WriteFile(blocked, nil, 0o600))
	t.Setenv("IDEM_PVE_CACHE_DIR", blocked)
	sim := pvesim.New(t, pvesim.Options{})
	task := map[string]any{"storage": "local", "url": sim.Env()["PVESIM_FILES_URL"] + "/cloud.qcow2.xz"}
	first := runTask(t, sim, module.Env{}, task)
	require.Len(t, first.Steps, 1)
	require.Contains(t, first.Warnings[0], "IDEM_PVE_CACHE_DIR")
	second := runTask(t, sim, module.Env{}, task)
	require.Empty(t, second.Steps)
	require.Equal(t, byName, second.Facts["compared_by"])
}

func TestASitesPlanLearnsWhichFileIsMeant(t *testing.T) {
	sim := pvesim.New(t, pvesim.Options{Nodes: 2})
	const template = "debian-13-standard_13.1-2_amd64.tar.zst"
	for volume, tc := range map[string]struct {
		task map[string]any
		node string
	}{
		"nfs:iso/a.iso":            {map[string]any{"storage": "nfs", "name": "a.iso", "content": "x"}, ""},
		"local:vztmpl/" + template: {map[string]any{"storage": "local", "appliance": "debian-13-standard"}, "pve2"},
	} {
		tc.task["node"] = "pve2"
		links := runTask(t, sim, module.Env{Check: true, Cache: &cluster.Cache{}}, tc.task).Links
		file := module.File(pve.VolumeID(volume))
		require.Equal(t, []module.Link{file.OnNode(tc.node)}, links.Manages)
		require.Equal(t, []module.Link{file, module.BaseName(filepath.Base(volume))}, links.Provides)
	}
}
