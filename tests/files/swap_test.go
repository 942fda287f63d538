package files

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/pvesim"
)

// outdated has a file that only the node can fetch anew, and returns the task that does.
func outdated(t *testing.T) (*bench, args) {
	b := parallel(t)
	b.plant(toolsISO, append(blob(1), 0)) // of the same size, and from the same second, it would pass for the new one
	b.web.onlyForNode()
	return b, args{"url": b.web.serve("tools.iso", blob(2)), "checksum": checksum(blob(2))}
}

// downloads reports whether a request has the node fetch the source under a name that starts so.
func downloads(r pvesim.Request, name string) bool {
	return r.Method == http.MethodPost && strings.HasPrefix(r.Params.Get("filename"), name) && strings.HasSuffix(r.Params.Get("url"), "tools.iso")
}

func TestParallelForksOfOneSwap(t *testing.T) {
	for name, tc := range map[string]struct{ force, apart bool }{
		"plain": {}, "forced": {force: true}, "on several controllers": {apart: true}, "forced on several controllers": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			b, task := outdated(t)
			files := len(b.Files())
			forks := slices.Repeat([]args{with(task, args{"force": tc.force})}, 5)
			for i := 1; tc.apart && i < len(forks); i++ {
				forks[i] = b.elsewhere(forks[i])
			}
			assert.Positive(t, b.together(forks...))
			b.holds(toolsISO, blob(2))
			assert.Len(t, b.Files(), files, "no spare is left")
			b.settled(task)
		})
	}
}

func TestASwapLeavesTheFileOfAForkThatOvertookIt(t *testing.T) {
	b, task := outdated(t)
	var spared, overtaken atomic.Bool
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if downloads(r, "idem-spare") {
			spared.Store(true)
		} else if spared.Load() && r.Path == "/cluster/resources" && !overtaken.Swap(true) { // the search for the old file's users
			assert.Equal(t, "delete download delete", actions(b.Send(b.file(b.elsewhere(task)), false)))
		}
		return pvesim.None
	})
	r := b.Send(b.file(task), false)
	assert.False(t, r.Failed(), r.Text("msg"))
	assert.True(t, overtaken.Load())
	assert.Equal(t, "download", actions(r))
	b.holds(toolsISO, blob(2))
	b.settled(task)
}

// bringSpareBack stores the spare again after each of its first deletions, as a fork that starts its swap late does.
func (b *bench) bringSpareBack(times int32) {
	var deleted atomic.Pointer[string]
	var planted atomic.Int32
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if _, volume, _ := strings.Cut(r.Path, "/content/"); r.Method == http.MethodDelete && strings.Contains(volume, "idem-spare") {
			deleted.Store(&volume)
		} else if strings.HasSuffix(r.Path, "/content") {
			if spare := deleted.Swap(nil); spare != nil && planted.Add(1) <= times {
				b.plant(*spare, blob(2))
			}
		}
		return pvesim.None
	})
}

func TestASwapDeletesTheSpareOfALateForkToo(t *testing.T) {
	b, task := outdated(t)
	files := len(b.Files())
	b.bringSpareBack(1)
	r := b.Send(b.file(task), false)
	assert.False(t, r.Failed(), r.Text("msg"))
	assert.Equal(t, "download delete download delete delete", actions(r))
	b.holds(toolsISO, blob(2))
	assert.Len(t, b.Files(), files, "no spare is left")
	b.settled(task)
}

func TestASpareThatAlwaysComesBackEndsTheTask(t *testing.T) {
	b, task := outdated(t)
	b.bringSpareBack(100)
	assert.Contains(t, b.Send(b.file(task), false).Text("msg"), "did not hold")
	b.holds(toolsISO, blob(2))
}

func TestASwapWaitsForAForkThatSwapsAfterIt(t *testing.T) {
	b, task := outdated(t)
	var stored atomic.Bool
	var listings atomic.Int32
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if downloads(r, "tools.iso") {
			stored.Store(true)
		} else if stored.Load() && strings.HasSuffix(r.Path, "/content") {
			switch listings.Add(1) {
			case 1:
				assert.NoError(t, os.Remove(b.path(toolsISO)))
			case 3:
				b.plant(toolsISO, blob(2))
			}
		}
		return pvesim.None
	})
	r := b.Send(b.file(task), false)
	assert.False(t, r.Failed(), r.Text("msg"))
	assert.Equal(t, "download delete download delete", actions(r))
	b.settled(task)
}
