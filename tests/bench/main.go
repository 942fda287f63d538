// Command bench measures idem.pve against its speed targets and prints a Markdown table. docs/speed.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"idem.pve/tests/locate"
)

type flags struct {
	Rows    []string        `default:"${rows}" enum:"${rows}" help:"What to measure (${rows})."`
	Rounds  int             `help:"Rounds of each comparison. Default: 3, more for site and fewer for the slow ones." placeholder:"N"`
	Shrink  int             `default:"1" help:"Divide the sizes of the rows from site to removals by this, to try them quickly." placeholder:"N"`
	Latency []time.Duration `default:"0s,20ms" help:"The simulator's delays for local, create, waiting and ssh."`
	Built   string          `type:"existingdir" placeholder:"DIR" help:"The checkout whose bin/ and build/ are measured. Default: this one."`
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
	rounds, shrink int
	latency        time.Duration
}

func (t trial) size(usual int) int { return max(1, usual/t.shrink) }

var benchmarks = []benchmark{
	{"local", 3, nil, idleLocal},
	{"requests", 1, []time.Duration{200 * time.Millisecond}, requests}, // long enough to tell round trips apart
	{"create", 2, nil, create},
	{"waiting", 1, nil, waiting},
	{"ssh", 2, nil, idleOverSSH},
	{"site", 50, []time.Duration{0}, idleAsOneTask}, // a round is so short that a busy moment of the machine spoils it
	{"site-create", 3, []time.Duration{0}, createAsOneTask},
	{"inventory", 3, []time.Duration{20 * time.Millisecond}, inventory},
	{"plan", 3, []time.Duration{20 * time.Millisecond}, plan},
	{"scale", 3, []time.Duration{time.Millisecond}, grow(fleetWorkloads...)}, // with no latency, requests in flight cannot be counted
	{"changes", 1, []time.Duration{time.Millisecond}, grow(changeWorkloads...)},
	{"removals", 3, []time.Duration{time.Millisecond}, grow(removalWorkloads...)},
	{"upload", 3, []time.Duration{0}, upload},
}

func main() {
	var f flags
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	command := kong.Parse(&f, kong.Name("bench"), kong.Vars{"rows": strings.Join(names, ",")},
		kong.Description("Measure idem.pve against its speed targets. Run `make bench` first."))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	command.FatalIfErrorf(run(ctx, f))
}

// run fails if a program did not do its work. A missed target is a result, and no error.
func run(ctx context.Context, f flags) error {
	if f.Rounds < 0 || f.Shrink < 1 {
		return errors.New("--rounds and --shrink must be positive")
	}
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l, err := newLab(ctx, dir, cmp.Or(f.Built, locate.Root()))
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
			more, err := b.run(ctx, trial{l, cmp.Or(f.Rounds, b.rounds), f.Shrink, latency})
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
	fmt.Printf("%s\n%s\n%s\nThe run took %s.\n", table(rows), l.description, verdicts(rows), time.Since(started).Round(time.Second))
	return nil
}
