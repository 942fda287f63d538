package speed

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/pkg/pve"
)

type writerFunc func()

func (f writerFunc) Write(line []byte) (int, error) { f(); return len(line), nil }

// pollTimes waits for a task on a fake clock, and returns when each poll was sent.
func pollTimes(t *testing.T, length, latency time.Duration) (times []time.Duration) {
	var ended atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close") // the fake clock stands still while a connection is open
		status := map[bool]string{false: "running", true: "stopped"}[ended.Load()]
		fmt.Fprintf(w, `{"data": {"status": %q, "exitstatus": "OK"}}`, status)
	}))
	defer server.Close()
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		time.AfterFunc(length, func() { ended.Store(true) })
		client, err := pve.New(pve.Config{
			Host: server.URL, TokenID: "a@pve!t", TokenSecret: "secret", Insecure: true,
			Debug: writerFunc(func() { // the client logs each request once, before it acts on the reply
				times = append(times, time.Since(started))
				time.Sleep(latency)
			}),
		})
		require.NoError(t, err)
		_, err = client.Wait(t.Context(), "UPID:pve1:00001234:00005678:65000000:qmclone:100:root@pam:")
		require.NoError(t, err)
	})
	return times
}

// A task that ends just after a poll is noticed at the next, so the gaps between polls are the worst delays
// for tasks of every length.
func TestATasksEndIsNoticedSoonAndALongTaskIsPolledSeldom(t *testing.T) {
	t.Parallel()
	const length, long = 30 * time.Second, 10 * time.Second
	for _, latency := range []time.Duration{0, 20 * time.Millisecond} {
		times := pollTimes(t, length, latency)
		require.Zero(t, times[0], "a task that is over at once costs no pause")
		require.GreaterOrEqual(t, times[len(times)-1], length)
		assert.Less(t, len(times), 75, "polls in %s", length)
		for i, at := range times[:len(times)-1] {
			gap := times[i+1] - at
			require.LessOrEqual(t, gap, max(at/10, 50*time.Millisecond), "after %s, with a latency of %s", at, latency)
			if at >= long {
				require.GreaterOrEqual(t, gap, time.Second, "after %s", at)
			}
		}
	}
}
