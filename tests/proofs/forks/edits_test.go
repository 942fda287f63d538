package forks_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
)

// twoOfEach has VMs 100 and 101 and containers 200 and 201, all stopped, on the first of two nodes.
func twoOfEach(t *testing.T) *track {
	c := &track{Cluster: moduletest.New(t, pvesim.Options{Nodes: 2})}
	c.byHand(
		"POST qemu vmid=100 name=vm net0=virtio=BC:24:11:00:00:01,bridge=vmbr0 scsi0=local-lvm:1 scsi1=local-lvm:1",
		"POST qemu vmid=101 name=heir",
		"POST lxc vmid=200 hostname=ct ostemplate="+moduletest.OSTemplate+" rootfs=local-lvm:1 mp0=local-lvm:1,mp=/a "+
			"net0=name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:02",
		"POST lxc vmid=201 hostname=heir ostemplate="+moduletest.OSTemplate+" rootfs=local-lvm:1",
		"POST /pools poolid=a",
	)
	return c
}

// byHand makes requests as another administrator, each written as "PUT qemu/100/config cores=2".
func (c *track) byHand(requests ...string) {
	for _, request := range requests {
		words, params := strings.Fields(request), map[string]string{}
		if !strings.HasPrefix(words[1], "/") {
			words[1] = "/nodes/pve1/" + words[1]
		}
		for _, word := range words[2:] {
			key, value, _ := strings.Cut(word, "=")
			params[key] = value
		}
		_, err := c.Call(words[0], words[1], params)
		assert.NoError(c.T, err, request)
	}
}

// overtaken runs a task in a process, and has somebody else act just before the first request that matches.
func (c *track) overtaken(text, request string, act func()) moduletest.Result {
	var once sync.Once
	pattern, acted := regexp.MustCompile(request), make(chan struct{})
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if pattern.MatchString(r.Method + " " + r.Path + " " + r.Params.Encode()) {
			once.Do(func() { act(); close(acted) })
		}
		return pvesim.None
	})
	result := fork.Run(c.Cluster, moduletest.Parse(text))
	c.Intercept(nil)
	select {
	case <-acted:
	default:
		require.Fail(c.T, "the task sent no "+request, result.Text("msg"))
	}
	return result
}

type keys = map[string]string

