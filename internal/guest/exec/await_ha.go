package exec

import (
	"context"
	"fmt"
	"strconv"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/pkg/pve"
)

// awaitRecovery waits until HA has taken a guest out of its error state, and has stopped it if the step says so.
func (r *run) awaitRecovery(ctx context.Context, a *attempt) error {
	err := cluster.Poll(ctx, r.env.Timeout(haTime), func() (bool, error) {
		now, err := r.reader.ReadStatus(ctx, a.Guest)
		return !now.HAError(), err
	})
	switch {
	case err != nil:
		return fmt.Errorf("%s is still in HA's `error` state: %w; see `ha-manager status`", a.Guest, err)
	case a.Has(model.Stop):
		return r.awaitPower(ctx, a.Guest, cluster.Stopped)
	}
	return nil
}

// explainHAError says that HA has given up on bringing a guest to a power state, and why if its last try tells.
func (r *run) explainHAError(ctx context.Context, g cluster.Guest, want cluster.Power) error {
	verb, taskType := "start", "start"
	if want == cluster.Stopped {
		verb, taskType = "stop", "shutdown"
	}
	taskType = map[string]string{cluster.QEMU: "qm", cluster.LXC: "vz"}[g.Type] + taskType
	cause := "see its tasks on " + g.Node
	// The tasks are root's, so the login may see none.
	if tasks, _ := r.reader.Tasks(ctx, g.Node, pve.Params{"vmid": strconv.Itoa(g.VMID), "typefilter": taskType}); len(tasks) > 0 {
		if _, err := r.env.Client.Wait(ctx, tasks[0]); err != nil {
			cause = err.Error()
		}
	}
	return fmt.Errorf("state: HA could not %s %s and has put it in the `error` state (%s); mend the cause and run the task again", verb, g, cause)
}
