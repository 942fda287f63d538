// Command bench measures idem.pve against its speed targets and prints a Markdown table. docs/speed.md has the method.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"idem.pve/tests/locate"
)

type flags struct {
	Rows    []string        `default:"local,requests,create,waiting,ssh,plan,upload" enum:"local,requests,create,waiting,ssh,plan,upload" help:"What to measure (${default})."`
	Rounds  int             `help:"Rounds of each comparison. Default: 3, and 2 for create and ssh." placeholder:"N"`
	Latency []time.Duration `default:"0s,20ms" help:"The simulator's delays for local, create, waiting and ssh."`
	Built   string          `type:"existingdir" placeholder:"DIR" help:"The checkout whose bin/ and build/ are measured. Default: this one."`
	Python  string          `default:"/usr/bin/python3" help:"The Python that runs the rival modules. It needs proxmoxer and requests."`
}

// A benchmark yields some rows of the table.
type benchmark struct {
	name      string
	rounds    int
	latencies []time.Duration // nil means those of the flag
	run       func(ctx context.Context, t trial) ([]row, error)
}

// A trial is one benchmark at one latency.
type trial struct {
	*lab
	rounds  int
	latency time.Duration
}

var benchmarks = []benchmark{
	{"local", 3, nil, idleLocal},
	{"requests", 1, []time.Duration{200 * time.Millisecond}, requests}, // long enough to tell round trips apart
	{"create", 2, nil, create},
	{"waiting", 1, nil, waiting},
	{"ssh", 2, nil, idleOverSSH},
	{"plan", 3, []time.Duration{20 * time.Millisecond}, plan},
	{"upload", 3, []time.Duration{0}, upload},
}

func main() {
	var f flags
	command := kong.Parse(&f, kong.Name("bench"), kong.Description("Measure idem.pve against its speed targets. Run `make bench` first."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command.FatalIfErrorf(run(ctx, f))
}

// run fails if a program did not do its work. A missed target is a result, and no error.
func run(ctx context.Context, f flags) error {
	if f.Rounds < 0 {
		return fmt.Errorf("--rounds: must be positive, not %d", f.Rounds)
	}
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := newLab(ctx, dir, cmp.Or(f.Built, locate.Root()), f.Python)
	if err != nil {
		return err
	}
	started := time.Now()
	var rows []row
	for _, b := range benchmarks {
		if !slices.Contains(f.Rows, b.name) {
			continue
		}
		if b.latencies == nil {
			b.latencies = f.Latency
		}
		for _, latency := range b.latencies {
			fmt.Fprintf(os.Stderr, "%s at %s\n", b.name, millis(latency))
			more, err := b.run(ctx, trial{l, cmp.Or(f.Rounds, b.rounds), latency})
			if err != nil {
				fmt.Print(table(rows))
				return fmt.Errorf("%s at %s: %w", b.name, millis(latency), err)
			}
			for _, r := range more {
				r.latency = latency
				rows = append(rows, r)
			}
		}
	}
	fmt.Printf("%s\n%s\nThe run took %s.\n", table(rows), l.description, time.Since(started).Round(time.Second))
	return nil
}
