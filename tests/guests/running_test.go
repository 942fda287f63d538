package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestRunningGuests(t *testing.T) {
	web := lines{"vm 100 name=web cores=2 scsi0=local-lvm:1 sata0=local-lvm:1 net0=virtio=" + mac + ",bridge=vmbr0", "start vm 100"}
	app := lines{"ct 100 hostname=app mp0=local-lvm:1,mp=/m", "start ct 100"}
	play(t, map[string]scenario{
		"what is hot needs no restart": {
			given: web, task: `vm: {name: web, tags: [a], networks: {net0: {tag: 5}}, disks: {scsi1: "nfs:1"}, allow: [restart]}`,
			steps: lines{"update"}, result: pairs{"pending": "[]"}, then: starts(1),
		},
		"the rest is pending": {
			given: web, task: `vm: {name: web, cores: 4, disks: {scsi0: {discard: true, backup: false}}}`,
			steps: lines{"update"}, result: pairs{"pending": "[cores disks.scsi0.backup disks.scsi0.discard]"}, config: pairs{"cores": "2"}, then: starts(1),
		},
		"changing back cancels it": {
			given: with(web, "PUT qemu/100/config cores=4"), task: `vm: {name: web, cores: 2, allow: [restart]}`,
			steps: lines{"update"}, writes: lines{"PUT qemu/100/config revert=cores"}, result: pairs{"pending": "[]"}, then: starts(1),
		},
		"a restart applies it": {
			given: web, task: `vm: {name: web, cores: 4, allow: [restart]}`,
			steps: lines{"update", "restart"}, config: pairs{"cores": "4"}, result: pairs{"pending": "[]", "status": "running"}, then: starts(2),
		},
		"a restart applies what an earlier run left": {
			given: with(web, "PUT qemu/100/config cores=4"), task: `vm: {name: web, cores: 4, allow: [restart, force_stop]}`, steps: lines{"restart"}, then: starts(2),
		},
		"no restart for somebody else's change": {
			given: with(web, "PUT qemu/100/config cores=4"), task: `vm: {name: web, allow: [restart]}`, result: pairs{"pending": "[cores]"}, then: starts(1),
		},
		"a container's mount waits": {given: app, task: `container: {name: app, cores: 2, mounts: {mp0: {path: /n}}}`, steps: lines{"update"}, result: pairs{"pending": "[mounts.mp0.path]"}},
		"a container restarts": {
			given: app, task: `container: {name: app, nameservers: [192.0.2.1], mounts: {mp0: {state: detached}}, allow: [restart]}`,
			steps: lines{"detach mp0", "update", "restart"}, config: pairs{"unused0": disk1}, then: starts(2),
		},
		"a new device is plugged into a container from 9.0 on": {
			root: true, given: app, task: `container: {name: app, dev: {dev0: {path: /dev/fuse}}}`, steps: lines{"update dev0"}, result: pairs{"pending": "[]"},
		},
		"and not before": {
			root: true, sim: pvesim.Options{Version: "8.4"}, given: app, task: `container: {name: app, dev: {dev0: {path: /dev/fuse}}}`,
			steps: lines{"update dev0"}, result: pairs{"pending": "[dev.dev0]"},
		},
		"USB is plugged into Linux": {
			given: lines{"vm 100 ostype=l26", "start vm 100"}, task: `vm: {vmid: 100, usb: {usb0: spice}}`, steps: lines{"update usb0"}, result: pairs{"pending": "[]"},
		},
		"but not into an unknown system": {given: web, task: `vm: {vmid: 100, usb: {usb0: spice}}`, steps: lines{"update usb0"}, result: pairs{"pending": "[usb.usb0]"}},
		"nor into an old machine": {
			given: lines{"vm 100 ostype=l26 machine=pc-q35-6.2", "start vm 100"}, task: `vm: {vmid: 100, usb: {usb0: spice}}`,
			steps: lines{"update usb0"}, result: pairs{"pending": "[usb.usb0]"},
		},
		"trimming waits for an agent": {
			given: lines{"vm 100 agent=0", "start vm 100"}, task: `vm: {vmid: 100, agent: {fstrim_cloned_disks: true}}`,
			steps: lines{"update"}, result: pairs{"pending": "[agent.fstrim_cloned_disks]"},
		},
		"memory is plugged in": {
			given: lines{"vm 100 memory=1024 numa=1 hotplug=memory", "start vm 100"}, task: `vm: {vmid: 100, memory: 18G}`,
			steps: lines{"update"}, config: pairs{"memory": "18432"}, then: starts(1),
		},
		"in whole modules": {
			given: lines{"vm 100 memory=1024 numa=1 hotplug=memory", "start vm 100"}, task: `vm: {vmid: 100, memory: 3000}`, refused: lines{"memory", "3072"},
		},
		"a boot disk is not unplugged": {
			given: web, task: `disk: {guest: web, slot: scsi0, state: detached, allow: [restart]}`, steps: lines{"detach scsi0", "restart"}, config: pairs{"unused0": disk1},
		},
		"a pending edit does not bring a removed mount back": {
			given: with(app, "PUT lxc/100/config mp0="+disk1+",mp=/n"), task: `container: {name: app, mounts: {mp0: {state: detached}}, allow: [restart]}`,
			steps: lines{"update mp0", "detach mp0", "restart"}, config: pairs{"mp0": "", "unused0": disk1},
		},
		"nor a removed option": {
			given: lines{"ct 100 nameserver=192.0.2.1", "start ct 100", "PUT lxc/100/config nameserver=192.0.2.2"},
			task:  `container: {vmid: 100, unset: [nameservers], allow: [restart]}`, steps: lines{"update", "update", "restart"}, config: pairs{"nameserver": ""},
		},
		"a borrowed mount is forgotten after the restart": {
			given: lines{"ct 200 mp0=local-lvm:1,mp=/a", "ct 100 mp0=local-lvm:vm-200-disk-1,mp=/s", "start ct 100"},
			task:  `container: {vmid: 100, mounts: {mp0: {state: absent}}, allow: [restart]}`,
			steps: lines{"detach mp0", "restart", "detach mp0"}, config: pairs{"mp0": "", "unused0": ""},
		},
		"a removed guest has nothing pending": {
			given: with(web, "PUT qemu/100/config cores=4"), task: `vm: {name: web, state: absent}`, steps: lines{"stop", "delete"}, result: pairs{"pending": "[]"},
		},
		"PVE edits the boot order in effect": {
			given: lines{"vm 100 hotplug=network virtio0=nfs:1 ide0=none,media=cdrom net0=virtio,bridge=vmbr0", "start vm 100"},
			task:  `vm: {vmid: 100, boot: [net0], disks: {ide0: {state: absent}, virtio0: {state: detached}}}`, steps: lines{"detach ide0", "detach virtio0", "update"},
		},
		"stopping comes first": {given: web, task: `vm: {name: web, cores: 4, state: stopped}`, steps: lines{"stop", "update"}, config: pairs{"cores": "4"}},
		"a container's stop applies what is pending": {
			given: with(app, "PUT lxc/100/config nameserver=192.0.2.1"), task: `container: {name: app, nameservers: 192.0.2.1, state: stopped}`,
			steps: lines{"stop"}, config: pairs{"nameserver": "192.0.2.1"},
		},
		"a template is not made of a running guest": {given: web, task: `vm: {name: web, template: true}`, refused: lines{"allow: [restart]"}},
		"a paused VM is resumed":                    {given: with(web, "POST qemu/100/status/suspend"), task: `vm: {name: web, state: started}`, steps: lines{"start"}, then: starts(1)},
		"a paused VM can be stopped":                {given: with(web, "POST qemu/100/status/suspend"), task: `vm: {vmid: 100, state: stopped}`, steps: lines{"stop"}},
		"and stopped by name, before the index knows": {
			given: with(web, "POST qemu/100/status/suspend"), task: `vm: {name: web, state: stopped}`, steps: lines{"stop"},
			writes: lines{"POST qemu/100/status/resume", "POST qemu/100/status/shutdown"},
		},
		"or restarted": {given: with(web, "POST qemu/100/status/suspend"), task: `vm: {name: web, cores: 3, allow: [restart]}`, steps: lines{"update", "restart"}, then: starts(2)},
		"or destroyed": {given: with(web, "POST qemu/100/status/suspend"), task: `vm: {name: web, state: absent}`, steps: lines{"stop", "delete"}},
		"a pending disk cannot grow": {
			given: web, task: `disk: {guest: web, slot: sata1, storage: nfs, size: 4G, import_from: ` + image + `}`, refused: lines{"allow: [restart]"},
		},
		"a disk with a pending option grows": {
			given: web, task: `disk: {guest: web, slot: scsi0, size: 4G, ssd: true}`, steps: lines{"grow scsi0", "update scsi0"}, result: pairs{"size": "4G"},
		},
		"a disk that was never plugged in is destroyed at once": {
			given: with(web, "POST qemu/100/config sata1=nfs:1"), task: `disk: {guest: web, slot: sata1, state: absent}`,
			steps: lines{"detach sata1", "delete sata1"}, volumes: lines{disk0 + " 1024", disk1 + " 1024"},
		},
		"somebody's pending default holds a hot option back": {
			given: with(web, "PUT qemu/100/config sata0="+disk0+",cache=none"), task: `disk: {guest: web, slot: sata0, backup: false}`,
			steps: lines{"update sata0"}, result: pairs{"pending": "[disks.sata0.backup]"},
		},
		"a pending deletion of a snapshot's volume outlasts a stop": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"), setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "good") },
			task: `vm: {name: web, state: stopped, allow: [pending_deletes]}`, steps: lines{"stop"}, result: pairs{"pending": "[disks.sata0]"},
		},
		"and is not restarted for": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"), setup: func(c *moduletest.Cluster) { c.AddSnapshot(100, "good") },
			task: `disk: {guest: web, slot: sata0, state: absent, allow: [restart]}`, refused: lines{"snapshot good"},
		},
		"an entry for another volume does not adopt a pending deletion": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"),
			task:  `disk: {guest: web, slot: sata0, cdrom: none, state: absent, allow: [restart]}`, warns: lines{"left alone"},
		},
		"nor let a stop carry it out": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"),
			task:  `vm: {name: web, state: stopped, disks: {sata0: {cdrom: none, state: absent}}}`, refused: lines{"allow: [pending_deletes]"},
		},
		"a pending deletion of a borrowed volume is not carried out unasked": {
			given: with(web, "vm 200 scsi0="+disk0, "PUT qemu/100/config delete=sata0 force=1"),
			task:  `disk: {guest: web, slot: sata0, state: absent, allow: [restart]}`, refused: lines{"allow: [break_mounts]"},
		},
		"our own deletion may wait": {
			given: web, task: `disk: {guest: web, slot: sata0, state: absent}`, steps: lines{"delete sata0"}, result: pairs{"pending": "[disks.sata0]"},
		},
		"somebody's pending deletion blocks a stop": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"), task: `vm: {name: web, state: stopped}`, refused: lines{"disks.sata0", "allow: [pending_deletes]"},
		},
		"and a restart": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"), task: `vm: {name: web, cores: 4, allow: [restart]}`, refused: lines{"allow: [pending_deletes]"},
		},
		"listing the slot rescues it": {
			given: with(web, "PUT qemu/100/config delete=sata0 force=1"), task: `vm: {name: web, state: stopped, disks: {sata0: "local-lvm:1"}}`,
			steps: lines{"update sata0", "stop"}, volumes: lines{disk0 + " 1024", disk1 + " 1024"},
		},
		"other pending changes get a warning": {
			given: with(web, "PUT qemu/100/config cores=4"), task: `vm: {name: web, state: stopped}`, steps: lines{"stop"}, warns: lines{"cores has a pending change"},
		},
		"force_stop pulls the plug": {
			given: web, setup: func(c *moduletest.Cluster) { c.IgnoreShutdown(100, true) },
			task:  `vm: {name: web, state: stopped, shutdown_timeout: 5, allow: [force_stop]}`,
			steps: lines{"stop"}, writes: lines{"POST qemu/100/status/shutdown forceStop=1 timeout=5"},
		},
	})
}

