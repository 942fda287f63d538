package container

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
)

var traits = model.Traits{
	Type: cluster.LXC, NameKey: "hostname", Content: "rootdir",
	MoveRoute: "move_volume", SlotParam: "volume", TargetStorageParam: "target-storage",

	AllocatesOneByOne: true, DeletionKeepsPending: true, ProtectionBlocksEdits: true, SysModifyOption: "unprivileged",
	ConversionHidesTask: true, RebootPullsPlug: true,
}