// Each row is a kind of write, and the edit that it would be likeliest to undo.
func TestAnEditBetweenOurReadAndOurWriteIsKept(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		given, edit  []string
		task, before string
		vmid         int
		want         keys   // a pattern for each key
		refusal      string // if the task cannot be done any more
	}{
		"a VM's interface": {task: "vm: {name: vm, networks: {net0: {tag: 20}}}", before: "PUT .*/config",
			edit: []string{"PUT qemu/100/config net0=virtio=BC:24:11:00:00:99,bridge=vmbr0,firewall=1"},
			vmid: 100, want: keys{"net0": "^virtio=BC:24:11:00:00:99,bridge=vmbr0,firewall=1,tag=20$"}},
		"a container's interface": {task: "container: {name: ct, networks: {net0: {tag: 20}}}", before: "PUT .*/config",
			edit: []string{"PUT lxc/200/config net0=name=eth0,bridge=vmbr0,firewall=1,hwaddr=BC:24:11:00:00:99"},
			vmid: 200, want: keys{"net0": "firewall=1,hwaddr=BC:24:11:00:00:99,tag=20"}},
		"a disk's options": {task: "disk: {guest: vm, slot: scsi1, ssd: true}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config scsi1=local-lvm:vm-100-disk-1,backup=0"},
			vmid: 100, want: keys{"scsi1": "backup=0,size=1G,ssd=1"}},
		"a mount's options": {task: "disk: {guest: ct, slot: mp0, backup: true}", before: "PUT .*/config",
			edit: []string{"PUT lxc/200/config mp0=local-lvm:vm-200-disk-1,mp=/b"},
			vmid: 200, want: keys{"mp0": "mp=/b,backup=1"}},
		"a new disk": {task: "disk: {guest: vm, slot: scsi2, storage: local-lvm, size: 2G}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config scsi2=local-lvm:1,serial=theirs"},
			vmid: 100, want: keys{"scsi2": "serial=theirs,size=2G", "unused0": "^$"}},
		"a new mount": {task: "disk: {guest: ct, slot: mp1, storage: local-lvm, size: 2G, path: /b}", before: "PUT .*/config",
			edit: []string{"PUT lxc/200/config mp1=local-lvm:1,mp=/b,backup=1"},
			vmid: 200, want: keys{"mp1": "backup=1,size=2G", "unused0": "^$"}},
		"an attachment": {task: "disk: {guest: 101, slot: scsi0, volume: 'local-lvm:vm-100-disk-1'}", before: "POST .*/config",
			edit: []string{"PUT qemu/101/config scsi0=nfs:1"},
			vmid: 101, want: keys{"scsi0": "^nfs:"}, refusal: "an occupied slot keeps what it has"},
		"a VM's options": {task: "vm: {name: vm, cores: 2}", before: "PUT .*/config",
			edit: []string{"PUT qemu/100/config delete=scsi1"},
			vmid: 100, want: keys{"cores": "2", "unused0": "vm-100-disk-1"}},
		"a revert": {given: []string{"PUT qemu/100/config cpu=qemu64", "POST qemu/100/status/start", "PUT qemu/100/config cpu=host"},
			task: "vm: {name: vm, cpu: {cputype: qemu64}}", before: "PUT .*/config .*revert",
			edit: []string{"PUT qemu/100/config cpu=host,hidden=1", "POST qemu/100/status/stop"},
			vmid: 100, want: keys{"cpu": "qemu64,hidden=1"}},
		"growing a disk": {task: "disk: {guest: vm, slot: scsi1, size: 2G}", before: "PUT .*/resize",
			edit: []string{"PUT qemu/100/resize disk=scsi1 size=3G"},
			vmid: 100, want: keys{"scsi1": "size=3G"}, refusal: "scsi1 is 3G and PVE cannot shrink it"},
		"growing a mount": {task: "disk: {guest: ct, slot: mp0, size: 2G}", before: "PUT .*/resize",
			edit: []string{"PUT lxc/200/resize disk=mp0 size=3G"},
			vmid: 200, want: keys{"mp0": "size=3G"}, refusal: "mp0 is 3G and PVE cannot shrink it"},
		"moving a disk": {task: "disk: {guest: vm, slot: scsi1, storage: nfs}", before: "POST .*/move_disk",
			edit: []string{"PUT qemu/101/config scsi0=nfs:1", "PUT qemu/100/config scsi1=nfs:101/vm-101-disk-0.raw"},
			vmid: 100, want: keys{"scsi1": "^nfs:101/vm-101-disk-0.raw", "unused0": "vm-100-disk-1"}},
		"moving a mount": {task: "disk: {guest: ct, slot: mp0, storage: nfs}", before: "POST .*/move_volume",
			edit: []string{"PUT lxc/200/config mp0=local-lvm:vm-201-disk-0,mp=/a"},
			vmid: 201, want: keys{"rootfs": "^local-lvm:vm-201-disk-0"}, refusal: "break_mounts"},
		"taking a disk, if the source changes": {task: "disk: {guest: 101, slot: scsi0, take_from: {guest: vm, slot: scsi1}}", before: "POST .*/move_disk",
			edit: []string{"PUT qemu/101/config scsi5=nfs:1", "PUT qemu/100/config scsi1=nfs:101/vm-101-disk-0.raw"},
			vmid: 101, want: keys{"scsi0": "^$", "scsi5": "vm-101-disk-0"}, refusal: "to give"},
		"taking a mount, if the target changes": {task: "disk: {guest: 201, slot: mp0, take_from: {guest: ct, slot: mp0}}", before: "POST .*/move_volume",
			edit: []string{"PUT lxc/201/config mp0=nfs:1,mp=/b"},
			vmid: 201, want: keys{"mp0": "^nfs:"}, refusal: "hold a volume"},
		"taking a disk that is handed over meanwhile": {task: "disk: {guest: 101, slot: scsi0, take_from: {guest: vm, slot: scsi1}}", before: "GET .*/100/pending",
			edit: []string{"POST qemu/100/move_disk disk=scsi1 target-vmid=101 target-disk=scsi0"},
			vmid: 101, want: keys{"scsi0": "vm-101-disk-0"}},
		"detaching a disk": {task: "disk: {guest: vm, slot: scsi1, volume: 'local-lvm:vm-100-disk-1', state: detached}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config scsi1=nfs:1"},
			vmid: 100, want: keys{"scsi1": "^nfs:"}},
		"destroying a disk": {task: "disk: {guest: vm, slot: scsi1, volume: 'local-lvm:vm-100-disk-1', state: absent}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config scsi1=nfs:1"},
			vmid: 100, want: keys{"scsi1": "^nfs:"}},
		"destroying whatever a slot holds": {task: "disk: {guest: vm, slot: scsi1, state: absent}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config scsi1=nfs:1"},
			vmid: 100, want: keys{"scsi1": "^nfs:"}, refusal: "since this task began"},
		"destroying whatever an unusedN holds": {given: []string{"PUT qemu/100/config delete=scsi0"},
			task: "disk: {guest: vm, slot: unused0, state: absent}", before: "POST .*/config",
			edit: []string{"PUT qemu/100/config delete=unused0", "PUT qemu/100/config delete=scsi1"},
			vmid: 100, want: keys{"unused0": "vm-100-disk-1"}, refusal: "unused0"},
		"destroying a mount that is attached again": {task: "disk: {guest: ct, slot: mp0, state: absent}", before: "PUT .*/config .*delete=unused0",
			edit: []string{"PUT lxc/200/config mp5=local-lvm:vm-200-disk-1,mp=/kept", "PUT lxc/200/config mp6=nfs:1,mp=/b", "PUT lxc/200/config delete=mp6"},
			vmid: 200, want: keys{"mp5": "vm-200-disk-1", "unused0": "^nfs:"}},
		"creating a VM": {task: "vm: {name: new, vmid: 300, node: pve1, cores: 2}", before: "POST .*/qemu ",
			edit: []string{"POST qemu vmid=300 name=theirs"},
			vmid: 300, want: keys{"name": "theirs", "cores": "^$"}, refusal: "is not called new"},
		"creating a container": {task: "container: {name: new, node: pve1, vmid_range: 300-301, " + newContainer + "}", before: "POST .*/lxc ",
			edit: []string{"POST qemu vmid=300 name=theirs", "POST qemu vmid=301 name=theirs"},
			vmid: 300, want: keys{"name": "theirs"}, refusal: "every VMID from 300 to 301 is taken"},
		"cloning": {task: "vm: {name: new, vmid: 300, clone: {source: vm}, cores: 2}", before: "POST .*/clone",
			edit: []string{"POST qemu vmid=300 name=theirs"},
			vmid: 300, want: keys{"name": "theirs", "cores": "^$", "scsi0": "^$"}, refusal: "is not called new"},
		"starting": {task: "vm: {name: vm, state: started}", before: "POST .*/start",
			edit: []string{"PUT qemu/100/config cores=3", "POST qemu/100/status/start"}, vmid: 100, want: keys{"cores": "3"}},
		"stopping": {given: []string{"POST lxc/200/status/start"}, task: "container: {name: ct, state: stopped}", before: "POST .*/shutdown",
			edit: []string{"PUT lxc/200/config cores=3", "POST lxc/200/status/stop"}, vmid: 200, want: keys{"cores": "3"}},
		"restarting": {given: []string{"POST qemu/100/status/start"}, task: "vm: {name: vm, cores: 2, allow: [restart]}", before: "POST .*/reboot",
			edit: []string{"PUT qemu/100/config sockets=2"}, vmid: 100, want: keys{"cores": "2", "sockets": "2"}},
		"restarting a container that is stopped after our write": {given: []string{"POST lxc/200/status/start"},
			task: "container: {name: ct, state: started, features: {nesting: true}, allow: [restart]}", before: "GET .*/status/current",
			edit: []string{"POST lxc/200/status/stop"}, vmid: 200, want: keys{"features": "nesting=1"}},
		"migrating": {task: "vm: {name: vm, node: pve2, migrate: true}", before: "POST .*/migrate",
			edit: []string{"PUT qemu/100/config scsi2=local-lvm:1"}, vmid: 100, want: keys{"scsi2": "^local-lvm:"}},
		"migrating a VM that moves while it is looked at": {task: "vm: {name: vm, node: pve2, migrate: true}", before: "GET .*/100/snapshot",
			edit: []string{"POST qemu/100/migrate target=pve2"}, vmid: 100, want: keys{"name": "vm"}},
		"cloning to a VMID that is taken on another node": {task: "vm: {name: new, vmid: 300, clone: {source: vm}}", before: "POST .*/clone",
			edit: []string{"POST /nodes/pve2/qemu vmid=300 name=theirs"}, vmid: 300, want: keys{"name": "theirs"}, refusal: "is not called new"},
		"converting": {task: "vm: {name: vm, template: true}", before: "POST .*/template",
			edit: []string{"PUT qemu/100/config scsi2=local-lvm:1"}, vmid: 100, want: keys{"template": "1", "scsi2": "^local-lvm:base-"}},
		"joining a pool": {task: "vm: {name: vm, pool: a}", before: "PUT /pools",
			edit: []string{"PUT qemu/100/config cores=3", "PUT /pools poolid=a vms=100"}, vmid: 100, want: keys{"cores": "3"}},
		"destroying a VM that gets protected": {task: "vm: {name: vm, state: absent}", before: "DELETE ",
			edit: []string{"PUT qemu/100/config protection=1"}, vmid: 100, want: keys{"protection": "1"}, refusal: "protect"},
		"finding a VM that migrates between two lists": {given: []string{"POST /nodes/pve2/qemu vmid=300 name=far"},
			task: "vm: {name: far, node: pve1, cores: 2}", before: "GET /nodes/pve2/qemu ",
			edit: []string{"POST /nodes/pve2/qemu/300/migrate target=pve1"}, vmid: 300, want: keys{"cores": "2"}},
		// PVE's destroy takes no digest. The search for borrowers, which may take long, must not widen that gap.
		"destroying a VM whose VMID is reused": {task: "vm: {name: vm, state: absent}", before: "GET .*/101/(pending|config)",
			edit: []string{"DELETE qemu/100", "POST qemu vmid=100 name=theirs scsi0=local-lvm:1"}, vmid: 100, want: keys{"name": "theirs"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := twoOfEach(t)
			c.byHand(tc.given...)
			var contents []pvesim.Volume
			result := c.overtaken(tc.task, tc.before, func() {
				c.byHand(tc.edit...)
				contents = c.Volumes()
			})
			require.Equal(t, tc.refusal != "", result.Failed(), result.Text("msg"))
			require.Contains(t, result.Text("msg"), tc.refusal)
			for key, pattern := range tc.want {
				assert.Regexp(t, pattern, c.Config(tc.vmid)[key], key)
			}
			assert.ElementsMatch(t, dataOf(contents), dataOf(c.Volumes()), "the volumes' contents")
			if tc.refusal == "" {
				c.Settled(moduletest.Parse(tc.task))
			}
		})
	}
}

