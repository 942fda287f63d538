package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestOptions(t *testing.T) {
	web := "vm 100 name=web net0=virtio=" + mac + ",bridge=vmbr0,firewall=1"
	app := "ct 100 hostname=app net0=name=eth0,bridge=vmbr0,hwaddr=" + mac
	play(t, map[string]scenario{
		"a new VM gets only the keys that were asked for": {
			task:  `vm: {vmid: 100, name: web, cores: 2, memory: 2G, agent: true, tags: [web, db], networks: {net0: {bridge: vmbr0}}}`,
			steps: lines{"create"}, writes: lines{"POST qemu agent=1 cores=2 memory=2048 name=web net0=virtio,bridge=vmbr0 tags=db;web vmid=100"},
			result: pairs{"vmid": "100", "name": "web", "node": "pve1", "status": "stopped", "networks.net0.model": "virtio"},
		},
		"a new container is unprivileged, on 8.0 too": {
			sim:   pvesim.Options{Version: "8.0"},
			task:  `container: {vmid: 100, name: app, ostemplate: $OS, rootfs: {storage: local-lvm, size: 1G}, networks: {net1: {bridge: vmbr0, ip: dhcp}}}`,
			steps: lines{"create"}, config: pairs{"unprivileged": "1"}, result: pairs{"networks.net1.name": "eth1", "rootfs.size": "1G"},
		},
		"a privileged container": {
			root: true, task: `container: {vmid: 100, ostemplate: $OS, unprivileged: false, rootfs: "local-lvm:1"}`,
			steps: lines{"create"}, config: pairs{"unprivileged": ""},
		},
		"unprivileged cannot change": {given: lines{app}, task: `container: {name: app, unprivileged: false}`, refused: lines{"unprivileged: is true"}},
		"defaults equal absent keys": {
			given: lines{web}, task: `vm: {name: web, cores: 1, memory: 512, onboot: no, agent: false, tablet: true, bios: seabios, description: "", tags: ""}`,
		},
		"other spellings": {
			given: lines{"vm 100 name=web cores=2 memory=2048 onboot=1 tags=db;web agent=enabled=1 startup=up=5,order=1"},
			task:  `vm: {name: web, Cores: "2", memory: 2GiB, onboot: "yes", tags: "Web,db", agent: "1", startup: "order=1,up=5"}`,
		},
		"tags are a set": {
			given: lines{"vm 100 name=web tags=db"}, task: `vm: {name: web, tags: [Web, db]}`,
			steps: lines{"update"}, config: pairs{"tags": "db;web"}, diff: lines{"tags: [db] -> [Web, db]"},
		},
		"the case of tags counts where the datacenter says so": {
			given: lines{"PUT /cluster/options tag-style=case-sensitive=1", "vm 100 name=web tags=web"}, task: `vm: {name: web, tags: [Web]}`,
			steps: lines{"update"}, config: pairs{"tags": "Web"},
		},
		"empty clears tags and description": {
			given: lines{"vm 100 name=web tags=a description=b"}, task: `vm: {name: web, tags: "", description: ""}`,
			steps: lines{"update"}, writes: lines{"PUT qemu/100/config delete=description,tags"},
		},
		"a VM's description is diffed by line": {
			given: lines{`vm: {vmid: 100, description: "one\r\n\r\ntwo\r\n"}`}, task: `vm: {vmid: 100, description: "one\n\nthree\n"}`,
			steps: lines{"update"}, config: pairs{"description": "one\n\nthree"}, diff: lines{"- two", "+ three"},
		},
		"a container's description settles": {
			given: lines{app}, task: `container: {name: app, description: "one: 100%\n\n# two\n\n"}`, steps: lines{"update"},
		},
		"a VM's MAC and unnamed fields stay": {
			given: lines{web}, task: `vm: {name: web, networks: {net0: {bridge: vmbr0, tag: 10}}}`, steps: lines{"update net0"},
			config: pairs{"net0": "virtio=" + mac + ",bridge=vmbr0,firewall=1,tag=10"}, diff: lines{"+ networks.net0.tag: 10"},
		},
		"a container's MAC stays": {
			given: lines{app}, task: `container: {name: app, networks: [{slot: net0, tag: 10}]}`, steps: lines{"update net0"},
			config: pairs{"net0": "name=eth0,bridge=vmbr0,hwaddr=" + mac + ",tag=10,type=veth"},
		},
		"a NIC as PVE's string": {given: lines{web}, task: `vm: {name: web, networks: {net0: "virtio=bc:24:11:00:00:01,bridge=vmbr0"}}`},
		"unset": {
			given: lines{web + " cores=2 ciuser=a"}, task: `vm: {name: web, unset: [cores, networks.net0.firewall, networks.net1.tag, cloud_init.user]}`,
			steps: lines{"update"}, config: pairs{"cores": "", "ciuser": "", "net0": "virtio=" + mac + ",bridge=vmbr0", "net1": ""},
		},
		"unset reaches no volume": {task: `vm: {name: web, unset: [disks.scsi0, scsi1, disks.scsi0.size]}`, refused: lines{"3 problems", "state: detached"}},
		"unset and set":           {task: `vm: {name: web, cores: 2, unset: [cores]}`, refused: lines{"cores is also given"}},
		"an entry is removed": {
			given: lines{web + " net1=e1000,bridge=vmbr0"}, task: `vm: {name: web, networks: {net1: {state: absent}}}`,
			steps: lines{"update net1"}, writes: lines{"PUT qemu/100/config delete=net1"},
		},
		"prune": {
			given: lines{web + " net1=e1000,bridge=vmbr0"}, task: `vm: {name: web, networks: {net0: {}}, prune: [networks]}`,
			steps: lines{"update net1"}, config: pairs{"net1": ""},
		},
		"prune needs a list to keep": {task: `vm: {name: web, disks: {}, prune: [disks, networks]}`, refused: lines{"every entry of disks", "every entry of networks"}},
		"extra takes no known name": {
			task:    `vm: {name: web, extra: {cores: 2, scsi0: x, scsi99: x, delete: scsi0, unused0: x, vmid: 1}}`,
			refused: lines{"6 problems", "give it as cores"},
		},
		"all faults come at once": {
			task:    `vm: {name: web, coers: 2, force: true, disks: {virtio0: {storage: local-lvm, size: 1G, ssd: true}, ide2: {cdrom: none, size: 1G}}}`,
			refused: lines{"4 problems", "did you mean cores", "disks.virtio0.ssd", "disks.ide2.size", "force"},
		},
		"an option that this PVE lacks": {
			sim: pvesim.Options{Version: "8.0"}, task: `vm: {name: web, machine: {type: q35, viommu: intel}}`, refused: lines{"machine.viommu: needs PVE 8.2"},
		},
		"a balloon above the memory": {given: lines{web}, task: `vm: {name: web, balloon: 1G}`, refused: lines{"balloon", "512"}},
		"a pinned machine is no drift": {
			task:  `vm: {vmid: 100, ostype: win11, machine: q35, bios: ovmf, disks: {efidisk0: {storage: local-lvm, efitype: 4m, pre_enrolled_keys: true}, tpmstate0: "local-lvm:1,version=v2.0"}}`,
			steps: lines{"create"}, volumes: lines{"local-lvm:vm-100-disk-0 4", "local-lvm:vm-100-disk-1 4"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Contains(t, c.Config(100)["machine"], "pc-q35-")
			},
		},
		"a new CD does not spoil the boot order": {
			given: lines{"vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, boot: {order: [scsi0]}, disks: {ide0: {cdrom: none}}}`,
			steps: lines{"update ide0", "update"}, config: pairs{"boot": "order=scsi0"},
		},
		"a boot order with a new CD first": {
			given: lines{"vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, boot: [ide0, scsi0], disks: {ide0: {cdrom: "local:iso/debian-12.iso"}}}`,
			steps: lines{"update ide0", "update"}, config: pairs{"boot": "order=ide0;scsi0"},
		},
		"a new VM's boot order may name a disk that a later task adds": {
			task: `vm: {vmid: 100, boot: [scsi0]}`, steps: lines{"create"}, config: pairs{"boot": "order=scsi0"}, warns: lines{"does not have yet"},
		},
		"an SMBIOS text is encoded, and with it the others": {
			given: lines{"vm 100 smbios1=product=Box"}, task: `vm: {vmid: 100, smbios1: {serial: "ds=nocloud;h=a"}}`,
			steps: lines{"update"}, config: pairs{"smbios1": "base64=1,product=Qm94,serial=ZHM9bm9jbG91ZDtoPWE="},
		},
		"a plain SMBIOS text equals its encoded form":     {given: lines{"vm 100 smbios1=base64=1,product=Qm94"}, task: `vm: {vmid: 100, smbios1: {product: Box}}`},
		"an SMBIOS text that is not the base64 it claims": {task: `vm: {vmid: 100, smbios1: {serial: a-b, base64: true}}`, refused: lines{"smbios1.base64"}},
		"an IOMMU that the machine cannot have":           {task: `vm: {name: web, machine: {type: pc, viommu: intel}}`, refused: lines{"machine.viommu", "q35"}},
		"a misspelt name is noticed":                      {task: `vm: {name: wbe, state: started}`, steps: lines{"create", "start"}, warns: lines{"create: false"}},
		"a TPM too old for Windows 11": {
			task: `vm: {name: win, ostype: win11, disks: {tpmstate0: {storage: nfs}}}`, steps: lines{"create"}, warns: lines{"version: v2.0"},
		},
		"community.proxmox's names for a VM": {
			task: `vm: {name: web, net: {net0: virtio}, sata: {sata0: "nfs:1"}, newid: 100}`, refused: lines{"`networks:", "`disks:", "clone.source"},
		},
		"and for a container":             {task: `container: {name: app, netif: {net0: x}, disk: 8, pubkey: x}`, refused: lines{"`networks:", "`rootfs:", "ssh_keys"}},
		"a boot order without its device": {given: lines{web}, task: `vm: {name: web, boot: [scsi0]}`, missing: lines{"the VM has no scsi0"}},
	})
}

func TestRootOnly(t *testing.T) {
	const why = "no API token counts as root@pam"
	play(t, map[string]scenario{
		"bind mount":     {given: lines{"ct 100"}, task: `container: {vmid: 100, mounts: {mp0: {bind: /srv, path: /m}}}`, refused: lines{"mounts.mp0.bind", why, "api_password"}},
		"raw USB":        {task: `vm: {name: web, usb: {usb0: {host: "046d:c52b"}}}`, refused: lines{"usb.usb0.host", why, "mapping"}},
		"import by path": {task: `vm: {name: web, disks: {scsi0: {storage: nfs, import_from: /root/a.qcow2}}}`, refused: lines{"import_from", why, "idem.pve.file"}},
		"keyctl":         {given: lines{"ct 100"}, task: `container: {vmid: 100, features: {keyctl: true}}`, refused: lines{"features", why, "keyctl"}},
		"nesting is open, and a false feature is not sent": {
			given: lines{"ct 100"}, task: `container: {vmid: 100, features: {nesting: true, keyctl: false}}`,
			steps: lines{"update"}, writes: lines{"PUT lxc/100/config features=nesting=1"},
		},
		"what is already right is not sent": {
			given: lines{"ct 100 mp0=/srv,mp=/m features=keyctl=1"}, task: `container: {vmid: 100, cores: 2, features: {keyctl: true}, mounts: {mp0: "/srv,mp=/m"}}`,
			steps: lines{"update"}, writes: lines{"PUT lxc/100/config cores=2"},
		},
		"root may": {
			root:  true,
			task:  `container: {vmid: 100, ostemplate: $OS, rootfs: "local-lvm:1", features: "keyctl=1", dev: {dev0: {path: /dev/dri/renderD128, gid: 104}}, mounts: {mp0: {bind: /srv, path: /m, ro: true}}}`,
			steps: lines{"create", "update mp0"}, config: pairs{"mp0": "/srv,mp=/m,ro=1"},
		},
	})
}

func TestSmallTokenIsToldWhatItLacks(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 name=web").AsToken("small", pairs{"/vms": "VM.Audit,VM.Config.Options"})
	result := c.Run(task(`vm: {name: web, onboot: true, cores: 2}`), false)
	assert.True(t, result.Failed())
	assert.Regexp(t, `^cores: needs VM.Config.CPU on /vms/100`, result.Text("msg"))
	assert.Empty(t, c.Config(100)["onboot"])
}
