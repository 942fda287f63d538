package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A contender does the work once, checks that it was done, and returns how long the work alone took.
type contender struct {
	name string
	run  func() (time.Duration, error)
}

// A series has one value for each round.
type series []float64

// interleave returns each contender's times in seconds. They take turns, and each round begins with the next one,
// so that a change in the machine's load or caches favours none.
func interleave(rounds int, contenders ...contender) ([]series, error) {
	times := make([]series, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			took, err := contenders[i].run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			fmt.Fprintf(os.Stderr, "  %s: %.2f s\n", contenders[i].name, took.Seconds())
			times[i] = append(times[i], took.Seconds())
		}
	}
	return times, nil
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// mean is for a comparison with one long run, which takes in the machine's slow spells as a mean does.
func (s series) mean() series {
	var sum float64
	for _, value := range s {
		sum += value
	}
	return series{sum / float64(len(s))}
}

// over divides round by round. A series of one round counts for every round of the other.
func (s series) over(other series) series {
	ratios := make(series, max(len(s), len(other)))
	for i := range ratios {
		ratios[i] = s[i%len(s)] / other[i%len(other)]
	}
	return ratios
}

// spread gives the median and the range, each in the given format.
func (s series) spread(format string) string {
	if len(s) == 1 {
		return fmt.Sprintf(format, s[0])
	}
	return fmt.Sprintf(format+" ("+format+" to "+format+")", s.median(), slices.Min(s), slices.Max(s))
}

func (s series) seconds() string { return fmt.Sprintf("%.2f s", s.median()) }

func millis(d time.Duration) string {
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}

// A row is one line of the table. Without a target it has no verdict.
type row struct {
	work                         string
	latency                      time.Duration
	ours, against, ratio, target string
	met                          bool
}

// faster compares our times with another's. A goal of 0 is none.
func faster(work string, ours series, name string, theirs series, goal float64) row {
	ratios := theirs.over(ours)
	r := row{work: work, ours: ours.seconds(), against: name + ": " + theirs.seconds(), ratio: ratios.spread("%.1fx") + " faster"}
	if goal > 0 {
		r.target, r.met = fmt.Sprintf("at least %gx", goal), ratios.median() >= goal
	}
	return r
}

// within is for a figure that may be some multiple of a baseline. A limit of 0 is none.
func within(work, unit string, ours series, name string, baseline series, limit float64) row {
	ratios := ours.over(baseline)
	r := row{
		work: work, ours: fmt.Sprintf(unit, ours.median()), against: name + ": " + fmt.Sprintf(unit, baseline.median()),
		ratio: ratios.spread("%.2fx") + " as much",
	}
	if limit > 0 {
		r.target, r.met = fmt.Sprintf("at most %gx", limit), ratios.median() <= limit
	}
	return r
}

// table gives the figures, as docs/speed.md has them.
func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Work | Latency | idem.pve | Against | Ratio |\n| --- | --- | --- | --- | --- |\n")
	for _, r := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join([]string{r.work, millis(r.latency), r.ours, r.against, r.ratio}, " | "))
	}
	return text.String()
}

// verdicts holds each row against its target.
func verdicts(rows []row) string {
	var text strings.Builder
	for _, r := range rows {
		if r.target != "" {
			fmt.Fprintf(&text, "%-6s  %s, at %s: %s\n", map[bool]string{true: "met", false: "MISSED"}[r.met], r.work, millis(r.latency), r.target)
		}
	}
	return text.String()
}