func dataOf(volumes []pvesim.Volume) (data []string) {
	for _, v := range volumes {
		data = append(data, v.Data)
	}
	return data
}

// A VMID that comes free while one fork is between its read and its write must not lead a second to make a twin.
func TestNoTwinWhenALowerVMIDComesFree(t *testing.T) {
	t.Parallel()
	c := &track{Cluster: moduletest.New(t, pvesim.Options{})}
	c.byHand("POST qemu vmid=100 name=old")
	const text = "vm: {name: g}"
	var second moduletest.Result
	first := c.overtaken(text, http.MethodPost, func() {
		c.Intercept(nil)
		c.byHand("DELETE qemu/100")
		second = moduletest.Run(t.Context(), c.Login, moduletest.Parse(text), false)
	})
	require.False(t, first.Failed() || second.Failed(), first.Text("msg")+second.Text("msg"))
	c.holds(0, "g")
	require.Equal(t, first.Text("vmid"), second.Text("vmid"))
}

func TestAGuestThatIsFinishedBetweenTwoOfOurReads(t *testing.T) {
	t.Parallel()
	c := &track{Cluster: moduletest.New(t, pvesim.Options{})}
	c.byHand("POST /pools poolid=a")
	result := c.overtaken("vm: {name: g, pool: a}", "GET /nodes/localhost/qemu", func() {
		assert.Eventually(t, func() bool {
			return slices.ContainsFunc(c.Requests(), func(r pvesim.Request) bool { return r.Path == "/cluster/resources" && r.Status != 0 })
		}, time.Minute, time.Millisecond)
		c.byHand("POST qemu vmid=100 name=g pool=a")
	})
	require.False(t, result.Failed(), result.Text("msg"))
	require.Empty(t, c.Writes())
}
