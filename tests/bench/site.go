package main

import (
	"context"
	"fmt"
	"time"
)

const (
	idleSite = 200
	newSite  = 50
)

// idleAsOneTask also times a playbook with one `debug` task, since no module can take less than that.
func idleAsOneTask(ctx context.Context, t trial) ([]row, error) {
	guests := t.size(idleSite)
	c, err := t.newCluster(guests, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	theirCluster, err := t.newCluster(guests, 0)
	if err != nil {
		return nil, err
	}
	defer theirCluster.Close()
	ours, theirs, floor := t.ourSite(), t.theirs(), t.floor()
	if _, _, err := t.play(ctx, c, playbook{side: ours, host: localHost, guests: 1}); err != nil { // fills Python's caches
		return nil, fmt.Errorf("%s: %w", ours.name, err)
	}
	_, theirTask, err := t.play(ctx, c, playbook{side: theirs, host: localHost, guests: 1})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", theirs.name, err)
	}
	checking := func(c *cluster, s side) contender {
		return contender{s.name, func() (time.Duration, error) {
			took, seen, err := t.play(ctx, c, playbook{side: s, host: localHost, guests: guests})
			if err != nil {
				return 0, err
			}
			return took, seen.onlyRead(guests)
		}}
	}
	oneDebug := contender{floor.name, func() (time.Duration, error) {
		took, _, err := t.play(ctx, c, playbook{side: floor, host: localHost, guests: 1})
		return took, err
	}}
	every := max(1, len(theirTask)*guests/t.rounds)
	their, times, err := theirCluster.inPauses(checking(theirCluster, theirs), every, checking(c, ours), oneDebug)
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("%d VMs with nothing to do, as one `site` task", guests)
	our := times[0].mean()
	return []row{faster(work, our, theirs.name, their, 100), within(work, "%.2f s", our, "one `debug` task", times[1].mean(), 0)}, nil
}

func createAsOneTask(ctx context.Context, t trial) ([]row, error) {
	guests, theirs := t.size(newSite), t.theirs()
	contend := func(s side) contender {
		return contender{s.name, func() (time.Duration, error) {
			took, _, err := t.fill(ctx, s, guests, shortTask)
			return took, err
		}}
	}
	our, their, err := t.againstOneRound(contend(t.ourSite()), contend(theirs))
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("Create %d VMs as one `site` task, with PVE tasks of %s", guests, millis(shortTask))
	return []row{faster(work, our, theirs.name, their, 30)}, nil
}
