package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestAPendingChangeIsAWarningOnEveryRun(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]struct {
		given lines
		path  string
	}{
		`vm: {vmid: 100, memory: 8G}`:                       {lines{"vm 100 name=web", "start vm 100"}, "memory"},
		`container: {vmid: 100, nameservers: [192.0.2.53]}`: {lines{"ct 100 hostname=web", "start ct 100"}, "nameservers"},
		`disk: {guest: 100, slot: scsi0, cache: writeback}`: {lines{"vm 100 name=web scsi0=local-lvm:1", "start vm 100"}, "disks.scsi0.cache"},
		`vm: {vmid: 100, cloud_init: {user: b}}`:            {lines{cloudVM, "start vm 100"}, "cloud_init.user"},
	} {
		c, change := cluster(t, pvesim.Options{}, want.given...), task(text)
		preview := c.Preview(change)
		first, _ := c.Converge(change)
		for _, result := range []moduletest.Result{preview, first, c.Settled(change)} {
			assert.Equal(t, "["+want.path+"]", result.Text("pending"), text)
			assert.Regexp(t, `web \(100\): pending until a restart: `+want.path, result.Text("warnings"), text)
		}
		change.Args["allow"] = lines{"restart"}
		restarted, _ := c.Converge(change)
		assert.Equal(t, lines{"restart"}, restarted.Steps(), text)
		assert.NotContains(t, restarted.Text("warnings"), "pending", text)
	}
}

const cloudVM = "vm 100 name=web agent=1 net0=virtio,bridge=vmbr0 net1=virtio,bridge=vmbr0 ide2=nfs:cloudinit ciuser=a ipconfig0=ip=192.0.2.10/24"

func TestCloudInitOptionsArePendingOnARunningVM(t *testing.T) {
	running := lines{cloudVM, "start vm 100"}
	const readdress = `vm: {name: web, cloud_init: {ipconfig: {net0: {ip: 192.0.2.20/24}}}`
	restarts := func(options string) scenario {
		return scenario{given: running, task: `vm: {name: web, allow: [restart], ` + options + `}`, steps: lines{"update", "restart"}, result: pairs{"pending": "[]"}, then: starts(2)}
	}
	play(t, map[string]scenario{
		"another address": {
			given: running, task: readdress + "}", steps: lines{"update net0"}, result: pairs{"pending": "[cloud_init.ipconfig.net0.ip]"},
			warns: lines{"a later run"}, then: starts(1),
		},
		"another address, with a restart": {
			given: running, task: readdress + ", allow: [restart], wait_for_ip: true}", steps: lines{"update net0", "restart"},
			then: func(t *testing.T, _ *moduletest.Cluster, result moduletest.Result) {
				assert.Contains(t, result.Text("ip_addresses"), "192.0.2.20")
			},
		},
		"a first snippet": {
			given: running, task: `vm: {name: web, cloud_init: {vendor_data: "local:snippets/user.yaml"}}`,
			steps: lines{"update"}, result: pairs{"pending": "[cloud_init.vendor_data]"},
		},
		"a password":        restarts(`cloud_init: {password: s3cret}`),
		"a snippet":         restarts(`cloud_init: {vendor_data: "local:snippets/user.yaml"}`),
		"no upgrade":        restarts(`cloud_init: {upgrade: false}`),
		"an option is gone": restarts(`unset: [cloud_init.user]`),
		"beside cores":      restarts(`cores: 2, cloud_init: {user: b}`),
		"a drive that PVE renews at once": {
			given: with(running, "PUT qemu/100/config hotplug=network,disk,usb,cloudinit"), task: `vm: {name: web, allow: [restart], cloud_init: {user: b}}`,
			steps: lines{"update", "restart"},
		},
		"an address that a killed run has added": {
			given: with(running, "PUT qemu/100/config ipconfig1=ip=dhcp"), task: `vm: {name: web, allow: [restart], cloud_init: {ipconfig: {net1: {ip: dhcp}}}}`,
			steps: lines{"restart"},
		},
		"somebody else's change restarts nothing": {
			given: with(running, "PUT qemu/100/config nameserver=192.0.2.53"), task: `vm: {name: web, allow: [restart], cloud_init: {user: a}}`,
			result: pairs{"pending": "[cloud_init.nameservers]"},
		},
		"back to what the guest has read": {
			given: with(running, "PUT qemu/100/config ciuser=b"), task: `vm: {name: web, allow: [restart], cloud_init: {user: a}}`,
			steps: lines{"update"}, result: pairs{"pending": "[]"},
		},
		"a stopped VM": {given: running[:1], task: readdress + ", allow: [restart]}", steps: lines{"update net0"}, result: pairs{"pending": "[]"}},
		"no drive": {
			given: lines{"vm 100", "start vm 100"}, task: `vm: {vmid: 100, allow: [restart], cloud_init: {storage: none, user: b}}`,
			steps: lines{"update"}, result: pairs{"pending": "[]"},
		},
	})
}

