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

func creationDefaults(g *model.State) map[string]string {
	return map[string]string{"boot": defaultBoot(g), "smbios1": "uuid=" + option.Unknown, "vmgenid": option.Unknown}
}
