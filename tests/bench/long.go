package main

import (
	"errors"
	"sync"
	"time"
)

// againstOneRound times our side in every round, and the rival once, in the middle, since it takes minutes.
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

// inPauses times a long contender once. After every so many of its requests the cluster keeps it waiting, and the
// short contenders take a turn. So a change in the machine's pace reaches them all. The pauses do not count for the long one.
func (c *cluster) inPauses(long contender, every int, short ...contender) (longTime series, shortTimes []series, _ error) {
	var (
		mu       sync.Mutex
		requests int
		paused   time.Duration
		failure  error
	)
	shortTimes = make([]series, len(short))
	c.beforeReply = func() {
		mu.Lock()
		defer mu.Unlock()
		if requests++; requests%every != 0 || failure != nil {
			return
		}
		started := time.Now()
		var times []series
		times, failure = interleave(1, short...)
		for i := range times {
			shortTimes[i] = append(shortTimes[i], times[i]...)
		}
		paused += time.Since(started)
	}
	times, err := interleave(1, contender{long.name, func() (time.Duration, error) {
		took, err := long.run()
		mu.Lock()
		defer mu.Unlock()
		return took - paused, errors.Join(err, failure)
	}})
	if err != nil {
		return nil, nil, err
	}
	return times[0], shortTimes, nil
}
