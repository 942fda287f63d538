package pve

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"20G": 20 * GiB, "20GB": 20 * GiB, "20GiB": 20 * GiB, "20g": 20 * GiB, "20Gi": 20 * GiB, "20 G": 20 * GiB,
		"20": 20 * GiB, "020": 20 * GiB, "0.5T": 512 * GiB, ".5": 512 * MiB, "25088M": 25088 * MiB, "512B": 512, "0": 0,
		"0.1K": 103, "9007199254740993B": 9007199254740993,
	} {
		got, err := ParseSize(" "+text+"\r\n", GiB)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"": "such as 20G", "G": "such as 20G", "1e3": "such as 20G", "20X": "such as 20G", "1/2": "such as 20G",
		"-1G": "negative", "+5G": "every run", "1,5G": "1.5G", "8388608T": "too large",
	} {
		_, err := ParseSize(text, GiB)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestSizeString(t *testing.T) {
	for size, want := range map[Size]string{0: "0", 1000: "1000", 528 * KiB: "528K", 1536 * MiB: "1536M", 32 * GiB: "32G", 2048 * TiB: "2048T"} {
		assert.Equal(t, want, size.String())
	}
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"20G", "0.5 TiB", "1,5G", "+1", "9223372036854775807", "9223372036854775808", ".1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text, 1)
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, size, Size(0))
		again, err := ParseSize(size.String(), 1)
		require.NoError(t, err)
		require.Equal(t, size, again)
	})
}

