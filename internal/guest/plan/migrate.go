package plan

import (
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// planMigration moves the guest to the task's node, if the task says so or the guest is a clone in transit.
func (b *Builder) planMigration() {
	if node := b.nodeToMigrateTo(); node != "" {
		b.migrate(node)
	}
	b.finishTransit()
}

// nodeToMigrateTo returns "" if the guest stays where it is.
func (b *Builder) nodeToMigrateTo() string {
	t, g := b.Task, b.Guest()
	if t.Node == "" || strings.EqualFold(t.Node, g.Node) || g.Assumed {
		return ""
	}
	resources, err := cluster.ClusterResources().Ask(b.Answers)
	switch {
	case !b.Require("node", err):
	case b.isInTransit() || t.Args.Sub("migrate").Bool("enabled"):
		return b.checkNode(resources)
	case resources.Node(t.Node) == "":
		b.Warn("node: there is no node %s; %s is on %s, and is managed there", t.Node, g.Guest, g.Node)
	}
	return ""
}

func (b *Builder) migrate(node string) {
	t, g := b.Task, b.Guest()
	// PVE would allocate it at the shutdown, write back the config from before that, and allocate it again.
	if g.IsUp() && !g.Traits.MigratesLive && slices.ContainsFunc(g.Slots(), g.IsBeingReplaced) {
		b.planAgainStopped("migrate", "migrating it with a pending new volume")
	}
	b.clearBlockers()
	b.checkBlockers(node)
	storage, storagePath := t.Args.Sub("migrate").Str("target_storage"), "migrate.target_storage"
	if storage == "" && b.isInTransit() {
		storage, storagePath = b.transitStorage(node), "clone.storage"
	}
	b.moveToSharedStorage(node, storage, storagePath)
	effects, hasLocal := b.transferVolumes(node, storage, storagePath)
	params, needs := pve.Params{"target": node}, []model.Need{{Option: "migrate", Privilege: "VM.Migrate"}}
	if hasLocal && storage != "" {
		params[g.Traits.TargetStorageParam] = storage
		needs = append(needs, model.Need{Option: storagePath, Privilege: model.ConfigureDisks}, cluster.StorageNeed(storagePath, model.AllocateSpace, storage))
		if g.HA {
			b.Refuse(storagePath, "has no effect, as HA migrates %s and takes no target storage; remove it", g.Guest)
		}
	}
	switch {
	case g.IsUp() && g.Traits.MigratesLive:
		params["online"] = "1"
		if hasLocal {
			params["with-local-disks"] = "1"
		}
	case g.IsUp():
		params["restart"] = "1"
		b.withShutdownTimeout(params)
		reason := "migrate: " + g.String() + " runs, and a container is restarted to migrate it"
		effects = append(effects, model.Effect{Kind: model.Stop, Reason: reason}, model.Effect{Kind: model.Start})
	}
	b.Add(model.Op{
		Action: model.ActionMigrate, Summary: "migrate " + t.Label() + " to " + node, Changes: []idem.Change{{Path: "node", Before: g.Node, After: node}},
		Calls: b.call(http.MethodPost, params, "migrate"), Needs: needs,
		Effects: append(effects, model.Effect{Kind: model.Migrate, Value: node}),
	})
}
