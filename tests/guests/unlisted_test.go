package guests

import (
	"testing"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A storage lists only the types of content that are enabled on it, and a guest starts with the others too.
func TestAGuestStartsWithWhatItsStorageDoesNotList(t *testing.T) {
	running := lines{"vm 100 ide2=local-lvm:cloudinit start=1"}
	usesUnlisted := func(name string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) {
			c.Run(task(`file: {storage: local, content_type: snippets, name: mine, content: "#cloud-config\n"}`), false)
			c.Do("PUT", "/storage/local", "content=iso,vztmpl")
			c.SetConfig(100, "cicustom", "user=local:snippets/"+name)
		}
	}
	// A volume of a VMID that no guest has counts as `images`.
	orphan := lines{
		"POST /storage storage=cts type=lvmthin vgname=two thinpool=data content=rootdir",
		"POST storage/cts/content vmid=9999 filename=vm-9999-disk-0 size=1G", "ct 100 mp0=cts:vm-9999-disk-0,mp=/m",
	}
	scenarios := map[string]scenario{
		"a VM's snippet": {
			given: running, setup: usesUnlisted("mine"),
			task: `vm: {vmid: 100, cores: 2, allow: [restart]}`, steps: lines{"update", "restart"}, then: starts(2),
		},
		"a snippet that is gone there": {
			given: running, setup: usesUnlisted("gone"),
			task: `vm: {vmid: 100, state: restarted}`, missing: lines{"local:snippets/gone is not on node pve1"},
		},
		"a container's volume that no guest owns": {given: orphan, task: `container: {vmid: 100, state: started}`, steps: lines{"start"}, then: starts(1)},
		"such a volume that is gone": {
			given: orphan, setup: func(c *moduletest.Cluster) { c.SetConfig(100, "mp0", "cts:vm-9999-disk-1,mp=/m") },
			task: `container: {vmid: 100, state: started}`, missing: lines{"cts:vm-9999-disk-1 is not on node pve1"},
		},
	}
	old := scenarios["a VM's snippet"]
	old.sim = pvesim.Options{Version: "8.0"}
	scenarios["the snippet on PVE 8.0"] = old
	play(t, scenarios)
}
