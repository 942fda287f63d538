package jobs

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

// An expectation is what one stage of a job must do, on every release that it runs on.
type expectation struct {
	writes   lines // see routes
	guests   lines
	configs  map[string]pairs // by name; see like
	volumes  int
	destroys bool  // else the data of every volume must survive
	diff     lines // in the preview
	then     func(t *testing.T, c *moduletest.Cluster, before snapshot, apply outcome)
}

const (
	createVM, editVM, growVM, startVM = "POST qemu", "PUT qemu/N/config", "PUT qemu/N/resize", "POST qemu/N/status/start"
	createCT, editCT, startCT         = "POST lxc", "PUT lxc/N/config", "POST lxc/N/status/start"
	cloneVM, download, upload         = "POST qemu/N/clone", "POST storage/local/download-url", "POST storage/local/upload"

	builtTemplate = "cloud-template on pve1, running: false, boots: 0"
	ownTemplate   = "own on pve1, running: false, boots: 0"
)

var (
	templateWrites = lines{download, createVM, growVM, "POST qemu/N/template"}
	memberWrites   = lines{cloneVM, editVM, growVM, startVM}
	fleetConfigs   = map[string]pairs{"web-1": member("192.0.2.11"), "web-2": member("192.0.2.12")}
	appConfig      = map[string]pairs{"app": {
		"cicustom": "vendor=local:snippets/app-vendor.yaml", "ciuser": "admin", "cipassword": "$6$replaceme$*", "ipconfig0": "ip=dhcp",
	}}
	dataMount = pairs{"mp0": "local-lvm:vm-*,mp=/var/lib/data,backup=1,size=8G", "net0": "*hwaddr=BC:24:11:00:07:01*", "onboot": "1"}
)

func member(address string) pairs {
	return pairs{
		"cores": "2", "memory": "2048", "scsi0": "local-lvm:vm-*size=20G", "net0": "virtio=*,bridge=vmbr0,tag=20", "description": "",
		"ciuser": "admin", "sshkeys": "ssh-ed25519%20*", "nameserver": "192.0.2.53", "ipconfig0": "*ip=" + address + "/24*",
	}
}

func up(name, node string) string { return name + " on " + node + ", running: true, boots: 1" }

