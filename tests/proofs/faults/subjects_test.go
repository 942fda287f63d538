package faults_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A subject is a sequence of tasks, and the cluster on which it begins.
type subject struct {
	name    string
	cluster func(testing.TB, pvesim.Options) *moduletest.Cluster
	play    func(*moduletest.Cluster, examples.Runner) error
}

func (s subject) start(t *testing.T) *witness {
	dir := t.TempDir()
	w := &witness{Cluster: s.cluster(t, pvesim.Options{DataDir: dir}), dataDir: dir, names: map[string]string{}, places: map[string]int{}}
	w.guests()
	return w
}

const (
	oneDisk  = "disks: {scsi0: {storage: local-lvm, size: 1G}}"
	oneMount = "ostemplate: '" + moduletest.OSTemplate + "', rootfs: {storage: local-lvm, size: 1G}, " +
		"mounts: {mp0: {storage: local-lvm, size: 1G, path: /a}}"
)

// subjects returns the examples, and a drill for each kind of write that they might not send.
func subjects() (all []subject) {
	for _, p := range examples.All() {
		all = append(all, subject{p.Name, p.Cluster, p.Play})
	}
	const vm, container = "vm: {name: g, node: pve1, " + oneDisk, "container: {name: g, node: pve1, " + oneMount
	all = append(all, restoreDrills()...)
	return append(all,
		drill("destroy-a-disk", vm+"}", "disk: {guest: g, slot: scsi0, state: absent}"),
		drill("detach-a-disk", vm+", state: started}", "disk: {guest: g, slot: scsi0, state: detached}"),
		drill("import-a-disk", vm+"}", "disk: {guest: g, slot: scsi1, storage: nfs, size: 4G, import_from: 'local:import/debian-12.qcow2'}"),
		drill("add-two-mounts", container+"}",
			"container: {name: g, mounts: {mp1: {storage: nfs, size: 1G, path: /b}, mp2: {storage: local-lvm, size: 1G, path: /c}}}"),
		drill("edit-under-protection", container+", protection: true}", "disk: {guest: g, slot: mp0, backup: true, protection: true}"),
		drill("move-a-mount-in-use", container+", state: started}",
			"container: {name: g, state: started, allow: [restart], mounts: {mp0: {storage: nfs, size: 2G}}}"),
		drill("restart-a-container", container+", state: started}", "container: {name: g, state: started, allow: [restart], features: {nesting: true}}"),
		drill("restart-a-vm", vm+", state: started}", "vm: {name: g, state: started, allow: [restart], cores: 2}"),
		drill("convert-a-container", container+"}", "container: {name: g, template: true}", "container: {name: h, clone: {source: g}}"),
		drill("clone-to-another-node", container+"}", "container: {name: h, node: pve2, clone: {source: g}, state: started}"),
		drill("destroy-a-container", container+", state: started, protection: true}", "container: {name: g, state: absent, protection: false}"),
		drill("destroy-a-vm", vm+", state: started}", "vm: {name: g, state: absent}"),
		drill("take-a-mount", container+"}",
			"container: {name: h, node: pve1, ostemplate: '"+moduletest.OSTemplate+"', rootfs: 'nfs:1', mounts: {mp0: {take_from: {guest: g, slot: mp0}}}}"),
		drill("migrate-a-container", container+", state: started}", "container: {name: g, node: pve2, migrate: true, allow: [restart]}"),
		drill("thin-snapshots", container+", state: started}", "snapshot: {guest: g, name: auto-2, retain: {prefix: auto-, keep: 1}}").withCopies(),
		drill("describe-and-delete-a-snapshot", vm+"}",
			"snapshot: {guest: g, name: mine, description: new}", "snapshot: {guest: g, name: auto-1, state: absent}").withCopies(),
		// A rollback that fails leaves its guest stopped, and no rerun can know that it ran.
		drill("roll-back", container+", state: started}",
			"snapshot: {guest: g, name: mine, state: rollback, allow: [restart]}", "container: {name: g, state: started}").withCopies(),
		drill("back-up-a-vm", vm+"}", "backup: {guest: g, storage: local, notes: daily, max_age: 1d, keep: 2}").withCopies(),
		drill("back-up-a-container", container+", state: started}", "backup: {guest: g, storage: pbs, notes: daily, max_age: 1d, keep: 2}",
			"backup: {guest: g, storage: pbs, notes: mine, protected: true}").withCopies(),
		drill("edit-a-firewall", container+", firewall: {enable: true, aliases: {db: 192.0.2.5, old: 192.0.2.6}, ipsets: {admins: [db]}, rules: ["+
			"{type: in, action: ACCEPT, source: old}, {type: in, action: ACCEPT, macro: SSH}, {type: out, action: DROP}]}}",
			"container: {name: g, unset: [firewall.aliases.old], firewall: {policy_in: REJECT, aliases: {db: 192.0.2.7}, "+
				"ipsets: {admins: [192.0.2.0/24, 198.51.100.0/24]}, rules: [{type: in, action: ACCEPT, macro: SSH}, {type: in, action: DROP}]}}"),
		drill("edit-and-leave-HA", container+", state: started, ha: true}",
			"container: {name: g, ha: {max_restart: 3}}", "container: {name: g, state: stopped, ha: false}"),
		drill("recover-from-an-HA-error", vm+"}", "vm: {name: g, state: started}").inHAError(),
		drill("remove-a-file", vm+"}", "file: {storage: local, node: pve1, name: debian-12.iso, state: absent}"),
	)
}

// withCopies gives the subject's guest two snapshots, and three backups on each of a directory and a Proxmox Backup Server.
func (s subject) withCopies() subject {
	plain := s.cluster
	s.cluster = func(t testing.TB, options pvesim.Options) *moduletest.Cluster {
		c := plain(t, options)
		vmid := c.Guests()[0].VMID
		c.AddSnapshot(vmid, "mine")
		c.AddSnapshot(vmid, "auto-1")
		c.AddPBS("pbs")
		for _, storage := range []string{"local", "pbs"} {
			c.Do("PUT", "/storage/"+storage, "prune-backups=keep-last=1")
			for i, notes := range []string{"daily", "daily", "mine"} {
				c.AddBackup(vmid, storage, time.Duration(i+2)*25*time.Hour, notes)
			}
		}
		return c
	}
	return s
}

// inHAError has HA give up on starting the subject's guest.
func (s subject) inHAError() subject {
	plain := s.cluster
	s.cluster = func(t testing.TB, options pvesim.Options) *moduletest.Cluster {
		c := plain(t, options)
		vmid := c.Guests()[0].VMID
		c.FailHAStart(vmid, true)
		c.Do("POST", "/cluster/ha/resources", "sid="+strconv.Itoa(vmid), "max_restart=0", "max_relocate=0")
		c.Idle()
		c.FailHAStart(vmid, false)
		return c
	}
	return s
}

// drill is a subject on two nodes, which begins after the task given.
func drill(name, given string, tasks ...string) subject {
	return subject{
		name: name,
		cluster: func(t testing.TB, options pvesim.Options) *moduletest.Cluster {
			options.Nodes = 2
			c := moduletest.New(t, options)
			result := c.Run(moduletest.Parse(given), false)
			c.Idle()
			require.False(t, result.Failed(), result.Text("msg"))
			return c
		},
		play: func(_ *moduletest.Cluster, run examples.Runner) error {
			for _, text := range tasks {
				if result := run(moduletest.Parse(text)); result.Failed() {
					return errors.New(result.Text("msg"))
				}
			}
			return nil
		},
	}
}
