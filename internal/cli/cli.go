// Package cli is the command line: plan, apply, list and export.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	release "idem.pve"
	"idem.pve/internal/ansible"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/site"
)

// The exit statuses.
const (
	exitOK = iota
	exitError
	exitDrift
)

type grammar struct {
	Plan struct {
		Tasks    tasks `embed:""`
		ExitCode bool  `help:"Exit with 2 if anything would change, or if --strict finds anything."`
		Strict   bool  `help:"Also report the guests, slots and settings that the site does not name."`
	} `cmd:"" help:"Show what would change, and write nothing."`
	Apply struct {
		Tasks tasks `embed:""`
	} `cmd:"" help:"Make the changes."`
	List struct {
		Filters   filters  `embed:""`
		Arguments []string `arg:"" optional:"" name:"key=value" help:"An option of the connection."`
	} `cmd:"" help:"Print a table of guests."`
	Export struct {
		Filters   filters  `embed:""`
		Arguments []string `arg:"" optional:"" name:"name|vmid" help:"The guest, or none for all; then key=value for the connection."`
	} `cmd:"" help:"Print live guests as specs."`

	JSON    bool             `help:"Print the result as JSON."`
	Debug   bool             `help:"Log each request with its time on stderr."`
	Version kong.VersionFlag `help:"Print the version."`
}

type tasks struct {
	Files     []string `name:"file" short:"f" sep:"none" placeholder:"SPEC.yml" help:"A spec or a site, in YAML or JSON; - is stdin."`
	Parallel  int      `default:"${parallel}" placeholder:"N" help:"How many entries of a site to work on at once (${parallel})."`
	Arguments []string `arg:"" optional:"" name:"key=value" help:"An option, such as disks.scsi0.size=20G. It wins over the file."`
}

// An app is one run of a command.
type app struct {
	name    string
	modules []*module.Module
	json    bool
	log     io.Writer // for requests; may be nil
	console *console
	warned  map[string]bool
}

// Main runs the program called name, which has the given modules, and returns its exit status.
func Main(name string, all ...*module.Module) int {
	signal.Ignore(syscall.SIGPIPE) // or `apply | head` would kill the program between two steps
	args, modules := os.Args[1:], slices.DeleteFunc(slices.Clone(all), func(m *module.Module) bool { return m.AnsibleOnly })
	if len(args) > 0 && len(modules) > 1 {
		if i := slices.IndexFunc(modules, func(m *module.Module) bool { return m.Name == args[0] }); i >= 0 {
			name, modules, args = name+" "+args[0], modules[i:i+1], args[1:]
			all = modules
		}
	}
	if len(args) == 1 && isArgumentsFile(args[0]) { // decided by hand, so that no task waits for a parser to be built
		return ansible.Main(all, args[0])
	}
	a := &app{name: name, modules: modules, console: newConsole(), warned: map[string]bool{}}
	return a.console.finish(a.run(args))
}

func isArgumentsFile(arg string) bool {
	if slices.Contains([]string{"plan", "apply", "list", "export", "help"}, arg) || strings.HasPrefix(arg, "-") {
		return arg == "-"
	}
	info, err := os.Stat(arg)
	return err == nil && !info.IsDir() || strings.ContainsAny(arg, `./\`) && !strings.Contains(arg, "=")
}

func (a *app) run(args []string) int {
	var flags grammar
	parser := kong.Must(&flags, kong.Name(a.name), kong.Description(a.description()), kong.Help(a.help),
		kong.Writers(a.console.stdout(), a.console.log()), kong.Exit(func(status int) { os.Exit(a.console.finish(status)) }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: helpWidth}),
		kong.Vars{"version": "idem.pve " + release.Version(), "parallel": strconv.Itoa(site.DefaultParallel)})
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	parsed, err := parser.Parse(args)
	if err != nil {
		a.json = slices.Contains(args, "--json")
		return a.fail(a.usageError(err, args))
	}
	a.json = flags.JSON
	setting := os.Getenv(job.DebugVariable)
	if flags.Debug {
		setting = "1"
	}
	if a.log, err = job.DebugLog(setting, a.console.log()); err != nil {
		return a.fail(err)
	}
	ctx, stop := job.Interruptible()
	defer stop()
	return a.dispatch(ctx, parsed.Selected().Name, &flags)
}

func (a *app) dispatch(ctx context.Context, command string, flags *grammar) int {
	switch command {
	case "export":
		return a.export(ctx, flags.Export.Filters, flags.Export.Arguments)
	case "list":
		return a.list(ctx, flags.List.Filters, flags.List.Arguments)
	case "apply":
		return a.converge(ctx, flags.Apply.Tasks, mode{})
	}
	return a.converge(ctx, flags.Plan.Tasks, mode{check: true, strict: flags.Plan.Strict, exitCode: flags.Plan.ExitCode})
}

// usageError drops the values from what the parser quotes, since one may be a secret.
func (a *app) usageError(err error, args []string) error {
	text := err.Error()
	for _, arg := range args {
		if key, _, ok := strings.Cut(arg, "="); ok {
			text = strings.ReplaceAll(text, arg, key+"=...")
		}
	}
	return fmt.Errorf("%s; see `%s --help`", text, a.name)
}

// fail reports an error that came before any task ran.
func (a *app) fail(err error) int {
	lines := site.Messages(err)
	if a.json {
		a.console.json(map[string]any{
			"changed": false, "failed": true, "msg": strings.Join(lines, "\n"), "steps": []any{}, "warnings": []any{},
		})
		return exitError
	}
	for _, line := range lines {
		a.console.failure(line)
	}
	return exitError
}
