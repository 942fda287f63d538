package safety_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/cluster"
	"idem.pve/internal/container"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/safety"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
	"idem.pve/pkg/pve"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A world is the stopped guest 100 with two volumes, and a task for it. 200 is of the same type, and 300 is a VM.
type world struct {
	t      *testing.T
	sim    *moduletest.Cluster
	reader *cluster.Reader
	task   *task.Task
	guest  *model.State
	backup cluster.Backup

	slot, otherSlot, freeSlot string
}

func newCluster(t *testing.T, guestType string) *moduletest.Cluster {
	c := moduletest.New(t, pvesim.Options{Nodes: 2})
	for _, vmid := range []string{"vmid=100", "vmid=200"} {
		if guestType == "vm" {
			c.Do("POST", "/nodes/pve1/qemu", vmid, "scsi1=local-lvm:1", "scsi2=local-lvm:1")
		} else {
			c.Do("POST", "/nodes/pve1/lxc", vmid, "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1", "mp1=local-lvm:1,mp=/a", "mp2=local-lvm:1,mp=/b")
		}
	}
	c.Do("POST", "/nodes/pve1/qemu", "vmid=300")
	return c
}

func newWorld(t *testing.T, sim *moduletest.Cluster, guestType string) *world {
	args, err := module.Connection.Decode(nil, option.Input{Getenv: func(name string) string { return sim.Login[name] }})
	require.NoError(t, err)
	client, err := pve.New(module.ClientConfig(args))
	require.NoError(t, err)
	t.Cleanup(client.CloseIdleConnections)
	kind, prefix := vm.Kind, "scsi"
	if guestType == "container" {
		kind, prefix = container.Kind, "mp"
	}
	w := &world{
		t: t, sim: sim, reader: &cluster.Reader{Client: client, Cache: &cluster.Cache{}},
		task: kind.NewTask(option.Values{"state": task.Present}), slot: prefix + "1", otherSlot: prefix + "2", freeSlot: prefix + "3",
	}
	w.guest = w.read(100)
	return w
}

func (w *world) read(vmid int) *model.State {
	result, err := w.reader.Find(w.t.Context(), cluster.Search{Type: w.task.Traits.Type, VMID: vmid})
	require.NoError(w.t, err)
	if w.guest != nil {
		return model.Existing(w.task.Traits, result.Guest, w.guest.Answers)
	}
	return model.Existing(w.task.Traits, result.Guest, cluster.NewAnswers())
}

func (w *world) snippetOnlyOnPVE1() string {
	require.NoError(w.t, os.WriteFile(w.sim.HostPath("pve1", "/var/lib/vz/snippets/hook.sh"), []byte("#!/bin/sh\n"), 0o700))
	return "local:snippets/hook.sh"
}

// objectionsTo returns the refusals and hazards of a plan whose one step has the effect.
func (w *world) objectionsTo(effect model.Effect) string {
	var objections []string
	require.NoError(w.t, w.reader.Answer(w.t.Context(), w.guest.Answers, func() {
		gate := safety.NewGate(w.task, w.guest.Copy(), nil, false)
		gate.Add(model.Op{Effects: []model.Effect{effect}})
		objections = nil
		for _, hazard := range gate.Close()[0].Hazards {
			objections = append(objections, fmt.Sprintf("%s: %s", hazard.Name, hazard.Reason))
		}
		if err := gate.Err(); err != nil {
			objections = append(objections, err.Error())
		}
	}))
	return strings.Join(objections, "\n")
}
