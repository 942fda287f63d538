package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	release "idem.pve"
	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

// A lab is the programs under measurement and a folder for their files.
type lab struct {
	dir, built, python string
	ansible            realansible.Ansible
	rival              rival
	description        string // hardware and versions, as a Markdown list
}

// A rival is an installed collection with the Python modules.
type rival struct{ name, version, root string }

func newLab(ctx context.Context, dir, built, python string) (*lab, error) {
	l := &lab{dir: dir, built: built, python: python, ansible: realansible.Ansible{
		Bin: filepath.Join(locate.Root(), ".tools", "ansible", "bin"), Collections: filepath.Join(built, "build"), Dir: dir,
	}}
	var err error
	if l.rival, err = findRival(); err != nil {
		return nil, err
	}
	var failures []error
	firstLine := func(cmd *exec.Cmd) string {
		output, err := cmd.CombinedOutput()
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w; `make bench` installs what is needed\n%s", cmd, err, output))
		}
		line, _, _ := strings.Cut(string(output), "\n")
		return line
	}
	core := firstLine(l.ansible.Command(ctx, "python", "-c", "from ansible.release import __version__ as v; print(v)"))
	libraries := firstLine(exec.CommandContext(ctx, python, "-c", "import platform, proxmoxer, requests; "+
		"print(f'proxmoxer {proxmoxer.__version__}, requests {requests.__version__} and Python {platform.python_version()}')"))
	curl, _, _ := strings.Cut(firstLine(exec.CommandContext(ctx, "curl", "--version")), " (")
	kernel := firstLine(exec.CommandContext(ctx, "uname", "-srm"))
	kib, _ := strconv.ParseFloat(procValue("meminfo", `MemTotal:\s*(\d+)`), 64)
	l.description = fmt.Sprintf("- Machine: %d cores of %s, %.0f GiB, %s. Load average before the run: %s.\n"+
		"- idem.pve %s built with %s; ansible-core %s; %s.\n- Rival: `proxmox_kvm` of %s %s, with %s.\n",
		runtime.NumCPU(), procValue("cpuinfo", `model name\s*: (.*)`), kib/(1<<20), kernel, procValue("loadavg", `(\S+)`),
		release.Version(), runtime.Version(), core, curl, l.rival.name, l.rival.version, libraries)
	return l, errors.Join(failures...)
}

func procValue(file, pattern string) string {
	text, _ := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}

// findRival looks where Ansible would, and where Debian's package `ansible` puts its collections.
func findRival() (rival, error) {
	roots := slices.Concat(filepath.SplitList(os.Getenv("ANSIBLE_COLLECTIONS_PATH")),
		[]string{os.ExpandEnv("$HOME/.ansible/collections"), "/usr/share/ansible/collections", "/usr/lib/python3/dist-packages"})
	for _, name := range []string{"proxmox", "general"} {
		for _, root := range roots {
			folder := filepath.Join(root, "ansible_collections", "community", name)
			if _, err := os.Stat(filepath.Join(folder, "plugins", "modules", "proxmox_kvm.py")); err != nil {
				continue
			}
			var manifest struct {
				Info struct{ Version string } `json:"collection_info"`
			}
			text, err := os.ReadFile(filepath.Join(folder, "MANIFEST.json"))
			if err == nil {
				err = json.Unmarshal(text, &manifest)
			}
			root, absErr := filepath.Abs(root)
			return rival{"community." + name, manifest.Info.Version, root}, errors.Join(err, absErr)
		}
	}
	return rival{}, fmt.Errorf("there is no community.proxmox or community.general with proxmox_kvm in %s; "+
		"install one, or Debian's package ansible", strings.Join(roots, ", "))
}

func (l *lab) writeJSON(name string, value any) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	path := filepath.Join(l.dir, name)
	return path, os.WriteFile(path, text, 0o600)
}

// A usage is what one run of bin/idem-pve printed and cost.
type usage struct {
	output    string
	took      time.Duration
	megabytes float64 // the peak of resident memory
}

// idemPVE runs the program under GNU time, because the peak of a direct child would count this process's memory too.
func (l *lab) idemPVE(ctx context.Context, c *cluster, args ...string) (usage, error) {
	report := filepath.Join(l.dir, "peak")
	cmd := exec.CommandContext(ctx, "time", append([]string{"-f", "%M", "-o", report, filepath.Join(l.built, "bin", "idem-pve")}, args...)...)
	cmd.Env = []string{"HOME=" + l.dir}
	for name, value := range c.Env() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	started := time.Now()
	output, err := cmd.CombinedOutput()
	u := usage{output: string(output), took: time.Since(started)}
	if err != nil {
		return u, fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	text, err := os.ReadFile(report)
	if err != nil {
		return u, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	u.megabytes = kib * 1024 / 1e6
	return u, err
}
