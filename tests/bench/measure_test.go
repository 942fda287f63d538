package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

func TestTurnsRotate(t *testing.T) {
	var order string
	contend := func(name string, took time.Duration) contender {
		return contender{name, func() (time.Duration, error) { order += name; return took, nil }}
	}
	times, err := interleave(3, contend("a", time.Second), contend("b", 2*time.Second))
	require.NoError(t, err)
	assert.Equal(t, "abbaab", order)
	assert.Equal(t, []series{{1, 1, 1}, {2, 2, 2}}, times)
}

func TestShortContendersRunBetweenTheRequestsOfALongOne(t *testing.T) {
	c, err := trial{}.newCluster(0, 0)
	require.NoError(t, err)
	defer c.Close()
	var order []byte
	long := contender{"long", func() (time.Duration, error) {
		for range 5 {
			order = append(order, '.')
			c.beforeReply()
		}
		return time.Hour, nil
	}}
	short := contender{"short", func() (time.Duration, error) {
		order = append(order, 's')
		return time.Duration(len(order)) * time.Second, nil
	}}
	longTime, shortTimes, err := c.inPauses(long, 2, short)
	require.NoError(t, err)
	assert.Equal(t, "..s..s.", string(order))
	assert.Equal(t, []series{{3, 6}}, shortTimes)
	assert.Equal(t, series{4.5}, shortTimes[0].mean())
	assert.Less(t, longTime[0], time.Hour.Seconds(), "the pauses counted")

	_, _, err = c.inPauses(long, 2, contender{"broken", func() (time.Duration, error) { return 0, assert.AnError }})
	require.ErrorIs(t, err, assert.AnError)
}

func TestVerdictsFollowTheMedianOfPairedRounds(t *testing.T) {
	ours, theirs := series{1, 2, 4}, series{12, 18, 32}
	rows := []row{
		faster("a", ours, "them", theirs, 9), faster("b", ours, "them", theirs, 10), within("c", "%.0f s", theirs, "us", ours, 0),
		faster("d", ours, "once", series{8}, 0),
	}
	assert.Contains(t, table(rows), "| a | 0 ms | 2.00 s | them: 18.00 s | 9.0x (8.0x to 12.0x) faster |\n")
	assert.Contains(t, table(rows), "| c | 0 ms | 18 s | us: 2 s | 9.00x (8.00x to 12.00x) as much |\n")
	assert.Contains(t, table(rows), "| once: 8.00 s | 4.0x (2.0x to 8.0x) faster |\n")
	assert.Equal(t, "met     a, at 0 ms: at least 9x\nMISSED  b, at 0 ms: at least 10x\n", verdicts(rows))
}

func TestGrowthMissesItsTargetByAnyOfItsFigures(t *testing.T) {
	small := costs{seconds: series{1}, cpu: series{1}, megabytes: series{10}, requests: series{1}}
	linear := costs{seconds: series{10}, cpu: series{10}, megabytes: series{100}, requests: series{10}, crowd: 8}
	slow, busy, large, crowded := linear, linear, linear, linear
	slow.seconds, busy.cpu, large.megabytes, crowded.crowd = series{13}, series{13}, series{130}, 9
	assert.True(t, linear.against(small, "", "").met)
	for _, c := range []costs{slow, busy, large, crowded} {
		assert.False(t, c.against(small, "", "").met, c.String())
	}
}

func TestReadingATrace(t *testing.T) {
	const poll, latency = "/nodes/pve1/tasks/UPID:x/status", 20 * time.Millisecond
	at := func(ms int64, method, path string) arrival {
		return arrival{pvesim.Request{Method: method, Path: path}, time.UnixMilli(ms)}
	}
	seen := trace{at(0, "GET", "/a"), at(5, "GET", "/b"), at(30, "POST", "/c"), at(60, "GET", poll), at(260, "GET", poll)}
	assert.Equal(t, 4, seen.waves(latency))
	assert.Equal(t, 2, seen.crowd(latency))
	lags, err := lateness(seen, 200*time.Millisecond)
	require.NoError(t, err)
	assert.InDeltaSlice(t, series{30}, lags, 0.001)

	_, err = lateness(seen[:4], 200*time.Millisecond)
	require.ErrorContains(t, err, "did not wait")
	require.ErrorContains(t, seen.onlyRead(1), "sent POST /c")
	require.ErrorContains(t, seen[:2].onlyRead(3), "cannot have checked")
}
