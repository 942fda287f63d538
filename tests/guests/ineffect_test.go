package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// byHand edits the config file of guest 100, which takes more than the API does.
func byHand(key, value string) func(*moduletest.Cluster) {
	return func(c *moduletest.Cluster) { c.SetConfig(100, key, value) }
}

func TestAValueInEffectIsNeverRefused(t *testing.T) {
	euler := lines{"ct 100 ostemplate=local:vztmpl/" + eulerImage}
	detached := lines{"vm 100 scsi1=local-lvm:1", "PUT qemu/100/config delete=scsi1"}
	detachedMount := lines{"ct 100 mp0=local-lvm:1,mp=/m", "PUT lxc/100/config delete=mp0"}
	play(t, map[string]scenario{
		"an ostype that PVE has detected": {
			setup: withEuler(euler), task: `container: {vmid: 100, ostype: openeuler, cores: 2}`, steps: lines{"update"}, writes: lines{"PUT lxc/100/config cores=2"},
		},
		"that ostype in a removal": {setup: withEuler(euler), task: `container: {vmid: 100, ostype: openeuler, state: absent}`, steps: lines{"delete"}},
		"that ostype in a clone": {
			setup: withEuler(lines{"ct 900 ostemplate=local:vztmpl/" + eulerImage}), task: `container: {vmid: 100, clone: 900, ostype: openeuler}`, steps: lines{"clone"},
		},
		"that ostype for another guest":  {given: lines{"ct 100"}, task: `container: {vmid: 100, ostype: openeuler}`, refused: lines{"ostype: must be one of"}},
		"that ostype for a new guest":    {task: `container: {vmid: 100, ostemplate: $OS, rootfs: "local-lvm:1", ostype: openeuler}`, refused: lines{"ostype: must be one of"}},
		"a value of a newer PVE":         {given: lines{"vm 100"}, setup: byHand("ostype", "win12"), task: `vm: {vmid: 100, ostype: win12}`},
		"a field of a newer PVE":         {given: lines{"vm 100"}, setup: byHand("vga", "ramfb,memory=16"), task: `vm: {vmid: 100, vga: ramfb}`},
		"an item that fits no pattern":   {given: lines{"ct 100"}, setup: byHand("searchdomain", "a_b.example"), task: `container: {vmid: 100, searchdomain: [a_b.example]}`},
		"a wrong value beside one of it": {given: lines{"vm 100"}, setup: byHand("ostype", "win12"), task: `vm: {vmid: 100, ostype: win12, bios: efi}`, refused: lines{"bios: must be one of"}},
		"a volume's option": {
			given: lines{"vm 100 scsi0=local-lvm:1"}, setup: byHand("scsi0", "local-lvm:vm-100-disk-0,aio=newer,size=1G"), task: `disk: {guest: 100, slot: scsi0, aio: newer}`,
		},
		"a balloon above the memory": {given: lines{"vm 100 memory=1024"}, setup: byHand("balloon", "2048"), task: `vm: {vmid: 100, memory: 1G, balloon: 2G}`},
		"an IOMMU without q35":       {given: lines{"vm 100"}, setup: byHand("machine", "pc,viommu=intel"), task: `vm: {vmid: 100, machine: {type: pc, viommu: intel}}`},
		"a mount point with no path": {
			given: lines{"ct 100 mp0=local-lvm:1,mp=/m"}, setup: byHand("mp0", "local-lvm:vm-100-disk-1,size=1G"), task: `disk: {guest: 100, slot: mp0, size: 1}`,
		},

		"a pasted unused disk":   {given: detached, task: `vm: {vmid: 100, disks: {unused0: "local-lvm:vm-100-disk-0"}}`},
		"a pasted unused mount":  {given: detachedMount, task: `container: {vmid: 100, mounts: {unused0: "local-lvm:vm-100-disk-1"}}`},
		"the same as a disk":     {given: detached, task: `disk: {guest: 100, slot: unused0, volume: "local-lvm:vm-100-disk-0"}`},
		"another unused disk":    {given: detached, task: `vm: {vmid: 100, disks: {unused0: "local-lvm:vm-100-disk-7"}}`, refused: lines{"disks.unused0", "only be `absent`"}},
		"an empty unused slot":   {given: lines{"vm 100"}, task: `vm: {vmid: 100, disks: {unused0: "local-lvm:vm-100-disk-0"}}`, refused: lines{"only be `absent`"}},
		"no volume for the slot": {given: detached, task: `disk: {guest: 100, slot: unused0}`, refused: lines{"only be `absent`"}},
	})
}

const eulerImage = "openeuler-25.03-default_20250507_amd64.tar.xz"

func withEuler(given lines) func(*moduletest.Cluster) {
	return func(c *moduletest.Cluster) {
		c.Do("POST", "/nodes/pve1/aplinfo", "storage=local", "template="+eulerImage)
		c.Idle()
		prepare(c, given[0])
	}
}

func TestAMisspeltValueIsToldIfTheGuestCannotBeRead(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100")
	c.Refused(task(`vm: {vmid: 100, bios: efi, api_token_secret: 00000000-0000-0000-0000-000000000000}`), false, "401", "bios: must be one of")
}

func TestAValueThatComesWithABackupIsNotRefused(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{})
	withEuler(lines{"ct 900 ostemplate=local:vztmpl/" + eulerImage})(c)
	c.Converge(task(`container: {vmid: 100, ostype: openeuler, restore: {archive: "` + c.AddBackup(900, "local", 0, "") + `", storage: local-lvm}}`))
	assert.Equal(t, "openeuler", c.Config(100)["ostype"])
}
