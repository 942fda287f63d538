package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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

// awaitArrival waits until HA has migrated a guest, and has it running again if it was.
func (r *run) awaitArrival(ctx context.Context, g cluster.Guest, node string) error {
	idleSince := time.Now()
	err := cluster.Poll(ctx, r.env.Timeout(cluster.Forever), func() (bool, error) {
		resources, err := cluster.ReadResources(ctx, r.env.Client)
		if err != nil {
			return false, err
		}
		now, _ := resources.Guest(g.VMID)
		switch {
		case now.HAError:
			return false, errors.New("HA has put it in the `error` state")
		case now.Lock != "":
			idleSince = time.Now()
			return false, nil
		case now.Node == node:
			return true, nil
		case time.Since(idleSince) > haTime:
			return false, cluster.ErrTimeout
		}
		return false, r.migrationFailure(ctx, g)
	})
	if err != nil {
		return fmt.Errorf("HA has not moved %s to %s: %w; see `ha-manager status` and the migration's task log", g, node, err)
	}
	if g.Node = node; g.IsUp() {
		return r.awaitPower(ctx, g, cluster.Running)
	}
	return nil
}

// migrationFailure returns the error of the migration that HA ran for the latest request, if that has failed.
// HA leaves no other sign of it. The task is root's, so the login may not see it.
func (r *run) migrationFailure(ctx context.Context, g cluster.Guest) error {
	tasks, _ := r.reader.Tasks(ctx, g.Node, pve.Params{"vmid": strconv.Itoa(g.VMID)})
	request := slices.IndexFunc(tasks, func(task pve.UPID) bool { return task.Type() == "hamigrate" })
	for _, task := range tasks[:max(request, 0)] {
		if strings.HasSuffix(task.Type(), "migrate") {
			_, err := r.env.Client.Wait(ctx, task)
			return err
		}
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
