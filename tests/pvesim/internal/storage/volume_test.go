package storage_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/storage"
	"idem.pve/tests/pvesim/internal/storage/storagetest"
)

func everyType(t *testing.T) storagetest.Rig {
	t.Helper()
	r := storagetest.New(t, core.Options{})
	r.Do("POST /storage storage=tank type=zfspool pool=tank", "POST /storage storage=ceph type=rbd pool=rbd",
		"POST /storage storage=vg type=lvm vgname=vg", "POST /storage storage=nas type=nfs server=nas export=/x")
	return r
}

func TestLifeOfAVolume(t *testing.T) {
	for id, want := range map[string]struct {
		size                int64
		volume, base, clone string
		baseIsHeld          bool
	}{
		"nfs": {storage.GiB + storage.KiB, "nfs:900/vm-900-disk-0.raw", "nfs:900/base-900-disk-0.raw",
			"nfs:900/base-900-disk-0.raw/100/vm-100-disk-0.qcow2", true},
		"local-lvm": {storage.GiB + 4*storage.MiB, "local-lvm:vm-900-disk-0", "local-lvm:base-900-disk-0", "local-lvm:vm-100-disk-0", false},
		"tank":      {storage.GiB + storage.MiB, "tank:vm-900-disk-0", "tank:base-900-disk-0", "tank:base-900-disk-0/vm-100-disk-0", true},
		"ceph":      {storage.GiB + storage.MiB, "ceph:vm-900-disk-0", "ceph:base-900-disk-0", "ceph:base-900-disk-0/vm-100-disk-0", true},
	} {
		t.Run(id, func(t *testing.T) {
			r := everyType(t)
			volid, err := r.Disks.Alloc("pve1", id, 900, "", "", storage.GiB+1)
			require.NoError(t, err)
			require.Equal(t, want.volume, volid)
			size, err := r.Disks.Size("pve1", volid)
			require.NoError(t, err)
			require.Equal(t, want.size, size)
			data := r.Data()[volid]

			_, err = r.Disks.LinkedClone("pve1", volid, "", 100)
			require.ErrorContains(t, err, "only works on base images")
			_, err = r.Disks.CreateBase("pve1", volid)
			require.NoError(t, err)
			_, err = r.Disks.LinkedClone("pve1", want.base, "", 100)
			require.NoError(t, err)
			require.Equal(t, map[string]string{want.base: data, want.clone: data}, r.Data())

			require.Equal(t, want.baseIsHeld, r.Disks.Free("pve1", want.base) != nil)
			renamed, err := r.Disks.Rename("pve1", want.clone, 101)
			require.NoError(t, err)
			require.Equal(t, 101, r.Disks.Owner(renamed))
			require.Equal(t, data, r.Data()[renamed])
			require.NotContains(t, r.Data(), want.clone)
		})
	}
}

func TestAReusedNameHasOtherData(t *testing.T) {
	r := everyType(t)
	const allocate, volid = "POST storage/local-lvm/content vmid=100 filename=vm-100-disk-0 size=1G", "local-lvm:vm-100-disk-0"
	r.Do(allocate)
	before := r.Data()[volid]
	r.Do("DELETE storage/local-lvm/content/"+volid, allocate)
	require.NotEqual(t, before, r.Data()[volid])
}

func TestOnlySharedVolumesAreOnEveryNode(t *testing.T) {
	r := everyType(t)
	for id, shared := range map[string]bool{"local-lvm": false, "tank": false, "vg": false, "ceph": true, "nfs": true, "nas": true} {
		volid, err := r.Disks.Alloc("pve1", id, 100, "", "", storage.GiB)
		require.NoError(t, err)
		_, err = r.Disks.Lookup("pve2", volid)
		require.Equal(t, shared, err == nil, id)
	}
}

func TestThickStorageRunsOut(t *testing.T) {
	r := everyType(t)
	require.NoError(t, r.Disks.SetCapacity("vg", 3*storage.GiB))
	r.Do("POST storage/vg/content vmid=100 filename=vm-100-a size=2G")
	require.Contains(t, r.Get("storage/vg/status"), `"avail":1073741824`)
	r.Refuses("POST storage/vg/content vmid=100 filename=vm-100-b size=2G", "not enough free space")
}

func TestStorageDefinitions(t *testing.T) {
	r := everyType(t)
	r.Refuses("POST /storage storage=tank type=zfspool pool=tank", "storage ID 'tank' already defined")
	r.Refuses("POST /storage storage=other type=zfspool", "missing value for required option 'pool'")
	r.Refuses("PUT /storage/tank pool=other", "fixed parameter 'pool'")

	r.Do("PUT /storage/tank nodes=pve2", "PUT /storage/vg disable=1", "PUT /storage/local content=iso")
	r.Refuses("GET storage/tank/content", "storage 'tank' is not available on node 'pve1'")
	r.Refuses("GET storage/vg/content", "storage 'vg' is disabled")
	require.Equal(t, "[]", r.Get("storage/local/content content=snippets"))

	r.Do("PUT /storage/tank delete=nodes", "GET storage/tank/content")
}

func TestPrivileges(t *testing.T) {
	r := everyType(t)
	r.Do("POST storage/local-lvm/content vmid=100 filename=vm-100-a size=1G")
	auditor := r.As("Datastore.Audit", "Datastore.AllocateTemplate")

	listed := auditor.Get("storage/local/content")
	require.Contains(t, listed, "debian-12.iso")
	require.NotContains(t, listed, "user.yaml")
	require.Equal(t, "[]", auditor.Get("storage/local-lvm/content"))
	require.Contains(t, r.As("Datastore.Audit", "VM.Config.Disk").Get("storage/local-lvm/content"), "vm-100-a")

	auditor.Refuses("DELETE storage/local/content/iso/debian-12.iso", "(/storage/local, Datastore.Allocate)")
	auditor.Refuses("GET /storage/local", "(/storage/local, Datastore.Allocate)")
	auditor.Refuses("POST storage/local/download-url content=iso filename=a.iso url=http://127.0.0.1/a.iso", "Permission check failed")
}
