package vm

import (
	"context"
	"maps"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// PVE applies a cloud-init key to a running VM's config at once, but the guest reads it only when it boots.

func isCloudInitKey(key string) bool {
	_, row := cloudInitOptions.Locate(key)
	return row != nil
}

// staleInDrive is what the cloud-init drive holds for each key that has changed since it was made. PVE tells of no
// changed password or ipconfigN. It keeps that record in the config file, so the answer is good for as long as the digest.
func staleInDrive(g *cluster.Found) cluster.Fact[map[string]string] {
	fetch := func(ctx context.Context, r *cluster.Reader) (map[string]string, error) {
		var rows []struct {
			Key           string
			Value, Delete pve.Text
			Pending       *pve.Text
		}
		err := r.Client.Get(ctx, g.Path("cloudinit"), nil, &rows)
		stale := map[string]string{}
		for _, row := range rows {
			switch {
			case !isCloudInitKey(row.Key):
			case row.Delete.Bool():
				stale[row.Key] = option.Unknown
			case row.Pending != nil:
				stale[row.Key], _ = cluster.Decode(row.Key, string(row.Value))
			}
		}
		return stale, err
	}
	return cluster.Fact[map[string]string]{Key: "cloud-init drive " + g.Path() + " " + g.Digest, About: cluster.Settings, Fetch: fetch}
}

// unreadCloudInit returns the values that a running VM has booted with, for the cloud-init keys that may have changed since.
func unreadCloudInit(b *plan.Builder, atFirst *cluster.Found) map[string]string {
	named := slices.DeleteFunc(idem.Keys(b.Task.Settings), func(key string) bool { return !isCloudInitKey(key) })
	if len(named) == 0 || !hasCloudInitDrive(b.Guest()) {
		return nil
	}
	read := map[string]string{}
	for _, key := range named {
		read[key] = atFirst.Current[key]
	}
	stale, _ := staleInDrive(atFirst).Ask(b.Answers) // without it, this run's own changes are still known
	maps.Copy(read, stale)
	if b.History().Write(passwordKey) && read[passwordKey] != "" { // the old one and the new one have the same mask
		read[passwordKey] = option.Unknown
	}
	return read
}

// warnOfUnreadCloudInit is for the run that changes a running VM's cloud-init keys, since later ones may not learn of it.
func warnOfUnreadCloudInit(r plan.Review) {
	writes := slices.ContainsFunc(r.Planned(), func(op *model.Op) bool { return slices.ContainsFunc(op.WrittenKeys(), isCloudInitKey) })
	if writes && r.Guest().IsUp() && hasCloudInitDrive(r.Guest()) && !r.History().Has(model.Start) {
		r.Warn("cloud_init: the VM runs, and reads the new options when PVE next starts it; `state: restarted` does that. " +
			"PVE does not report a changed address or password as pending, so a later run cannot tell")
	}
}
