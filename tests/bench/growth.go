package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/site"
)

// mostGrowth is how much more ten times the work may cost.
const mostGrowth = 12

// A workload is something to do at a usual size and at ten times that.
type workload struct {
	work string // with %d for the size
	size int
	// guests returns how many VMs the cluster starts with.
	guests func(size int) int
	// run does the work once and checks the outcome. If usesUp is set, each run gets a new cluster.
	run    func(ctx context.Context, l *lab, c *cluster, size int) (usage, error)
	usesUp bool
	// replans says that one guest is planned anew after each of its steps, so that only the requests can grow linearly.
	replans bool
}

// grow measures workloads at both sizes. Those that leave a cluster usable share it, since a large one takes long to make.
func grow(workloads ...workload) func(context.Context, trial) ([]row, error) {
	return func(ctx context.Context, t trial) (rows []row, _ error) {
		kept := map[int]*cluster{}
		defer func() {
			for _, c := range kept {
				c.Close()
			}
		}()
		once := func(w workload, size int) (_ usage, err error) {
			guests := w.guests(size)
			c := kept[guests]
			if c == nil || w.usesUp {
				if c, err = t.newCluster(guests, 0); err != nil {
					return usage{}, err
				}
				if w.usesUp {
					defer c.Close()
				} else {
					kept[guests] = c
				}
			}
			return w.run(ctx, t.lab, c, size)
		}
		for _, w := range workloads {
			size := t.size(w.size)
			var small, large costs
			contend := func(size int, into *costs) contender {
				return contender{fmt.Sprintf(w.work, size), func() (time.Duration, error) {
					used, err := once(w, size)
					into.add(used, t.latency)
					return used.took, err
				}}
			}
			if _, err := interleave(t.rounds, contend(size, &small), contend(10*size, &large)); err != nil {
				return nil, err
			}
			r := large.against(small, fmt.Sprintf(w.work, 10*size), fmt.Sprintf("with %d", size))
			if w.replans {
				r.target, r.met = fmt.Sprintf("at most %dx the requests", mostGrowth), large.requests.over(small.requests).median() <= mostGrowth
			}
			rows = append(rows, r)
		}
		return rows, nil
	}
}

// costs are those of one workload at one size, round by round.
type costs struct {
	seconds, cpu, megabytes, requests series
	crowd                             int
}

func (c *costs) add(u usage, latency time.Duration) {
	c.seconds, c.cpu = append(c.seconds, u.took.Seconds()), append(c.cpu, u.cpu.Seconds())
	c.megabytes, c.requests = append(c.megabytes, u.megabytes), append(c.requests, float64(len(u.seen)))
	c.crowd = max(c.crowd, u.seen.crowd(latency))
}

func (c *costs) String() string {
	return fmt.Sprintf("%s, %s of CPU, %.0f MB, %.0f requests", c.seconds.seconds(), c.cpu.seconds(), c.megabytes.median(), c.requests.median())
}

func (c *costs) against(small costs, work, name string) row {
	ratios := []float64{c.seconds.over(small.seconds).median(), c.cpu.over(small.cpu).median(), c.megabytes.over(small.megabytes).median()}
	var shown []string
	for i, what := range []string{"time", "CPU", "memory"} {
		shown = append(shown, fmt.Sprintf("%.1fx the %s", ratios[i], what))
	}
	return row{
		work: work, ours: fmt.Sprintf("%s, at most %d at once", c, c.crowd), against: name + ": " + small.String(), ratio: strings.Join(shown, ", "),
		target: fmt.Sprintf("each at most %dx, and at most %d requests at once", mostGrowth, site.DefaultParallel),
		met:    slices.Max(ratios) <= mostGrowth && c.crowd <= site.DefaultParallel,
	}
}
