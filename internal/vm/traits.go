package vm

import (
	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
)

var traits = model.Traits{
	Type: cluster.QEMU, NameKey: "name", Content: "images",
	MoveRoute: "move_disk", SlotParam: "disk", TargetStorageParam: "targetstorage",

	WriteAppliesPending: true, WritesVolumesInTask: true, SelfEditedKey: "boot", SysModifyOption: "startup",
	DestroysInOneWrite: true, EditsVolumesLive: true, MovesVolumesLive: true, MovesUnused: true, HandsOverAnySlot: true, ConvertsDiskByDisk: true,
	CanPause: true, ClonesWhileRunning: true, MigratesLive: true,
}