var expectations = map[string]expectation{
	"01-template": {
		writes: templateWrites, guests: lines{builtTemplate}, volumes: 2,
		configs: map[string]pairs{"cloud-template": {
			"template": "1", "scsi0": "local-lvm:base-*,discard=on,iothread=1,size=8G", "ide2": "local-lvm:*-cloudinit,media=cdrom*",
			"scsihw": "virtio-scsi-single", "serial0": "socket", "vga": "serial0", "agent": "1", "boot": "order=scsi0",
		}},
		diff: lines{"disks.scsi0.import_from: local:import/cloud.qcow2"},
	},
	"02-fleet": {
		writes: slices.Concat(templateWrites, memberWrites, memberWrites), volumes: 6, configs: fleetConfigs, then: fleetIsReady,
		guests: lines{builtTemplate, up("web-1", "pve1"), up("web-2", "pve1")},
	},
	"02-fleet/own-template": {
		writes: slices.Concat(memberWrites, lines{cloneVM, "POST qemu/N/migrate", editVM, growVM, startVM}), volumes: 6,
		guests: lines{ownTemplate, up("web-1", "pve1"), up("web-2", "pve2")}, configs: fleetConfigs, then: fleetIsReady,
		diff: lines{"disks.scsi0.size: 8G -> 20G", "networks.net0.tag: 20"},
	},
	"03-first-boot": {
		writes: slices.Concat(templateWrites, lines{cloneVM, editVM, startVM}), guests: lines{builtTemplate, up("app", "pve1")},
		volumes: 4, configs: appConfig, then: snippetHas("timezone: Etc/UTC\n"),
	},
	"03-first-boot/own-template": {
		writes: lines{cloneVM, editVM, startVM}, guests: lines{ownTemplate, up("app", "pve1")},
		volumes: 4, configs: appConfig, then: snippetHas("timezone: Etc/UTC\n"),
	},
	"03-first-boot/edited": {
		guests: lines{ownTemplate, up("app", "pve1")}, volumes: 4, configs: appConfig, then: snippetHas("timezone: Etc/GMT\n"),
		diff: lines{"timezone: Etc/UTC", "timezone: Etc/GMT"},
	},
	"04-kubernetes": {
		writes: lines{upload, upload, createVM, growVM, startVM, createVM, growVM, startVM}, volumes: 2,
		guests: lines{up("k8s-control-1", "pve1"), up("k8s-worker-1", "pve2")},
		configs: map[string]pairs{
			"k8s-control-1": {"cpu": "host", "balloon": "0", "tags": "control;k8s", "scsi0": "*size=20G", "net0": "virtio=BC:24:11:00:08:01,*"},
			"k8s-worker-1":  {"memory": "8192", "tags": "k8s;worker", "scsi0": "*size=40G"},
		},
	},
	"04-kubernetes/grown": {
		writes: lines{editVM, growVM, "POST qemu/N/status/reboot", createVM, growVM, startVM}, volumes: 4,
		guests:  lines{up("k8s-control-1", "pve1"), "k8s-worker-1 on pve2, running: true, boots: 2", up("k8s-worker-2", "pve1")},
		configs: map[string]pairs{"k8s-worker-1": {"memory": "16384", "scsi0": "*size=60G", "scsi1": "local-lvm:vm-9999-pvc-1,backup=0,size=1G"}},
		diff:    lines{"memory: 8192 -> 16384", "disks.scsi0.size: 40G -> 60G"},
	},
	"05-windows": {
		writes: lines{download, download, download, createVM, startVM}, guests: lines{up("desktop", "pve1")}, volumes: 3,
		configs: map[string]pairs{"desktop": {
			"machine": "pc-q35-*", "bios": "ovmf", "efidisk0": "*efitype=4m*pre-enrolled-keys=1*", "tpmstate0": "*version=v2.0*",
			"ide2": "local:iso/windows-11.iso,*", "ide0": "local:iso/virtio-win.iso,*", "sata0": "local:iso/unattend.iso,*", "boot": "order=scsi0;ide2",
		}},
	},
	"05-windows/eject": {
		writes: lines{"POST qemu/N/config", editVM}, guests: lines{up("desktop", "pve1")}, volumes: 3,
		configs: map[string]pairs{"desktop": {"ide2": "none,media=cdrom", "ide0": "none,media=cdrom", "sata0": "none,media=cdrom"}},
		diff:    lines{"disks.ide2.cdrom: local:iso/windows-11.iso -> none"},
		then: func(t *testing.T, c *moduletest.Cluster, before snapshot, _ outcome) {
			assert.Equal(t, pairs{"boot": "order=scsi0"}, c.Pending(guest(c, "desktop").VMID))
			keeps(t, c, before, "desktop", "efidisk0", "tpmstate0", "machine", "net0")
		},
	},
	"06-media-container": {
		writes: lines{"POST aplinfo", createCT, editCT, startCT}, guests: lines{up("media", "pve1")}, volumes: 1,
		configs: map[string]pairs{"media": {
			"unprivileged": "1", "features": "keyctl=1,nesting=1", "dev0": "/dev/dri/renderD128,gid=104", "mp0": "/tank/media,mp=/media",
		}},
		then: func(t *testing.T, _ *moduletest.Cluster, _ snapshot, apply outcome) {
			assert.Regexp(t, `^\[192\.0\.2\.\d+\]$`, apply.last().Text("ip_addresses"))
		},
	},
	"07-rebuild": {writes: lines{createCT, startCT}, guests: lines{up("db-1", "pve1")}, volumes: 2, configs: map[string]pairs{"db-1": dataMount}},
	"07-rebuild/hand-over": {
		writes: lines{"POST lxc/N/status/shutdown", editCT, createCT, "POST lxc/N/move_volume", startCT}, volumes: 3,
		guests:  lines{"db-1 on pve1, running: false, boots: 1", up("db-2", "pve1")},
		configs: map[string]pairs{"db-1": {"mp0": "", "unused0": "", "onboot": "0"}, "db-2": dataMount}, then: successorHasTheData,
	},
	"07-rebuild/retire": {
		writes: lines{"DELETE lxc/N"}, guests: lines{up("db-2", "pve1")}, volumes: 2, destroys: true,
		configs: map[string]pairs{"db-2": dataMount}, then: successorHasTheData,
	},
	"08-adopt": {
		writes: lines{editVM, "PUT /pools", editCT, "PUT /pools"}, guests: lines{up("legacy-db", "pve2"), up("proxy", "pve1")}, volumes: 2,
		configs: map[string]pairs{
			"legacy-db": {"onboot": "1", "protection": "1", "startup": "down=90,order=1,up=30", "cpulimit": "", "description": "Managed*\nEdits*"},
			"proxy":     {"onboot": "1", "startup": "order=2", "tags": "production;proxy"},
		},
		diff: lines{"startup.order: 5 -> 1", "tags: [old] -> "},
		then: func(t *testing.T, c *moduletest.Cluster, before snapshot, _ outcome) {
			keeps(t, c, before, "legacy-db", "net0", "scsi0", "smbios1", "vmgenid", "cores", "memory", "tags")
			keeps(t, c, before, "proxy", "net0", "rootfs")
			assert.Equal(t, lines{"production", "production"}, lines{pool(c, 100), pool(c, 200)})
		},
	},
	"09-change-running": {
		writes: lines{createVM, startVM}, guests: lines{up("render", "pve1")}, volumes: 1,
		configs: map[string]pairs{"render": {"cores": "2", "scsi0": "local-lvm:*size=16G", "net0": "*,tag=10"}},
	},
	"09-change-running/large": {
		writes: lines{editVM, "POST qemu/N/move_disk", growVM}, guests: lines{up("render", "pve1")}, volumes: 1,
		configs: map[string]pairs{"render": {"cores": "2", "memory": "2048", "hostpci0": "", "scsi0": "nfs:*size=32G", "net0": "*,tag=20"}},
		diff:    lines{"networks.net0.tag: 10 -> 20", "disks.scsi0.storage: local-lvm -> nfs", "hostpci.hostpci0.mapping: gpu"},
		then: func(t *testing.T, c *moduletest.Cluster, before snapshot, apply outcome) {
			assert.Equal(t, "[cores hostpci.hostpci0 memory]", apply.last().Text("pending"))
			assert.Contains(t, config(c, "render")["net0"], macAddress.FindString(before.configs["render"]["net0"])+",")
		},
	},
	"09-change-running/restart": {
		writes: lines{"POST qemu/N/status/reboot"}, guests: lines{"render on pve1, running: true, boots: 2"}, volumes: 1,
		configs: map[string]pairs{"render": {"cores": "8", "memory": "16384", "hostpci0": "mapping=gpu,pcie=1"}},
	},
	"10-maintain": {
		writes: lines{createVM, startVM, createCT, startCT}, guests: lines{up("shop", "pve1"), up("cache", "pve1")}, volumes: 2,
		configs: map[string]pairs{"shop": {"protection": "1", "scsi0": "nfs:*"}, "cache": {"protection": "1"}},
	},
	"10-maintain/drain": {
		writes: lines{"POST qemu/N/migrate", "POST lxc/N/migrate"}, volumes: 2, diff: lines{"node: pve1 -> pve2"},
		guests: lines{up("shop", "pve2"), "cache on pve2, running: true, boots: 2"},
	},
	"10-maintain/retire": {
		writes:   lines{"POST qemu/N/status/shutdown", editVM, "DELETE qemu/N", "POST lxc/N/status/shutdown", editCT, "DELETE lxc/N"},
		destroys: true,
		then: func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
			assert.Empty(t, c.Do("GET", "/cluster/ha/resources"))
		},
	},
	"13-web-server": {
		writes: lines{
			createCT, "POST lxc/N/firewall/aliases", "POST lxc/N/firewall/ipset", addAdmin, addAdmin, addRule, addRule, addRule,
			"PUT lxc/N/firewall/options", "POST /cluster/ha/resources", startCT,
		},
		guests: lines{up("shop", "pve1")}, volumes: 1, diff: lines{"+ firewall.rules.0: in ACCEPT macro=SSH source=+admins", "ha: false -> true"},
		then: shopLetsIn("80,443", "192.0.2.0/24", "2001:db8::/64"),
	},
	"13-web-server/edited": {
		writes: lines{addAdmin, "PUT lxc/N/firewall/rules/1", "DELETE lxc/N/firewall/ipset/admins/2001:db8::/64", "DELETE lxc/N/firewall/ipset/admins/192.0.2.0/24"},
		guests: lines{up("shop", "pve1")}, volumes: 1, diff: lines{"dport=80,443 # web -> in ACCEPT proto=tcp dport=443 # web"},
		then: shopLetsIn("443", "198.51.100.0/24"),
	},
	"11-upgrade": {
		writes: lines{createCT, startCT, "POST lxc/N/snapshot", editCT, editCT}, guests: lines{"wiki on pve1, running: true, boots: 1"}, volumes: 1,
		configs: map[string]pairs{"wiki": {"memory": "2048", "tags": "release-13"}}, diff: lines{"+ snapshots.before-13: present"},
		then: wikiHasSnapshots("before-13"),
	},
	"11-upgrade/clean-up": {
		writes: lines{"DELETE lxc/N/snapshot/before-13"}, guests: lines{"wiki on pve1, running: true, boots: 1"}, volumes: 1,
		then: wikiHasSnapshots(),
	},
	"12-restore-drill": {
		writes: lines{createVM, startVM, "POST vzdump", createVM, editVM, startVM}, guests: lines{up("shop", "pve1"), up("shop-drill", "pve1")}, volumes: 2,
		configs: map[string]pairs{"shop": {"onboot": "1"}, "shop-drill": {"onboot": "0", "net0": "*,bridge=vmbr0,link_down=1", "scsi0": "local-lvm:*size=8G"}},
		then: func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
			assert.NotContains(t, config(c, "shop-drill")["net0"], macAddress.FindString(config(c, "shop")["net0"]))
			assert.Equal(t, c.ReadData(guest(c, "shop").VMID, "scsi0"), c.ReadData(guest(c, "shop-drill").VMID, "scsi0"))
		},
	},
	"12-restore-drill/clean-up": {
		writes: lines{"POST qemu/N/status/shutdown", "DELETE qemu/N"}, guests: lines{up("shop", "pve1")}, volumes: 1,
	},
	"14-id-map-and-gpu": {
		writes: lines{createCT, startCT, "SSH lxc/N.conf"}, guests: lines{up("transcoder", "pve1")}, volumes: 1,
		configs: map[string]pairs{"transcoder": {"unprivileged": "1"}}, diff: lines{"+ g 104 993 1"},
		then: func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
			assert.Equal(t, lines{
				"lxc.cgroup2.devices.allow: c 226:128 rwm",
				"lxc.idmap: u 0 100000 65536", "lxc.idmap: g 0 100000 104", "lxc.idmap: g 104 993 1", "lxc.idmap: g 105 100105 65431",
				"lxc.mount.entry: /dev/dri/renderD128 dev/dri/renderD128 none bind,optional,create=file",
			}, c.RawLines(guest(c, "transcoder").VMID))
		},
	},
}

