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

// againstOneRound times our side in every round, and the rival once, in the middle: it takes minutes, and varies little.
func (t trial) againstOneRound(ours, theirs contender) (our, their series, _ error) {
	for round := range t.rounds {
		contenders := []contender{ours}
		if round == t.rounds/2 {
			contenders = append(contenders, theirs)
		}
		times, err := interleave(1, contenders...)
		if err != nil {
			return nil, nil, err
		}
		if our = append(our, times[0]...); len(times) > 1 {
			their = times[1]
		}
	}
	return our, their, nil
}

func idleAsOneTask(ctx context.Context, t trial) ([]row, error) {
	guests := t.size(idleSite)
	c, err := t.newCluster(guests, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	ours, theirs := t.ourSite(), t.theirs()
	for _, s := range []side{ours, theirs} { // fills Python's caches
		if _, _, err := t.play(ctx, c, playbook{side: s, host: localHost, guests: 1}); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	contend := func(s side) contender {
		return contender{s.name, func() (time.Duration, error) {
			took, seen, err := t.play(ctx, c, playbook{side: s, host: localHost, guests: guests})
			if err != nil {
				return 0, err
			}
			return took, seen.onlyRead(guests)
		}}
	}
	our, their, err := t.againstOneRound(contend(ours), contend(theirs))
	if err != nil {
		return nil, err
	}
	return []row{faster(fmt.Sprintf("%d VMs with nothing to do, as one `site` task", guests), our, theirs.name, their, 100)}, nil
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