func TestADiffShowsWhatAReviewerWouldCheck(t *testing.T) {
	play(t, map[string]scenario{
		"a new container": {
			given: lines{"POST /pools poolid=team"}, steps: lines{"create"},
			task: `container: {name: app, pool: team, ostemplate: $OS, rootfs: "local-lvm:1", password: hush-hush, ssh_keys: ["` + keyA + `"]}`,
			diff: lines{"node: pve1", "pool: team", "ostemplate: " + moduletest.OSTemplate, "unprivileged: true", "password: ********", keyA},
		},
		"a privileged container": {task: `container: {name: app, ostemplate: $OS, rootfs: "local-lvm:1", unprivileged: false}`, steps: lines{"create"}, diff: lines{"unprivileged: false"}},
		"a new VM":               {sim: pvesim.Options{Nodes: 2}, task: `vm: {name: web, node: PVE2}`, steps: lines{"create"}, diff: lines{"node: pve2"}},
		"a VM that is destroyed": {
			given: lines{"POST /pools poolid=prod", "vm 100 name=web pool=prod tags=db scsi0=local-lvm:1", "POST qemu/100/snapshot snapname=before",
				"POST qemu/100/snapshot snapname=after", "POST /cluster/ha/resources sid=vm:100 state=stopped"},
			task: `vm: {name: web, state: absent}`, steps: lines{"delete"},
			diff: lines{"- node: pve1", "- pool: prod", "- tags: [db]", "- snapshots: [before, after]", "- ha: present", "local-lvm:vm-100-disk-0"},
		},
		"a container that is destroyed": {
			given: lines{"ct 100", "POST lxc/100/snapshot snapname=before"}, task: `container: {vmid: 100, state: absent}`, steps: lines{"delete"},
			diff: lines{"- snapshots: [before]"},
		},
	})
}

func TestAPreviewOfAMissingGuestSaysThatItIsAbsent(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{})
	for text, status := range (pairs{
		`vm: {name: gone, create: false}`:                         "absent",
		`vm: {name: gone, create: false, state: started}`:         "absent",
		`container: {name: gone}`:                                 "absent",
		`disk: {guest: gone, slot: scsi1, storage: nfs, size: 1}`: "absent",
		`vm: {name: new, clone: gone, state: started}`:            "running",
	}) {
		assert.Equal(t, status, c.Preview(task(text)).Text("status"), text)
	}
}

func TestARefusalSaysWhatToWriteInstead(t *testing.T) {
	play(t, map[string]scenario{
		"state: template": {task: `vm: {name: web, state: template}`, refused: lines{"`template: true`"}},
		"state: current":  {task: `container: {name: web, state: current}`, refused: lines{"`create: false`", "guest_info"}},
		"a token has won over the password": {
			given: lines{"vm 100"}, task: `vm: {vmid: 100, args: -no-hpet, api_user: root@pam, api_password: hush-hush}`,
			refused: lines{"args: ", "api_password is not used", "PROXMOX_TOKEN_ID"},
		},
	})
}

func TestTheDiffsOfAContainersCloneAndRemovalShowAsMuchAsAVMs(t *testing.T) {
	play(t, map[string]scenario{
		"a clone": {
			given: lines{"POST /pools poolid=web", "ct 900 hostname=base", "POST lxc/900/template"}, task: `container: {name: app, clone: base, pool: web}`,
			steps: lines{"clone"}, diff: lines{"node: pve1", "pool: web", "clone.full: false (a linked clone)", "clone.storage: local-lvm"},
		},
		"a removal": {
			given: lines{"POST /pools poolid=prod", "ct 100 pool=prod", joinHA + "sid=ct:100 state=stopped"}, task: `container: {vmid: 100, state: absent}`,
			steps: lines{"delete"}, diff: lines{"- node: pve1", "- pool: prod", "- ha: present"},
		},
	})
}
