package forks_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/proofs/internal/fork"
	"idem.pve/tests/pvesim"
)

// Somebody fills the place that a task has emptied, before the task has seen it empty.
func TestADestructionHasOneVictim(t *testing.T) {
	t.Parallel()
	const theirs = "POST qemu vmid=100 name=vm scsi0=nfs:1"
	for name, tc := range map[string]struct {
		given      []string
		task, edit string
		fault      pvesim.Fault
		refusal    string
	}{
		"a VMID":                         {task: "vm: {vmid: 100, state: absent}", edit: theirs},
		"a name":                         {task: "vm: {name: vm, state: absent}", edit: theirs},
		"a VMID, when the reply is lost": {task: "vm: {vmid: 100, state: absent}", edit: theirs, fault: pvesim.LoseReply, refusal: "may be a new guest"},
		"a name, when the reply is lost": {task: "vm: {name: vm, state: absent}", edit: theirs, fault: pvesim.LoseReply, refusal: "may be a new guest"},
		"a slot, when the reply is lost": {task: "disk: {guest: vm, slot: scsi1, state: absent}", edit: "PUT qemu/100/config scsi1=nfs:1",
			fault: pvesim.LoseReply, refusal: "since this task began"},
		"a mount that is borrowed after its detach": {task: "disk: {guest: ct, slot: mp0, state: absent}",
			edit: "PUT lxc/201/config mp0=local-lvm:vm-200-disk-1,mp=/a", fault: pvesim.LoseReply, refusal: "break_mounts"},
		"an unusedN, when the reply is lost": {given: []string{"PUT qemu/100/config delete=scsi0"},
			task: "disk: {guest: vm, slot: unused0, state: absent}", edit: "PUT qemu/100/config delete=scsi1", fault: pvesim.LoseReply, refusal: "unused0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := twoOfEach(t)
			c.byHand(tc.given...)
			var wrote, acted atomic.Bool
			contents := make(chan []pvesim.Volume, 1)
			c.Intercept(func(r pvesim.Request) pvesim.Fault {
				if r.Method != http.MethodGet && !wrote.Swap(true) {
					return tc.fault
				}
				if strings.Contains(r.Path, "/tasks") && wrote.Load() && !acted.Swap(true) {
					c.Idle()
					c.byHand(tc.edit)
					contents <- c.Volumes()
				}
				return pvesim.None
			})
			result := fork.Run(c.Cluster, moduletest.Parse(tc.task))
			require.True(t, acted.Load(), result.Text("msg"))
			require.Equal(t, tc.refusal != "", result.Failed(), result.Text("msg"))
			require.Contains(t, result.Text("msg"), tc.refusal)
			require.ElementsMatch(t, dataOf(<-contents), dataOf(c.Volumes()), "the volumes' contents")
		})
	}
}

// A rival destroys the guest just before our request, and a new one takes the VMID before we look again.
func TestADestructionThatWasOvertakenSparesTheNextGuest(t *testing.T) {
	t.Parallel()
	for task, edits := range map[string][2]string{
		"vm: {vmid: 100, state: absent}":        {"DELETE qemu/100", "POST qemu vmid=100 name=other scsi0=nfs:1"},
		"vm: {name: vm, state: absent}":         {"DELETE qemu/100", "POST qemu vmid=100 name=vm scsi0=nfs:1"},
		"container: {vmid: 200, state: absent}": {"DELETE lxc/200", "POST lxc/201/clone newid=200 hostname=ct full=1"},
	} {
		for name, fault := range map[string]pvesim.Fault{"it is gone": pvesim.None, "a lock timeout": pvesim.LockTimeout, "595": pvesim.Status595} {
			t.Run(task+", "+name, func(t *testing.T) {
				t.Parallel()
				c := twoOfEach(t)
				var sent, gone atomic.Bool
				theirs := sync.OnceValue(func() []pvesim.Volume {
					c.byHand(edits[1])
					return c.Volumes()
				})
				c.Intercept(func(r pvesim.Request) pvesim.Fault {
					if r.Method == http.MethodDelete && !sent.Swap(true) {
						c.byHand(edits[0])
						gone.Store(true)
						return fault
					}
					if gone.Load() && !strings.Contains(r.Path, "/tasks") {
						theirs()
					}
					return pvesim.None
				})
				result := fork.Run(c.Cluster, moduletest.Parse(task))
				require.Contains(t, result.Text("msg"), "may be a new guest")
				require.ElementsMatch(t, dataOf(theirs()), dataOf(c.Volumes()), "the volumes' contents")
			})
		}
	}
}

func TestADestructionThatDidNotRunIsTriedAgain(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		key   string // that somebody sets just before
		fault pvesim.Fault
	}{
		"a backup":                         {"lock", pvesim.None},
		"a backup and a broken connection": {"lock", pvesim.Refuse},
		"an edit that holds the lock":      {"description", pvesim.LockTimeout},
		"an edit and a 595":                {"description", pvesim.Status595},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := twoOfEach(t)
			var sent atomic.Bool
			var reads atomic.Int32
			c.Intercept(func(r pvesim.Request) pvesim.Fault {
				if r.Method == http.MethodDelete && !sent.Swap(true) {
					c.SetConfig(100, tc.key, "backup")
					return tc.fault
				}
				if sent.Load() && strings.HasSuffix(r.Path, "/100/pending") && reads.Add(1) == 3 && tc.key == "lock" {
					c.SetConfig(100, "lock", "")
				}
				return pvesim.None
			})
			result := fork.Run(c.Cluster, moduletest.Parse("vm: {name: vm, state: absent}"))
			require.False(t, result.Failed(), result.Text("msg"))
			require.Nil(t, c.Config(100))
		})
	}
}
