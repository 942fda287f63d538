package guestinfo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/fleet"
	"idem.pve/pkg/pve"
)

func (r *reader) snapshots(ctx context.Context, g *cluster.Found) ([]map[string]any, error) {
	ctx, cancel := r.Patiently(ctx)
	defer cancel()
	snapshots, err := cluster.SnapshotListOf(g.Guest, g.Digest).Read(ctx, r.Reader)
	facts := []map[string]any{}
	for _, s := range slices.Backward(snapshots) {
		facts = append(facts, map[string]any{
			"name": s.Name, "description": s.Description, "parent": s.Parent, "time": s.Time.Format(time.RFC3339), "vmstate": s.VMState,
		})
	}
	return facts, err
}

// backups returns a guest's backups on all storages of its node. A list that PVE hides from the login is an error.
func (r *reader) backups(ctx context.Context, g cluster.Guest) ([]map[string]any, error) {
	storages, err := cluster.StoragesOn(g.Node).Read(ctx, r.Reader)
	if err != nil {
		return nil, err
	}
	ids := storages.Holding("backup")
	if len(ids) == 0 {
		if audits, err := r.Reader.HasPrivilege(ctx, "/storage", "Datastore.Audit"); err != nil || !audits {
			return nil, &pve.Error{Kind: pve.Denied, Message: fmt.Sprintf(
				"details: this login sees no storage for backups on %s; grant it Datastore.AllocateSpace on one, and VM.Backup on the guests", g.Node)}
		}
	}
	var all []cluster.Backup
	for _, id := range ids {
		backups, err := r.backupsOn(ctx, g, id)
		if err != nil {
			return nil, err
		}
		all = append(all, backups...)
	}
	slices.SortStableFunc(all, func(a, b cluster.Backup) int { return a.Time.Compare(b.Time) })
	facts := []map[string]any{}
	for _, b := range slices.Backward(all) {
		facts = append(facts, map[string]any{
			"volume": string(b.Volume), "storage": b.Volume.Storage(), "time": b.Time.Format(time.RFC3339),
			"size_bytes": int64(b.Size), "notes": b.Notes, "protected": b.Protected,
		})
	}
	return facts, nil
}

// backupsOn warns of a storage that does not answer, and does not wait for it a second time.
func (r *reader) backupsOn(ctx context.Context, g cluster.Guest, storage string) ([]cluster.Backup, error) {
	at := [2]string{g.Node, storage}
	cause, broken := r.broken.Load(at)
	if !broken {
		backups, err := cluster.BackupsOf(g, storage).Read(ctx, r.Reader)
		if err == nil || fleet.IsFatal(ctx, err) || pve.KindOf(err) == pve.Denied {
			return backups, err
		}
		cause, _ = r.broken.LoadOrStore(at, fleet.Cause(err))
	}
	r.Warn(fmt.Sprintf("the backups on %s are not listed: %s", storage, cause), g)
	return nil, nil
}
