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
	"strconv"
	"strings"
	"time"

	release "idem.pve"
	"idem.pve/tests/locate"
	"idem.pve/tests/realansible"
)

// rival is the collection that people use otherwise.
const rival = "community.proxmox"

// A lab is the programs under measurement and a folder for their files.
type lab struct {
	dir, built  string
	ansible     realansible.Ansible // it has the rival, and the libraries that the rival needs
	description string              // hardware and versions, as a Markdown list
}

func newLab(ctx context.Context, dir, built string) (*lab, error) {
	l := &lab{dir: dir, built: built, ansible: realansible.Ansible{
		Bin: filepath.Join(locate.Root(), ".tools", "rival", "bin"), Collections: filepath.Join(built, "build"), Dir: dir,
		// This hides the tests' callback, which users do not have and for which Ansible copies each result once more.
		Env: []string{"ANSIBLE_CALLBACK_PLUGINS=" + filepath.Join(dir, "none")},
	}}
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
	libraries := firstLine(l.ansible.Command(ctx, "python", "-c", "import importlib.resources, json, platform, proxmoxer, requests; "+
		"manifest = json.loads(importlib.resources.files('ansible_collections."+rival+"').joinpath('MANIFEST.json').read_text()); "+
		"print(manifest['collection_info']['version'] + "+
		"f', with proxmoxer {proxmoxer.__version__}, requests {requests.__version__} and Python {platform.python_version()}')"))
	curl, _, _ := strings.Cut(firstLine(exec.CommandContext(ctx, "curl", "--version")), " (")
	kernel := firstLine(exec.CommandContext(ctx, "uname", "-srm"))
	kib, _ := strconv.ParseFloat(procValue("meminfo", `MemTotal:\s*(\d+)`), 64)
	l.description = fmt.Sprintf("- Machine: %d cores of %s, %.0f GiB, %s. Load average before the run: %s.\n"+
		"- idem.pve %s built with %s; ansible-core %s; %s.\n- Rival: %s %s.\n",
		runtime.NumCPU(), procValue("cpuinfo", `model name\s*: (.*)`), kib/(1<<20), kernel, procValue("loadavg", `(\S+)`),
		release.Version(), runtime.Version(), core, curl, rival, libraries)
	return l, errors.Join(failures...)
}

func procValue(file, pattern string) string {
	text, _ := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return "unknown"
}

func (l *lab) writeJSON(name string, value any) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	path := filepath.Join(l.dir, name)
	return path, os.WriteFile(path, text, 0o600)
}

// A usage is what one run of a program printed and cost.
type usage struct {
	output    string
	took, cpu time.Duration
	megabytes float64 // the peak of resident memory, in the largest of its processes
	seen      trace
}

func (u usage) printed(text string) error {
	if !strings.Contains(u.output, text) {
		return fmt.Errorf("it did not print %q:\n%.2000s", text, u.output)
	}
	return nil
}

func (l *lab) idemPVE(ctx context.Context, c *cluster, args ...string) (usage, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(l.built, "bin", "idem-pve"), args...)
	cmd.Env = []string{"HOME=" + l.dir}
	for name, value := range c.Env() {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return l.measure(ctx, c, cmd)
}

// measure runs a command under GNU time, because the peak of a direct child would count this process's memory too.
// The usage is valid beside the error of a command that failed.
func (l *lab) measure(ctx context.Context, c *cluster, command *exec.Cmd) (usage, error) {
	report := filepath.Join(l.dir, "peak")
	cmd := exec.CommandContext(ctx, "time", append([]string{"--quiet", "-f", "%M", "-o", report}, command.Args...)...)
	cmd.Env, cmd.Dir = command.Env, command.Dir
	c.drain()
	started := time.Now()
	output, runErr := cmd.CombinedOutput()
	u := usage{output: string(output), took: time.Since(started), seen: c.drain()}
	if runErr != nil {
		runErr = fmt.Errorf("%.200s: %w\n%.2000s", command, runErr, output)
	}
	text, err := os.ReadFile(report)
	if err != nil || cmd.ProcessState == nil {
		return u, errors.Join(runErr, err)
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	u.cpu, u.megabytes = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), kib*1024/1e6
	return u, errors.Join(runErr, err)
}