func TestProps(t *testing.T) {
	props, err := ParseProps("ssd=1, local:vm-1-disk-0,,future=a=b;c ,\r\n", "file")
	require.NoError(t, err)
	assert.Equal(t, Props{"file": "local:vm-1-disk-0", "ssd": "1", "future": "a=b;c"}, props)

	for want, props := range map[string]Props{
		"v,aio=native,ssd=1":       {"ssd": "1", "file": "v", "aio": "native"},
		"file=/dev/a=b,aio=native": {"file": "/dev/a=b", "aio": "native"},
		"":                         nil,
	} {
		got, err := props.Format("file")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestBadProps(t *testing.T) {
	for text, want := range map[string]string{
		"a=1,a=2": "twice", "x,file=y": "twice", "x,y": "twice", "a=": "no value", "=1": "key is missing", "a=1\nb": "line break",
	} {
		_, err := ParseProps(text, "file")
		assert.ErrorContains(t, err, want, text)
	}
	_, err := ParseProps("dhcp", "")
	require.ErrorContains(t, err, "key=value")

	for _, props := range []Props{{"a": "1,b=2"}, {"file": "x\ny"}, {"a": ""}, {"a=1,b": "2"}, {"": "x"}} {
		_, err := props.Format("file")
		assert.Error(t, err, "%q", props)
	}
}

func FuzzProps(f *testing.F) {
	f.Add("virtio=BC:24:11:AA:BB:CC,bridge=vmbr0", "model")
	f.Add("local-lvm:32, ssd=1,", "file")
	f.Add("file=/dev/a=b", "file")
	f.Add("a=,=b\n", "")
	f.Fuzz(func(t *testing.T, text, bareKey string) {
		props, err := ParseProps(text, bareKey)
		if err != nil {
			return
		}
		formatted, err := props.Format(bareKey)
		require.NoError(t, err)
		again, err := ParseProps(formatted, bareKey)
		require.NoError(t, err)
		require.Equal(t, props, again)
	})
}

type volumeFacts struct {
	storage           string
	owner             int
	base              VolumeID
	format            string
	isBase, cloudInit bool
}

var volumes = map[VolumeID]volumeFacts{
	"lvm:vm-100-disk-0":                                   {storage: "lvm", owner: 100, format: "raw"},
	"lvm:base-900-disk-0":                                 {storage: "lvm", owner: 900, format: "raw", isBase: true},
	"lvm:vm-100-cloudinit":                                {storage: "lvm", owner: 100, format: "raw", cloudInit: true},
	"lvm:cloudinit":                                       {storage: "lvm", format: "raw", cloudInit: true},
	"lvm:32":                                              {storage: "lvm", format: "raw"},
	"nfs:100/vm-100-cloudinit.qcow2":                      {storage: "nfs", owner: 100, format: "qcow2", cloudInit: true},
	"nfs:101/vm-100-disk-0.vmdk":                          {storage: "nfs", owner: 101, format: "vmdk"},
	"nfs:100/subvol-100-disk-0.subvol":                    {storage: "nfs", owner: 100, format: "subvol"},
	"nfs:900/base-900-disk-0.raw":                         {storage: "nfs", owner: 900, format: "raw", isBase: true},
	"nfs:900/base-900-disk-0.raw/100/vm-100-disk-0.qcow2": {storage: "nfs", owner: 100, format: "qcow2", base: "nfs:900/base-900-disk-0.raw"},
	"zfs:base-900-disk-0/vm-100-disk-0":                   {storage: "zfs", owner: 100, format: "raw", base: "zfs:base-900-disk-0"},
	"zfs:basevol-900-disk-0":                              {storage: "zfs", owner: 900, format: "subvol", isBase: true},
	"zfs:basevol-900-disk-0/subvol-100-disk-0":            {storage: "zfs", owner: 100, format: "subvol", base: "zfs:basevol-900-disk-0"},
	"local:iso/base-100-x.iso":                            {storage: "local", format: "raw"},
	"local:import/vm-100-disk-0.qcow2":                    {storage: "local", format: "qcow2"},
	"local:import/cloudinit.qcow2":                        {storage: "local", format: "qcow2"},
	"/dev/disk/by-path/pci-0000:00:1f.2":                  {format: "raw"},
	"/dev/pve/vm-100-disk-0":                              {format: "raw"},
	"none":                                                {format: "raw"},
	"cdrom":                                               {format: "raw"},
	"local:":                                              {format: "raw"},
}

func TestVolumeID(t *testing.T) {
	for id, want := range volumes {
		assert.Equal(t, want, volumeFacts{id.Storage(), id.Owner(), id.Base(), id.Format(), id.IsBase(), id.IsCloudInit()}, id)
		assert.Equal(t, want.storage != "", id.Valid(), id)
	}
}

func FuzzVolumeID(f *testing.F) {
	for id := range volumes {
		f.Add(string(id))
	}
	f.Fuzz(func(t *testing.T, text string) {
		id := VolumeID(text)
		require.Contains(t, []string{"raw", "qcow2", "vmdk", "subvol"}, id.Format())
		if !id.Valid() {
			require.Zero(t, id.Owner())
			require.False(t, id.IsBase() || id.IsCloudInit())
			return
		}
		require.Equal(t, text, id.Storage()+":"+id.Name())
		if base := id.Base(); base != "" {
			require.True(t, strings.HasPrefix(text, string(base)+"/"))
			require.Empty(t, base.Base())
		}
	})
}

const someTask UPID = "UPID:pve-2:00000C59:1000A1B2C:6B2EA89E:imgdel:100@local:root@pam!ci:"

func TestUPID(t *testing.T) {
	task, err := ParseUPID(string(someTask))
	require.NoError(t, err)
	assert.Equal(t, []string{"pve-2", "imgdel", "100@local"}, []string{task.Node(), task.Type(), task.ID()})

	task, err = ParseUPID("UPID:pve1:00000C59:000A1B2C:6B2EA89E:imgcopy::root@pam:")
	require.NoError(t, err)
	assert.Empty(t, task.ID())

	for _, bad := range []UPID{"", "UPID:pve1", someTask + "\n", "UPID:..:00000C59:000A1B2C:6B2EA89E:imgcopy::root@pam:"} {
		_, err := ParseUPID(string(bad))
		require.Error(t, err, bad)
		assert.Empty(t, bad.Node())
	}
}

func FuzzUPID(f *testing.F) {
	f.Add(string(someTask))
	f.Add("UPID:n:00000000:00000000:00000000:qmmove:1/a>2%:u@r:")
	f.Add("UPID::::::::")
	f.Fuzz(func(t *testing.T, text string) {
		task, err := ParseUPID(text)
		if err != nil {
			return
		}
		parts := strings.Split(text, ":")
		require.Equal(t, []string{parts[1], parts[5], parts[6]}, []string{task.Node(), task.Type(), task.ID()})
		require.Equal(t, 5, strings.Count(taskPath(task, "status"), "/"))
	})
}

func TestVersion(t *testing.T) {
	for text, want := range map[string]bool{
		"8.4": true, "8.4.0": true, "8.4-1": true, "8.10.1": true, "9": true, "9.0.0~11": true, "8.3.5": false, "7.4-17": false,
	} {
		version, err := ParseVersion(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, version.AtLeast("8.4"), text)
		assert.False(t, version.IsZero())
	}
	_, err := ParseVersion("latest")
	require.Error(t, err)
	assert.True(t, Version{}.IsZero())
	assert.False(t, Version{}.AtLeast("8.0"))
	assert.True(t, Version{}.AtLeast(""))
}

func TestText(t *testing.T) {
	var got []Text
	require.NoError(t, json.Unmarshal([]byte(`["a\nb", 12, 1.5, true, false, null, [1], {"a":1}]`), &got))
	assert.Equal(t, []Text{"a\nb", "12", "1.5", "1", "0", "", "[1]", `{"a":1}`}, got)

	for text, want := range map[Text]int64{"9007199254740993": 9007199254740993, "1.5e+15": 15e14, "-2.9": -2, "": 0, "NaN": 0, "1e99": 0} {
		assert.Equal(t, want, text.Int64(), text)
	}
	for text, want := range map[Text]bool{"1": true, "2": true, "Yes": true, "0": false, "": false, "off": false} {
		assert.Equal(t, want, text.Bool(), text)
	}
}
