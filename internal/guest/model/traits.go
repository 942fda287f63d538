package model

// Traits are the ways in which PVE treats VMs and containers differently. Each type of guest has one value of it.
type Traits struct {
	Type    string // cluster.QEMU or cluster.LXC
	NameKey string // the config key with the guest's name
	Content string // what a storage must accept to hold the guest's volumes

	// What the API calls things.
	MoveRoute          string // moves a volume to another storage or guest
	SlotParam          string // names the slot on that route
	TargetStorageParam string // names the storage in a migration

	// Writing the config.
	WriteAppliesPending   bool   // any write to the stopped guest applies all that is pending
	WritesVolumesInTask   bool   // the config can be written by POST, as a task, which may outlast a request
	AllocatesOneByOne     bool   // a write that fails leaks the volumes that it had allocated
	DeletionKeepsPending  bool   // deleting a key leaves its pending value, which comes back at the next start
	SelfEditedKey         string // a key that PVE edits by itself, so that a pending change to it is nobody's
	SysModifyOption       string // the option that most surely needs Sys.Modify
	ProtectionBlocksEdits bool   // protection blocks any edit of a volume's slot, not only its removal

	// Volumes.
	DestroysInOneWrite  bool // a forced deletion frees a slot's volume, with no stop at unusedN
	EditsVolumesLive    bool // some options of a volume change while the guest runs
	MovesVolumesLive    bool // a volume can be mirrored to another storage while it is in use
	MovesUnused         bool // an unusedN can be moved to another storage
	HandsOverAnySlot    bool // and not only a mount point
	ConvertsDiskByDisk  bool // the guest is flagged as a template first, and a disk can be converted later
	ConversionHidesTask bool // the conversion to a template runs in a task whose ID is not returned

	// Power.
	CanPause           bool
	ClonesWhileRunning bool
	MigratesLive       bool // else it is restarted on the way
	RebootPullsPlug    bool // when the time for the shutdown is up
}
