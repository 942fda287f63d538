package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"idem.pve/internal/site"
)

const smallSite, largeSite = 100, 1000

// A survey is `idem-pve plan` of a cluster that is as its site file says, and the worst that its rounds showed.
type survey struct {
	cluster         *cluster
	guests          int
	flags           []string
	megabytes       series
	listings, crowd int
}

func (t trial) survey(ctx context.Context, s *survey) (time.Duration, error) {
	entries := make([]object, s.guests)
	for i := range entries {
		entries[i] = object{"vm": ourVM(i)}
	}
	file, err := t.writeJSON("site.yml", entries)
	if err != nil {
		return 0, err
	}
	used, err := t.idemPVE(ctx, s.cluster, append([]string{"plan", "-f", file}, s.flags...)...)
	if err != nil {
		return 0, err
	}
	if want := fmt.Sprintf("Plan: 0 to change, %d unchanged.", s.guests); !strings.Contains(used.output, want) {
		return 0, fmt.Errorf("it did not print %q:\n%s", want, used.output)
	}
	seen := s.cluster.drain()
	s.megabytes = append(s.megabytes, used.megabytes)
	s.listings, s.crowd = max(s.listings, seen.count("/cluster/resources")), max(s.crowd, seen.crowd(t.latency))
	return used.took, seen.onlyRead(s.guests)
}

func plan(ctx context.Context, t trial) ([]row, error) {
	small, large := &survey{guests: smallSite}, &survey{guests: largeSite}
	for _, s := range []*survey{small, large} {
		var err error
		if s.cluster, err = t.newCluster(s.guests, 0); err != nil {
			return nil, err
		}
		defer s.cluster.Close()
	}
	serial := &survey{cluster: large.cluster, guests: largeSite, flags: []string{"--parallel", "1"}}
	contend := func(name string, s *survey) contender {
		return contender{name, func() (time.Duration, error) { return t.survey(ctx, s) }}
	}
	few, many := fmt.Sprintf("%d VMs", smallSite), fmt.Sprintf("%d VMs", largeSite)
	times, err := interleave(t.rounds, contend(few, small), contend(many, large), contend("one by one", serial))
	if err != nil {
		return nil, err
	}
	work := "`idem-pve plan` of " + many
	return []row{
		faster(work, times[1], "`--parallel 1`", times[2], 5),
		within(work+": time", "%.2f s", times[1], few, times[0], largeSite/smallSite),
		within(work+": peak memory", "%.0f MB", large.megabytes, few, small.megabytes, largeSite/smallSite),
		{
			work: work + ": listings of the cluster", ours: strconv.Itoa(large.listings), against: fmt.Sprintf("%s: %d", few, small.listings),
			target: "1", met: large.listings == 1 && small.listings == 1,
		},
		{
			work: work + ": requests in flight", ours: strconv.Itoa(large.crowd),
			target: fmt.Sprintf("at most %d", site.DefaultParallel), met: large.crowd <= site.DefaultParallel,
		},
	}, nil
}
