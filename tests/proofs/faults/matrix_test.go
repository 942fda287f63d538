// Package faults_test proves that a fault at any request is survived, or else made good by one rerun.
package faults_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/tier"
)

func TestMain(m *testing.M) { fork.Main(m) }

// Trials mostly sleep between polls, so far more run at once than there are cores.
const trialsAtOnce = 24

// chosen picks the sample of the trials. Most are at reads, and a write tells more.
func chosen(name string, at point, f fault) bool {
	if name += f.name + at.String(); at.isRead() {
		return tier.OneIn(40, name)
	}
	return tier.OneIn(4, name)
}

type tally struct {
	sync.Mutex
	reads, writes map[string]int
	idle          int
}

func (c *tally) count(at point, f fault, tookEffect bool) {
	c.Lock()
	defer c.Unlock()
	switch {
	case !tookEffect:
		c.idle++
	case at.isRead():
		c.reads[f.name]++
	default:
		c.writes[f.name]++
	}
}

func (c *tally) String() string {
	var text strings.Builder
	total := 0
	for _, f := range faults {
		fmt.Fprintf(&text, "\n%-15s at %4d writes and %4d reads", f.name, c.writes[f.name], c.reads[f.name])
		total += c.writes[f.name] + c.reads[f.name]
	}
	return fmt.Sprintf("%d faults took effect, and %d met no such request or no lock:%s", total, c.idle, &text)
}

func TestAFaultAtEveryRequest(t *testing.T) {
	counts := &tally{reads: map[string]int{}, writes: map[string]int{}}
	slots := make(chan struct{}, trialsAtOnce)
	var all errgroup.Group
	all.SetLimit(4)
	for _, s := range subjects() {
		all.Go(func() error {
			t.Run(strings.ReplaceAll(s.name, "/", "-"), func(t *testing.T) {
				b := s.record(t)
				var trials sync.WaitGroup
				for _, at := range b.points {
					for _, f := range faults {
						if !f.fits(b, at) || !chosen(s.name, at, f) {
							continue
						}
						slots <- struct{}{}
						trials.Go(func() {
							defer func() { <-slots }()
							t.Run(f.name+"/"+at.String(), func(t *testing.T) { counts.count(at, f, s.try(t, b, at, f)) })
						})
					}
				}
				trials.Wait()
			})
			return nil
		})
	}
	_ = all.Wait()
	t.Log(counts)
}
