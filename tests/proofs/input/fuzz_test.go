package input

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/spec"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/tier"
)

var seeds = []string{
	`{"name": "web", "memory": "2G", "tags": "a,b", "networks": [{"slot": "net0", "mac": "bc-24-11-00-00-01"}], "unset": ["cpu.flags"]}`,
	`{"vmid": 100, "disks": {"scsi0": "local-lvm:8,ssd=1", "ide2": "none,media=cdrom", "scsi1": {"from": {"guest": "a", "slot": "scsi0"}}}}`,
	`{"name": "a", "clone": "b", "cloud_init": {"cicustom": "user=local:snippets/a", "ipconfig": "{\"net0\": \"ip=dhcp\"}"}, "extra": {"a": 1}}`,
	`{"name": "app", "rootfs": "nfs:1", "mounts": {"mp0": "/srv,mp=/a"}, "env": {"A": "b"}, "features": ["nesting=1"], "prune": "mounts"}`,
	`{"guest": "web", "slot": "unused0", "state": "absent", "volume": "nfs:100/vm-100-disk-0.raw", "unset": "ssd"}`,
	`{"storage": "local", "url": "https://ann:pw@127.0.0.1/a.img.xz?x=1", "checksum": "md5:00", "content": {"a": [1]}, "name": "(known after apply)"}`,
}

// validate requires that arguments are accepted or refused, and never crash. It connects to nothing.
func validate(t *testing.T, m *module.Module, args map[string]any, check bool) (option.Values, error) {
	t.Helper()
	j, err := job.Load(m, with(map[string]any{"api_host": "127.0.0.1"}, args), option.Input{Check: check})
	report := j.Fail(err)
	require.NotContains(t, report.Failure, "a bug in idem.pve")
	require.Equal(t, err != nil, report.Failure != "")
	return j.Args, err
}

// What decoding gives is in PVE's spelling, so decoding it again changes nothing.
func FuzzDecode(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed), false)
	}
	read := func(text []byte) (args map[string]any) {
		reader := json.NewDecoder(bytes.NewReader(text))
		reader.UseNumber()
		_ = reader.Decode(&args) // what it could not read is no task
		return args
	}
	f.Fuzz(func(t *testing.T, text []byte, check bool) {
		for _, m := range moduletest.Modules {
			if values, err := validate(t, m, read(text), check); err == nil {
				again, err := m.AllOptions().Decode(read([]byte(asJSON(values))), option.Input{Check: check})
				require.NoError(t, err)
				require.Equal(t, values, again)
			}
		}
	})
}

// A file that is refused is named, and each entry of one that is read has a line.
func FuzzSpec(f *testing.F) {
	for i, seed := range seeds {
		f.Add("- " + moduletest.Modules[i%len(moduletest.Modules)].Name + ": " + seed)
	}
	f.Add("\ufeff---\r\n- vm: &a\r\n    name: a\r\n    description: |\r\n      text\r\n- container: {<<: *a, onboot: yes}\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, modules := range [][]*module.Module{moduletest.Modules, moduletest.Modules[:1]} {
			entries, err := spec.Read(strings.NewReader(text), "site.yml", ".", modules)
			if err != nil {
				require.True(t, strings.HasPrefix(err.Error(), "site.yml:"), err)
			}
			for _, entry := range entries {
				require.Regexp(t, `^site\.yml:[1-9]`, entry.Where(""))
				_, _ = validate(t, entry.Module, entry.Args, false)
			}
		}
	})
}

// Giving an argument twice is the same as giving it once.
func FuzzAssign(f *testing.F) {
	for i, argument := range []string{"networks.net0.tag=20", "disks.SCSI0.size=20G", "cloud_init.ipconfig.net0.ip=dhcp", "rootfs.size=2", "slot=mp0", "extra.a.b=c"} {
		f.Add(seeds[i], argument)
	}
	f.Fuzz(func(t *testing.T, text, argument string) {
		for _, m := range moduletest.Modules {
			entries, _ := spec.Read(strings.NewReader(text), "spec.yml", ".", []*module.Module{m})
			if len(entries) == 0 || entries[0].Assign(m.AllOptions(), []string{argument}) != nil {
				continue
			}
			once := asJSON(entries[0].Args)
			require.NoError(t, entries[0].Assign(m.AllOptions(), []string{argument}))
			require.Equal(t, once, asJSON(entries[0].Args))
			_, _ = validate(t, m, entries[0].Args, false)
		}
	})
}

// Without IDEM_SOAK the fuzzers run their seeds alone, as any test. They are found in the source, in every package.
func TestFuzzersForAWhile(t *testing.T) {
	dirs, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "idem.pve/...").Output()
	require.NoError(t, err)
	declaration := regexp.MustCompile(`(?m)^func (Fuzz\w*)\(`)
	var found []string
	for dir := range strings.Lines(string(dirs)) {
		dir = strings.TrimSpace(dir)
		files, err := fs.Glob(os.DirFS(dir), "*_test.go")
		require.NoError(t, err)
		for _, file := range files {
			source, err := os.ReadFile(filepath.Join(dir, file))
			require.NoError(t, err)
			for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
				found = append(found, match[1])
				t.Run(match[1], func(t *testing.T) { fuzz(t, dir, match[1]) })
			}
		}
	}
	require.Subset(t, found, []string{"FuzzDecode", "FuzzProps", "FuzzParseDigest"}, "the search must reach tests, pkg and internal")
	t.Logf("%d fuzzers", len(found))
}

func fuzz(t *testing.T, dir, name string) {
	if !tier.Soak() {
		t.Skip("set IDEM_SOAK=1")
	}
	// A count and not a time, at whose end Go now and then reports its own deadline as a failure.
	out, err := exec.CommandContext(t.Context(), "go", "test", "-run", "^$", "-fuzz", "^"+name+"$",
		"-fuzztime", "20000x", "-fuzzminimizetime", "20x", dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "fuzz: elapsed")
	t.Logf("%s", out[bytes.LastIndex(out, []byte("fuzz: elapsed")):])
}
