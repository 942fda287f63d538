package site_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestAPoolGrantsPrivilegesOnTheGuestsThatEarlierEntriesPutIntoIt(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/pools", "poolid=team")
	c = c.AsToken("small", map[string]string{
		"/pool/team": "Pool.Audit,VM.Audit,VM.Allocate,VM.Clone,VM.Config.Options,VM.Config.Disk", "/storage": "Datastore.Audit,Datastore.AllocateSpace",
	})
	_, failures := converge(c, []string{
		"vm: {name: base, vmid: 900, pool: team, template: true, disks: {scsi0: 'local-lvm:1'}}",
		"vm: {name: web, vmid: 100, pool: team, clone: base}",
		"disk: {guest: web, slot: scsi1, storage: local-lvm, size: 1}",
	})
	require.Empty(t, failures)
	assert.Contains(t, c.Config(100)["scsi1"], "vm-100-disk-1")
}

func TestAMissingPrivilegeOfOneEntryStopsTheWholeSite(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{}).AsToken("small", map[string]string{"/vms": "VM.Audit,VM.Allocate,VM.Config.Options", "/storage": "Datastore.Audit"})
	_, failures := converge(c, []string{"vm: {name: web}", "disk: {guest: web, slot: scsi1, storage: local-lvm, size: 1}"})
	assert.Contains(t, failures, "Datastore.AllocateSpace on /storage/local-lvm")
	assert.Empty(t, c.Writes())
}
