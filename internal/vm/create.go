package vm

import (
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
)

func beforeCreate(b *plan.Builder, _ *plan.Creation) {
	if t := b.Task; len(t.Volumes) == 0 && t.WantsRunning() {
		b.Warn("there was no %s, so this starts a new one without a disk; to manage only a VM that exists, add `create: false`", t.Label())
	}
}

// waitsForCreation holds back the tags of a VM that is made in a pool, unless the login may tag any VM.
// PVE checks that privilege before the VM has joined the pool that grants it.
func waitsForCreation(b *plan.Builder, c *plan.Creation, e plan.Edit, _ []plan.Edit) bool {
	if e.Key != "tags" || len(c.ACLPaths) == 1 {
		return false
	}
	mayTagAny, err := b.Answers.HasPrivilege("/vms", "VM.Config.Options")
	return b.Require("tags", err) && !mayTagAny
}

func creationDefaults(g *model.State) map[string]string {
	return map[string]string{"boot": defaultBoot(g), "smbios1": "uuid=" + option.Unknown, "vmgenid": option.Unknown}
}
