// Package fleets tests what reads many guests at once: guest_info, the inventory's hosts, and export.
package fleets

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/ansible"
	"idem.pve/internal/registry"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

type (
	lines  = []string
	object = map[string]any
)

func addVM(c *moduletest.Cluster, node string, vmid int, params ...string) {
	c.T.Helper()
	c.Do("POST", "/nodes/"+node+"/qemu", append(params, fmt.Sprint("vmid=", vmid))...)
}

func addContainer(c *moduletest.Cluster, node string, vmid int, params ...string) {
	c.T.Helper()
	c.Do("POST", "/nodes/"+node+"/lxc", append(params, fmt.Sprint("vmid=", vmid), "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")...)
}

// shop returns two nodes with a template, two VMs and a container.
func shop(t *testing.T) *moduletest.Cluster {
	t.Helper()
	c := moduletest.New(t, pvesim.Options{Nodes: 2, TimeScale: 1}) // PVE keeps the names of a dead node's guests for minutes
	c.Do("POST", "/pools", "poolid=prod")
	addVM(c, "pve1", 900, "name=base", "template=1")
	addVM(c, "pve2", 1000, "name=web-2", "tags=web", "pool=prod")
	addVM(c, "pve1", 100, "name=web-1", "tags=web;front-end", "pool=prod", "agent=1", "ostype=l26", "scsi0=local-lvm:2,discard=on",
		"net0=virtio,bridge=vmbr0,tag=20", "ide2=local-lvm:cloudinit", "ipconfig0=ip=192.0.2.11/24", "start=1")
	addContainer(c, "pve2", 200, "hostname=db", "tags=db", "net0=name=eth0,bridge=vmbr0,ip=192.0.2.20/24", "start=1")
	return c
}

// call runs guest_info or the inventory, written as in a site file.
func call(c *moduletest.Cluster, text string) moduletest.Result {
	c.T.Helper()
	task := moduletest.Parse(text)
	task.Args["_idem_module"] = task.Module
	args, err := json.Marshal(task.Args)
	require.NoError(c.T, err)
	c.ResetRequests()
	result := moduletest.Result(ansible.Run(c.T.Context(), registry.Callable, args, func(name string) string { return c.Login[name] }, nil))
	require.Empty(c.T, c.Writes())
	require.False(c.T, result.Changed())
	return result
}

// items returns the mappings of a list in a result that is no failure.
func items(t testing.TB, result moduletest.Result, path string) []moduletest.Result {
	t.Helper()
	require.False(t, result.Failed(), result.Text("msg"))
	list, ok := result.At(path).([]any)
	require.True(t, ok, "%s is no list in %v", path, result)
	all := make([]moduletest.Result, len(list))
	for i, item := range list {
		all[i], _ = item.(object)
	}
	return all
}

// column returns the values at a path in each mapping, with spaces between them.
func column(all []moduletest.Result, path string) string {
	var values lines
	for _, item := range all {
		values = append(values, item.Text(path))
	}
	return strings.Join(values, " ")
}
