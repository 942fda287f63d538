package cli_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"idem.pve/internal/backup"
	"idem.pve/internal/cli"
	"idem.pve/internal/container"
	"idem.pve/internal/disk"
	"idem.pve/internal/file"
	"idem.pve/internal/snapshot"
	"idem.pve/internal/vm"
	"idem.pve/pkg/idem"
	"idem.pve/tests/pvesim"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"idem-pve":     func() { os.Exit(cli.Main("idem-pve", vm.Module, container.Module, disk.Module, file.Module)) },
		"pve-vm":       func() { os.Exit(cli.Main("pve-vm", vm.Module)) },
		"pve-snapshot": func() { os.Exit(cli.Main("pve-snapshot", snapshot.Module)) },
		"pve-backup":   func() { os.Exit(cli.Main("pve-backup", backup.Module)) },
		"pve-file":     func() { os.Exit(cli.Main("pve-file", file.Module)) },
	})
}

type simKey struct{}

// Each script has a simulator of its own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			sim := pvesim.New(t, pvesim.Options{})
			env.Values[simKey{}] = sim
			env.Setenv("HOME", env.WorkDir)
			for name, value := range sim.Env() {
				env.Setenv(name, value)
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "sim": control},
	})
}

// exits STATUS PROGRAM ARG... runs a program that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func control(ts *testscript.TestScript, _ bool, args []string) {
	sim, _ := ts.Value(simKey{}).(*pvesim.Sim)
	out := ts.Stdout()
	switch args[0] {
	case "requests", "writes": // prints those since the last time
		for _, r := range sim.Requests() {
			if args[0] == "requests" || r.Method != http.MethodGet {
				fmt.Fprintln(out, r.Method, r.Path)
			}
		}
		sim.ResetRequests()
	case "guests": // prints every key of every guest, as NAME KEY=VALUE
		for _, guest := range sim.Guests() {
			config := sim.Config(guest.VMID)
			for _, key := range idem.Keys(config) {
				fmt.Fprintf(out, "%s %s=%s\n", guest.Name, key, config[key])
			}
		}
	case "call": // METHOD PATH KEY=VALUE...
		params := map[string]string{}
		for _, arg := range args[3:] {
			key, value, _ := strings.Cut(arg, "=")
			params[key] = value
		}
		_, err := sim.Call(args[1], args[2], params)
		ts.Check(err)
		sim.SendStatistics()
	case "fail", "hold": // the task that creates the guest with this VMID
		fault := map[string]pvesim.Fault{"fail": pvesim.FailTask, "hold": pvesim.HoldTask}[args[0]]
		sim.Intercept(func(r pvesim.Request) pvesim.Fault {
			if r.Method == http.MethodPost && r.Params.Get("vmid") == args[1] {
				return fault
			}
			return pvesim.None
		})
	case "await": // a request whose path has this text
		for start := time.Now(); !slices.ContainsFunc(sim.Requests(), func(r pvesim.Request) bool { return strings.Contains(r.Path, args[1]) }); {
			if time.Sleep(10 * time.Millisecond); time.Since(start) > time.Minute {
				ts.Fatalf("no request for %s", args[1])
			}
		}
	default:
		ts.Fatalf("unknown command %s", args[0])
	}
}
