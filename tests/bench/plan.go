package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"idem.pve/internal/site"
)

const planSize = 1000

// plan times `idem-pve plan` of a cluster that is as its site file says, against the same one entry at a time.
func plan(ctx context.Context, t trial) ([]row, error) {
	guests := t.size(planSize)
	c, err := t.newCluster(guests, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	file, err := t.writeJSON("site.yml", entries(guests, ourVM))
	if err != nil {
		return nil, err
	}
	listings, crowd := 0, 0
	contend := func(name string, flags ...string) contender {
		return contender{name, func() (time.Duration, error) {
			used, err := t.idemPVE(ctx, c, append([]string{"plan", "-f", file}, flags...)...)
			listings, crowd = max(listings, used.seen.count("/cluster/resources")), max(crowd, used.seen.crowd(t.latency))
			return used.took, errors.Join(err, used.printed(fmt.Sprintf("Plan: 0 to change, %d unchanged.", guests)), used.seen.onlyRead(guests))
		}}
	}
	times, err := interleave(t.rounds, contend("idem.pve"), contend("one by one", "--parallel", "1"))
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("`idem-pve plan` of %d VMs", guests)
	return []row{
		faster(work, times[0], "`--parallel 1`", times[1], 5),
		{work: work + ": listings of the cluster", ours: strconv.Itoa(listings), target: "1", met: listings == 1},
		{
			work: work + ": requests in flight", ours: strconv.Itoa(crowd),
			target: fmt.Sprintf("at most %d", site.DefaultParallel), met: crowd <= site.DefaultParallel,
		},
	}, nil
}