var macAddress = regexp.MustCompile(`([0-9A-F]{2}:){5}[0-9A-F]{2}`)

func keeps(t *testing.T, c *moduletest.Cluster, before snapshot, name string, keys ...string) {
	t.Helper()
	for _, key := range keys {
		assert.NotEmpty(t, before.configs[name][key], "%s: %s", name, key)
		assert.Equal(t, before.configs[name][key], config(c, name)[key], "%s: %s", name, key)
	}
}

func fleetIsReady(t *testing.T, c *moduletest.Cluster, _ snapshot, apply outcome) {
	t.Helper()
	assert.Equal(t, "[192.0.2.12]", apply.last().Text("ip_addresses"))
	assert.Equal(t, "web", pool(c, guest(c, "web-2").VMID))
}

func snippetHas(text string) func(*testing.T, *moduletest.Cluster, snapshot, outcome) {
	return func(t *testing.T, c *moduletest.Cluster, _ snapshot, _ outcome) {
		t.Helper()
		stored, err := os.ReadFile(c.HostPath("pve1", "/var/lib/vz/snippets/app-vendor.yaml"))
		require.NoError(t, err)
		assert.Contains(t, string(stored), "#cloud-config\n"+text)
	}
}

// successorHasTheData asserts that the one volume of 8G is the same as before, and that db-2 mounts it.
func successorHasTheData(t *testing.T, c *moduletest.Cluster, before snapshot, _ outcome) {
	t.Helper()
	var large lines
	for _, v := range c.Volumes() {
		if v.Size == 8<<30 {
			large = append(large, v.ID)
			assert.Contains(t, before.data, v.Data)
			assert.Contains(t, config(c, "db-2")["mp0"], v.ID+",")
		}
	}
	assert.Len(t, large, 1)
}
