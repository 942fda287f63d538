package guests

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

const vmbr0ACL = "/sdn/zones/localnetwork/vmbr0"

// A smallRole is a task with exactly the privileges that PVE asks for it, beside those to see guests and storages.
type smallRole struct {
	nodes int
	given lines
	task  string
	needs pairs // by ACL path
}

var smallRoles = map[string]smallRole{
	"change, grow and start a VM": {
		given: lines{"vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, cores: 2, disks: {scsi0: {size: 2}}, state: started}`,
		needs: pairs{"/vms/100": "VM.Config.CPU,VM.Config.Disk,VM.PowerMgmt", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"a new VM takes no privilege for its drives": {
		task: `vm: {vmid: 100, startup: {order: 1}, networks: {net0: {bridge: vmbr0, tag: 20}}, disks: {scsi0: "local-lvm:1", ide0: {cdrom: none}},
			cloud_init: {storage: nfs, user: a}}`,
		needs: pairs{"/vms/100": "VM.Allocate,VM.Config.Options,VM.Config.Network", "/": "Sys.Modify",
			"/storage/local-lvm": "Datastore.AllocateSpace", vmbr0ACL + "/20": "SDN.Use"},
	},
	"a cloud-init drive": {
		given: lines{"vm 100"}, task: `vm: {vmid: 100, cloud_init: {storage: nfs, user: a}}`, needs: pairs{"/vms/100": "VM.Config.Cloudinit,VM.Config.CDROM"},
	},
	"a CD drive and an interface go": {
		given: lines{"vm 100 ide2=none,media=cdrom net0=virtio,bridge=vmbr0"}, task: `vm: {vmid: 100, disks: {ide2: {state: absent}}, networks: {net0: {state: absent}}}`,
		needs: pairs{"/vms/100": "VM.Config.CDROM,VM.Config.Network", vmbr0ACL: "SDN.Use"},
	},
	"move one disk and destroy another": {
		given: lines{"vm 100 scsi0=local-lvm:1 scsi1=local-lvm:1"}, task: `vm: {vmid: 100, disks: {scsi0: {storage: nfs}, scsi1: {state: absent}}}`,
		needs: pairs{"/vms/100": "VM.Config.Disk", "/storage/nfs": "Datastore.AllocateSpace", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"clone, start and ask for the address": {
		given: lines{"vm 900 name=base scsi0=local-lvm:1 net0=virtio,bridge=vmbr0 agent=1 template=1"},
		task:  `vm: {vmid: 100, clone: {source: base, full: true, storage: nfs}, state: started, wait_for_ip: true}`,
		needs: pairs{"/vms/900": "VM.Clone", "/vms/100": "VM.Allocate,VM.PowerMgmt,VM.GuestAgent.Audit", "/storage/nfs": "Datastore.AllocateSpace", vmbr0ACL: "SDN.Use"},
	},
	"a pool grants what its new guest needs": {
		given: lines{"POST /pools poolid=team"}, task: `vm: {vmid: 100, pool: team, cores: 2, tags: [a], state: started}`,
		needs: pairs{"/pool/team": "VM.Allocate,VM.Config.CPU,VM.Config.Options,VM.PowerMgmt"},
	},
	"from one pool to another": {
		given: lines{"POST /pools poolid=old", "POST /pools poolid=new", "vm 100 pool=old"}, task: `vm: {vmid: 100, pool: new}`,
		needs: pairs{"/pool/old": "Pool.Allocate", "/pool/new": "Pool.Allocate", "/vms/100": "VM.Allocate"},
	},
	"migrate to another storage": {
		nodes: 2, given: lines{"vm 100 scsi0=local-lvm:1"}, task: `vm: {vmid: 100, node: pve2, migrate: {target_storage: nfs}}`,
		needs: pairs{"/vms/100": "VM.Migrate,VM.Config.Disk", "/storage/nfs": "Datastore.AllocateSpace"},
	},
	"a target storage of the same name": {
		nodes: 2, given: lines{"ct 100"}, task: `container: {vmid: 100, node: pve2, migrate: {target_storage: local-lvm}}`,
		needs: pairs{"/vms/100": "VM.Migrate,VM.Config.Disk", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"a new Windows VM whose password cannot be read back": {
		task: `vm: {vmid: 100, ostype: win11, cloud_init: {storage: nfs, password: s3cret}}`, needs: pairs{"/vms/100": "VM.Allocate,VM.Config.Options,VM.Config.Network"},
	},
	"a privileged container": {
		task:  `container: {vmid: 100, ostemplate: $OS, unprivileged: false, rootfs: "local-lvm:1", memory: 1G, state: started}`,
		needs: pairs{"/vms/100": "VM.Allocate,VM.Config.Disk,VM.Config.Memory,VM.PowerMgmt", "/": "Sys.Modify", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"a container with tags in the pool that grants them": {
		given: lines{"POST /pools poolid=team"}, task: `container: {vmid: 100, pool: team, ostemplate: $OS, rootfs: "local-lvm:1", tags: [a]}`,
		needs: pairs{"/pool/team": "VM.Allocate,VM.Config.Disk,VM.Config.Options", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"stop and destroy a container": {
		given: lines{"ct 100", "start ct 100"}, task: `container: {vmid: 100, state: absent}`, needs: pairs{"/vms/100": "VM.PowerMgmt,VM.Allocate"},
	},
	"grow a mount point": {
		given: lines{"ct 100"}, task: `disk: {guest: 100, slot: rootfs, size: 2}`,
		needs: pairs{"/vms/100": "VM.Config.Disk,VM.Config.Options", "/storage/local-lvm": "Datastore.AllocateSpace"},
	},
	"destroy a mount point": {
		given: lines{"ct 100 mp0=nfs:1,mp=/m"}, task: `disk: {guest: 100, slot: mp0, state: absent}`, needs: pairs{"/vms/100": "VM.Config.Disk,VM.Config.Options"},
	},
	"drop a container's pending change": {
		given: lines{"ct 100 mp0=nfs:1,mp=/m", "start ct 100", "PUT lxc/100/config delete=mp0"}, task: `container: {vmid: 100, mounts: {mp0: {size: 1}}, cores: 2}`,
		needs: pairs{"/vms/100": "VM.Config.Disk,VM.Config.CPU"},
	},
	"take a disk": {
		given: lines{"vm 100", "vm 200 scsi1=nfs:1"}, task: `disk: {guest: 100, slot: scsi1, take_from: {guest: 200, slot: scsi1}}`,
		needs: pairs{"/vms/100": "VM.Config.Disk", "/vms/200": "VM.Config.Disk", "/storage/nfs": "Datastore.AllocateSpace"},
	},
	"borrow a volume": {
		given: lines{"ct 100", "ct 200 mp0=nfs:1,mp=/m"}, task: `disk: {guest: 100, slot: mp0, path: /m, from: {guest: 200, slot: mp0}}`,
		needs: pairs{"/vms/100": "VM.Config.Disk", "/vms/200": "VM.Config.Disk"},
	},
}

// login returns a token that may see everything and has the role, but for the privileges that drop picks.
func (r smallRole) login(c *moduletest.Cluster, name string, drop func(path, privilege string) bool) *moduletest.Cluster {
	const audit = "VM.Audit,Datastore.Audit,Pool.Audit"
	grants := pairs{"/": audit}
	for path, privileges := range r.needs {
		kept := slices.DeleteFunc(strings.Split(privileges, ","), func(privilege string) bool { return drop(path, privilege) })
		grants[path] = strings.Join(append(kept, audit), ",")
	}
	return c.AsToken(name, grants)
}

func TestEveryMissingPrivilegeIsNamedBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	for name, role := range smallRoles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{Nodes: role.nodes}, role.given...)
			var all []string
			for _, path := range slices.Sorted(maps.Keys(role.needs)) {
				for privilege := range strings.SplitSeq(role.needs[path], ",") {
					if all = append(all, privilege); tier.OneIn(2, name+path+privilege) {
						less := role.login(c, "less"+strings.Repeat("s", len(all)), func(at, p string) bool { return at == path && p == privilege })
						less.Refused(task(role.task), false, privilege, " on "+path, "grant it")
					}
				}
			}
			role.login(c, "none", func(string, string) bool { return true }).Refused(task(role.task), false, all...)
			role.login(c, "whole", func(string, string) bool { return false }).Converge(task(role.task))
		})
	}
}

func TestAPreviewShowsMissingPrivileges(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100 name=web")
	change := task(`vm: {name: web, cores: 2, sockets: 2, state: started}`)
	c.AsToken("small", pairs{"/vms": "VM.Audit,VM.Config.CPU"}).Refused(change, true, "state: needs VM.PowerMgmt on /vms/100")

	drift := c.AsToken("auditor", pairs{"/vms": "VM.Audit"}).Preview(change)
	assert.Equal(t, lines{"update", "start"}, drift.Steps())
	assert.Regexp(t, `cores: needs VM.Config.CPU on /vms/100.*also needed for sockets`, drift.Text("warnings"))
}

func TestAGrantOnTheGuestReplacesAnInheritedOne(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100").AsToken("small", pairs{"/vms": "VM.Audit,VM.Config.CPU,VM.PowerMgmt", "/vms/100": "VM.Audit,VM.Config.CPU"})
	c.Refused(task(`vm: {vmid: 100, cores: 2, state: started}`), false, "VM.PowerMgmt on /vms/100")
}

func TestABridgeThatMayBeInAnSDNZoneIsLeftToPVE(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100")
	plug := task(`vm: {vmid: 100, networks: {net0: {bridge: vmbr0}}}`)
	c.AsToken("zone", pairs{"/vms": "VM.Audit,VM.Config.Network", "/sdn/zones/lab": "SDN.Use"}).Preview(plug)
	c.AsToken("vnet", pairs{"/vms": "VM.Audit,VM.Config.Network", "/sdn/zones/lab/vmbr0": "SDN.Use"}).Preview(plug)
	c.AsToken("other", pairs{"/vms": "VM.Audit,VM.Config.Network", "/sdn/zones/lab/vnet1": "SDN.Use"}).Refused(plug, true, "SDN.Use on "+vmbr0ACL)
}

func TestATaskGoesOnIfItsPrivilegesCannotBeRead(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, "vm 100").AsToken("small", pairs{"/vms": "VM.Audit,VM.Config.CPU"})
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/access/permissions" {
			return pvesim.Status595
		}
		return pvesim.None
	})
	result := c.Run(task(`vm: {vmid: 100, cores: 2, state: started}`), false)
	require.Equal(t, lines{"update"}, result.Steps())
	assert.Contains(t, result.Text("msg"), "state: needs VM.PowerMgmt on /vms/100")
}

func TestALoginThatOnlyReadsGetsItsPreview(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{Version: "8.4"}, "POST /pools poolid=team", "vm 100 pool=team")
	missing := c.AsToken("pool", pairs{"/pool/team": "VM.Audit,Pool.Audit"}).Preview(task(`vm: {vmid: 101, pool: team}`))
	assert.Contains(t, missing.Text("warnings"), "needs VM.Allocate", "a guest that would be made in the pool")

	// PVE 8 has no smaller privilege than VM.Monitor for reading a VM's addresses.
	changed := c.AsToken("addresses", pairs{"/vms": "VM.Audit,VM.Monitor"}).Preview(task(`vm: {vmid: 100, cores: 2}`))
	assert.Contains(t, changed.Text("warnings"), "needs VM.Config.CPU")

	c.AsToken("maker", pairs{"/": "VM.Audit", "/pool/team": "VM.Audit,VM.Allocate"}).Refused(task(`vm: {vmid: 101, pool: team, cores: 2}`), true, "VM.Config.CPU")
}
