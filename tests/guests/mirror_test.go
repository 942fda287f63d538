package guests

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/pvesim"
)

func TestADiskThatUsesIOUringGoesToLVMOrCIFSOnlyWhileItsVMIsStopped(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		version, vm, to string
		needsStop       bool
	}{
		"asked for":           {"9.2", "scsi0=nfs:1,aio=io_uring", "thick", true},
		"to CIFS":             {"9.2", "scsi0=nfs:1,aio=io_uring", "share", true},
		"PVE 8's default":     {"8.4", "scsi0=local-lvm:1", "thick", true},
		"an old machine's":    {"9.2", "scsi0=nfs:1 machine=pc-q35-9.2", "thick", true},
		"a new machine":       {"9.2", "scsi0=nfs:1", "thick", false},
		"another aio":         {"8.4", "scsi0=nfs:1,aio=threads", "thick", false},
		"no default on CIFS":  {"8.4", "scsi0=share:1", "thick", false},
		"to any other target": {"8.4", "scsi0=nfs:1,aio=io_uring", "local-lvm", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, pvesim.Options{Version: tc.version}, "POST /storage storage=thick type=lvm vgname=two content=images",
				"POST /storage storage=share type=cifs server=127.0.0.1 share=vms content=images", "vm 100 start=1 "+tc.vm)
			clone := task(`vm: {vmid: 101, clone: {source: 100, storage: ` + tc.to + `}}`)
			move, steps := `disk: {guest: 100, slot: scsi0, storage: `+tc.to, lines{"move scsi0"}
			if tc.needsStop {
				_, err := c.Call("POST", "/nodes/pve1/qemu/100/move_disk", pairs{"disk": "scsi0", "storage": tc.to})
				assert.ErrorContains(t, err, "io_uring", "PVE's own answer")
				c.Refused(clone, false, "clone.storage", "io_uring", "stop it")
				c.Refused(task(move+`}`), true, "io_uring", "allow: [restart]")
				move, steps = move+`, allow: [restart]`, lines{"stop", "move scsi0", "start"}
			} else {
				c.Converge(clone)
			}
			result, _ := c.Converge(task(move + `}`))
			assert.Equal(t, steps, result.Steps())
		})
	}
}