func TestShutdownIsBoundedAndGentle(t *testing.T) {
	t.Parallel()
	for module, given := range map[string]lines{"vm": {"vm 100", "start vm 100"}, "container": {"ct 100", "start ct 100"}} {
		c := cluster(t, pvesim.Options{}, given...)
		c.IgnoreShutdown(100, true)
		for _, state := range []string{"stopped", "restarted", "absent"} {
			result := c.Run(task(module+`: {vmid: 100, shutdown_timeout: 1, state: `+state+`}`), false)
			assert.Contains(t, result.Text("msg"), "allow: [force_stop]", "%s %s", module, state)
			starts(1)(t, c, result)
		}
	}
}

func TestRestartedRestartsOnce(t *testing.T) {
	t.Parallel()
	for module, given := range map[string]string{"vm": "vm 100", "container": "ct 100"} {
		c := cluster(t, pvesim.Options{}, given)
		for boots, want := range []string{"start", "restart"} {
			result := c.Run(task(module+`: {vmid: 100, state: restarted}`), false)
			assert.Equal(t, lines{want}, result.Steps(), result.Text("msg"))
			starts(boots+1)(t, c, result)
		}
	}
}

func TestRefusedUnplugIsPending(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 scsi0=nfs:1 scsi1=nfs:1 net0=virtio,bridge=vmbr0 net1=virtio,bridge=vmbr0", "start vm 100")
	c.RefuseUnplug(100, true)
	detach := task(`vm: {vmid: 100, disks: {scsi1: {state: detached}}, networks: {net1: {state: absent}}}`)
	result := c.Run(detach, false)
	assert.Equal(t, "[networks.net1 disks.scsi1]", result.Text("pending"), result.Text("msg"))
	assert.Contains(t, result.Text("warnings"), "refused a change")
	c.Settled(detach)
}

