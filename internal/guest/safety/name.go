package safety

import (
	"cmp"
	"fmt"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/task"
)

// guardName needs `rename` for a rollback that gives the guest another name, by which later tasks would not find it.
func guardName(g *Gate, op *model.Op) {
	for _, e := range (model.Ops{op}).Effects(model.Rollback) {
		if name := e.Config[g.guest.Traits.NameKey]; name != g.guest.Current[g.guest.Traits.NameKey] {
			needAllow(op, task.AllowRename, fmt.Sprintf("%s: the rollback would rename %s to %s", e.Option, g.guest.Guest, cmp.Or(name, "nothing")))
		}
	}
}
