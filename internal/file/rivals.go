package file

import (
	"context"
	"errors"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Parallel forks of one task may each swap the file, and PVE has no conditional delete to keep them apart.

var errOvertaken = errors.New("another task is replacing the file")

// noticeRival reports whether the file that a swap set out to replace is gone, so that `force` has had its way.
// A stamp may not show that, but a fork deletes the shared spare only at the end of its own swap.
func (r *run) noticeRival(l live, listed listing) bool {
	changed := l.file == nil || r.compared != nil && *l.file != *r.compared
	spareGone := r.fetched == fileName(l.spare) && listed[r.fetched] == nil
	r.oldGone = r.oldGone || r.swapping && (changed || spareGone)
	return r.oldGone
}

// recheckOld keeps a swap from deleting the new file of a fork that has overtaken it, but for one round trip.
func (r *run) recheckOld(ctx context.Context, old stored) error {
	if !r.swapping || fileName(old.volume) != r.names[0] {
		return nil
	}
	listed, err := r.list(ctx)
	if now := listed[r.names[0]]; err == nil && (now == nil || *now != old) {
		return &idem.Retry{Err: errOvertaken, Contended: true}
	}
	return err
}

// awaitRivals waits for the node's downloads of the file. What came of them is for the next listing to tell.
func (r *run) awaitRivals(ctx context.Context) {
	var tasks []struct{ UPID pve.UPID }
	if r.swapping && r.env.Client.Get(ctx, pve.Path("nodes", r.node, "tasks"), pve.Params{"source": "active"}, &tasks) == nil {
		for _, task := range tasks {
			if task.UPID.ID() == r.names[0] {
				_, _ = r.env.Client.Wait(ctx, task.UPID)
			}
		}
	}
}
