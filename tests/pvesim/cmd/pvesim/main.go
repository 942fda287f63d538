// Command pvesim serves a simulated Proxmox VE cluster until it is interrupted.
package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"idem.pve/tests/pvesim"
)

type flags struct {
	Listen     string        `default:"127.0.0.1:0" help:"Address of the HTTPS API."`
	Env        string        `help:"Write KEY=value lines to this file once ready. Default: standard output." placeholder:"FILE"`
	Log        string        `help:"Append METHOD /path to this file for each request."                       placeholder:"FILE"`
	Data       string        `help:"Keep the storages' files here. Default: a temporary directory."           placeholder:"DIR"`
	PVEVersion string        `default:"9.2" help:"Release to simulate, 8.0 to 9.2." name:"pve-version"`
	Nodes      int           `default:"1"   help:"Number of nodes."`
	Storage    string        `default:"lvmthin" help:"What local-lvm really is: ${storages}." placeholder:"TYPE"`
	Latency    time.Duration `default:"0s"  help:"Delay of each request."`
	TaskTime   time.Duration `default:"0s"  help:"Duration of each task."`
	TimeScale  float64       `default:"1"   help:"Factor for PVE's own waits, such as lock timeouts and the statistics cycle."`
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.Name("pvesim"), kong.Description("Serve a simulated Proxmox VE cluster."),
		kong.Vars{"storages": strings.Join(pvesim.StorageTypes(), ", ")})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command.FatalIfErrorf(serve(ctx, f))
}

func serve(ctx context.Context, f flags) error {
	options := pvesim.Options{
		Listen: f.Listen, Version: f.PVEVersion, DataDir: f.Data, Nodes: f.Nodes, Storage: f.Storage,
		Latency: f.Latency, TaskTime: f.TaskTime, TimeScale: f.TimeScale,
	}
	if f.Log != "" {
		log, err := os.OpenFile(f.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer func() { _ = log.Close() }()
		options.Log = log
	}
	sim, err := pvesim.Start(options)
	if err != nil {
		return err
	}
	defer sim.Close()
	env := sim.Env()
	if err := announce(f.Env, env); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "pvesim: serving PVE %s on https://%s\n", f.PVEVersion, net.JoinHostPort(env["PROXMOX_HOST"], env["PROXMOX_PORT"]))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Minute):
			sim.ResetRequests() // Nobody reads them here, so they would only pile up.
		}
	}
}

// announce writes the variables under another name first, so that whoever waits for the file finds all of it.
func announce(file string, env map[string]string) error {
	var lines []byte
	for _, key := range slices.Sorted(maps.Keys(env)) {
		lines = fmt.Appendf(lines, "%s=%s\n", key, env[key])
	}
	if file == "" {
		_, err := os.Stdout.Write(lines)
		return err
	}
	if err := os.WriteFile(file+".tmp", lines, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".tmp", file)
}