func TestTaskWarningIsPassedOn(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 bios=ovmf")
	result, _ := c.Converge(task(`vm: {vmid: 100, state: started}`))
	assert.Contains(t, result.Text("warnings"), "efidisk")
}

func TestFailureRestoresProtectionAndPower(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "ct 100 protection=1 mp0=local-lvm:1,mp=/m", "start ct 100")
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/nodes/pve1/lxc/100/move_volume" {
			return pvesim.FailTask
		}
		return pvesim.None
	})
	result := c.Run(task(`container: {vmid: 100, protection: true, allow: [restart], mounts: {mp0: {storage: nfs, backup: true}}}`), false)
	assert.True(t, result.Failed())
	assert.True(t, result.Changed())
	assert.Equal(t, "1", c.Config(100)["protection"])
	starts(2)(t, c, result)
}

func TestWaitForIP(t *testing.T) {
	vm := lines{"vm 100 agent=1 net0=virtio=" + mac + ",bridge=vmbr0 net1=virtio=BC:24:11:00:00:02,bridge=vmbr0 ipconfig0=ip6=auto", "start vm 100"}
	shows := func(addresses ...[]string) func(*moduletest.Cluster) {
		return func(c *moduletest.Cluster) {
			c.SetInterfaces(100, []pvesim.Interface{
				{Name: "lo", MAC: "00:00:00:00:00:00", Addresses: lines{"127.0.0.1/8"}},
				{Name: "docker0", MAC: "02:42:00:00:00:01", Addresses: lines{"172.17.0.1/16"}},
				{Name: "eth1", MAC: "bc:24:11:00:00:02", Addresses: addresses[1]},
				{Name: "eth0", MAC: "bc:24:11:00:00:01", Addresses: addresses[0]},
			})
		}
	}
	const wait = `vm: {vmid: 100, wait_for_ip: true}`
	play(t, map[string]scenario{
		"its own, IPv4 first, in slot order": {
			given: vm, setup: shows(lines{"fe80::1/64", "2001:db8::1/64", "192.0.2.1/24"}, lines{"169.254.0.1/16", "198.51.100.1/24"}),
			task: wait, result: pairs{"ip_addresses": "[192.0.2.1 198.51.100.1 2001:db8::1]"},
		},
		"IPv6 only": {given: vm, setup: shows(lines{"2001:db8::1/64"}, nil), task: wait, result: pairs{"ip_addresses": "[2001:db8::1]"}},
		"a container": {
			task:  `container: {vmid: 100, ostemplate: $OS, rootfs: "nfs:1", state: started, wait_for_ip: true, networks: {net0: {bridge: vmbr0, ip: 192.0.2.7/24}}}`,
			steps: lines{"create", "start"}, result: pairs{"ip_addresses": "[192.0.2.7]"},
		},
		"no agent": {task: `vm: {name: web, state: started, wait_for_ip: true, networks: {net0: {bridge: vmbr0}}}`, refused: lines{"agent: true"}},
	})
	t.Run("a timeout says what it saw", func(t *testing.T) {
		c := cluster(t, pvesim.Options{}, vm...)
		shows(lines{"fe80::1/64"}, nil)(c)
		c.Refused(task(`vm: {vmid: 100, wait_for_ip: true, wait_for_ip_timeout: 1}`), false, "docker0 [172.17.0.1]", "eth0 [fe80::1]")
	})
}
