package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	newGuests = 20
	shortTask = 200 * time.Millisecond
	// A task counts as long from longAfter on, when a tenth of its length has grown to a second.
	longTask, longAfter = 13 * time.Second, 10 * time.Second
)

// fill creates guests on an empty cluster.
func (t trial) fill(ctx context.Context, s side, guests int, taskTime time.Duration) (time.Duration, trace, error) {
	c, err := t.newCluster(0, taskTime)
	if err != nil {
		return 0, nil, err
	}
	defer c.Close()
	took, seen, err := t.play(ctx, c, playbook{side: s, host: localHost, guests: guests, changes: true})
	if err != nil {
		return 0, nil, err
	}
	return took, seen, c.has(guests)
}

func create(ctx context.Context, t trial) ([]row, error) {
	lags := map[string]series{}
	contend := func(s side) contender {
		return contender{s.name, func() (time.Duration, error) {
			took, seen, err := t.fill(ctx, s, newGuests, shortTask)
			if err != nil {
				return 0, err
			}
			more, err := lateness(seen, shortTask)
			lags[s.name] = append(lags[s.name], more...)
			return took, err
		}}
	}
	ours, theirs := t.ours(), t.theirs()
	times, err := interleave(t.rounds, contend(ours), contend(theirs))
	if err != nil {
		return nil, err
	}
	return []row{
		faster(fmt.Sprintf("Create %d VMs, with PVE tasks of %s", newGuests, millis(shortTask)), times[0], theirs.name, times[1], 4),
		{
			work: "Delay in noticing the end of such a task", ours: lags[ours.name].spread("%.0f ms"),
			against: theirs.name + ": " + lags[theirs.name].spread("%.0f ms"),
			target:  "each at most 50 ms", met: slices.Max(lags[ours.name]) <= 50,
		},
	}, nil
}

// lateness returns, in milliseconds, how long after each task's end its last poll came.
func lateness(seen trace, taskTime time.Duration) (series, error) {
	var lags series
	for _, polls := range seen.polls() {
		if len(polls) == 0 || polls[len(polls)-1] < taskTime*9/10 {
			return nil, fmt.Errorf("it did not wait for a task of %s: it polled after %v", taskTime, polls)
		}
		lags = append(lags, 1000*max(0, polls[len(polls)-1]-taskTime).Seconds())
	}
	return lags, nil
}

func waiting(ctx context.Context, t trial) ([]row, error) {
	_, seen, err := t.fill(ctx, t.ours(), 1, longTask)
	if err != nil {
		return nil, err
	}
	lags, err := lateness(seen, longTask)
	if err != nil {
		return nil, err
	}
	late := slices.DeleteFunc(seen.polls()[0], func(at time.Duration) bool { return at < longAfter })
	if len(late) < 2 {
		return nil, fmt.Errorf("there were only %d polls after %s", len(late), longAfter)
	}
	pause := ((late[len(late)-1] - late[0]) / time.Duration(len(late)-1)).Round(10 * time.Millisecond)
	return []row{{
		work:   fmt.Sprintf("A PVE task of %.0f s", longTask.Seconds()),
		ours:   fmt.Sprintf("noticed after %.0f ms, polled every %.2f s", lags[0], pause.Seconds()),
		target: "within 10%, at most once a second", met: lags[0] <= 100*longTask.Seconds() && pause >= time.Second,
	}}, nil
}
