package backup

import (
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// allocate is the privilege of a storage's administrator, whom its limits on backups do not bind.
const allocate = "Datastore.Allocate"

// checkStorage reports whether the guest's node can keep backups on a storage, and refuses the task if not.
func checkStorage(b *plan.Builder, id string) bool {
	_, ok := b.RequireStorage("storage", b.Guest().Node, id, "backup")
	return ok
}

func checkCompression(b *plan.Builder, id, compress string) {
	storages, _ := cluster.StoragesOn(b.Guest().Node).Ask(b.Answers)
	if storages[id].Type == "pbs" && compress != "zstd" && compress != option.Unknown {
		b.Refuse("compress", "has no effect on %s, as Proxmox Backup Server always uses zstd; remove it", id)
	}
}

// checkRoom sees to it that the storage's limits let one more backup in. A vzdump that is told not to prune fails once
// the guest has as many as the retention keeps, unless it is given a retention of its own, which only an administrator may.
func checkRoom(b *plan.Builder, id string, earlier []cluster.Backup, protected bool, params pve.Params) {
	if protected {
		checkMayProtect(b, id, earlier)
	}
	isAdmin, err := b.Answers.HasPrivilege("/storage/"+id, allocate)
	if isAdmin {
		params["prune-backups"] = "keep-all=1"
	}
	count := len(earlier) - countProtected(earlier)
	if !b.Require("storage", err) || isAdmin || protected || count == 0 {
		return
	}
	if limit := retentionLimit(b, id); limit > 0 && count >= limit {
		b.Refuse("storage", "the retention of %s keeps %d backups and %s has %d, so PVE makes another only by pruning, which this task never lets it; "+
			"grant %s on /storage/%[1]s, say `protected: true`, or delete a backup first", id, limit, b.Guest().Guest, count, allocate)
	}
}

// retentionLimit returns the most backups of a guest that a storage's retention keeps, or 0 if it keeps all or does not tell.
func retentionLimit(b *plan.Builder, id string) int {
	path := pve.Path("nodes", b.Guest().Node, "vzdump", "defaults")
	defaults, _ := cluster.Reply[map[string]pve.Text](cluster.Settings, path, pve.Params{"storage": id}).Ask(b.Answers)
	if defaults["prune-backups"] == "" {
		return defaults["maxfiles"].Int() // before PVE 9
	}
	rules, _ := pve.ParseProps(string(defaults["prune-backups"]), "")
	if pve.Text(rules["keep-all"]).Bool() {
		return 0
	}
	limit := 0
	for _, count := range rules {
		limit += pve.Text(count).Int()
	}
	return limit
}

// defaultMaxProtected is how many of a guest's backups others than the administrator may protect, unless the storage says.
const defaultMaxProtected = 5

// checkMayProtect refuses one more protected backup than the storage allows a guest.
func checkMayProtect(b *plan.Builder, id string, all []cluster.Backup) {
	type row struct {
		Storage pve.Text
		Max     pve.Text `json:"max-protected-backups"`
	}
	rows, listErr := cluster.Reply[[]row](cluster.Settings, "/storage", nil).Ask(b.Answers)
	isAdmin, err := b.Answers.HasPrivilege("/storage/"+id, allocate)
	i := slices.IndexFunc(rows, func(r row) bool { return string(r.Storage) == id })
	if listErr != nil || err != nil || i < 0 || rows[i].Max == "" && isAdmin {
		return
	}
	limit := defaultMaxProtected
	if rows[i].Max != "" {
		limit = rows[i].Max.Int()
	}
	if limit >= 0 && countProtected(all) >= limit {
		b.Refuse("protected", "%s allows a guest %d protected backups, and %s has that many; unprotect one, or raise the storage's max-protected-backups",
			id, limit, b.Guest().Guest)
	}
}

func countProtected(backups []cluster.Backup) int {
	return len(slices.DeleteFunc(slices.Clone(backups), func(one cluster.Backup) bool { return !one.Protected }))
}
