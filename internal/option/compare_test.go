package option_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

func TestEqual(t *testing.T) {
	for _, tc := range []struct {
		name, want, live string
		equal            bool
	}{
		{"onboot", "0", "", true},
		{"onboot", "1", "", false},
		{"onboot", "1", "on", true},
		{"cores", "", "1", true},
		{"limit", "0", "", false},
		{"limit", "1.5", "1.50", true},
		{"memory", "2048", "current=2048", true},
		{"notes", "a\nb", "a\nb\n", true},
		{"tags", "a;b", "b,a", true},
		{"tags", "", " ", true},
		{"tags", "a", "a;b", false},
		{"codes", "1,2", "2,1", false},
	} {
		assert.Equal(t, tc.equal, table.Find(tc.name).Equal(tc.want, tc.live), "%+v", tc)
	}
	lenient := option.Option{Type: option.String, Same: strings.EqualFold}
	assert.True(t, lenient.Equal("a", "A"))
}

func TestShowAndExport(t *testing.T) {
	assert.Equal(t, "onboot: (none) -> true", table.Find("onboot").Change("onboot", "", "1").String())
	assert.Equal(t, "tags: [a] -> [a, b]", table.Find("tags").Change("tags", "a", "b;a").String())
	assert.Equal(t, "password: ******** -> ********", table.Find("password").Change("password", "old", "new").String())
	assert.True(t, table.Find("notes").Change("notes", "a", "b").Lines)

	assert.Equal(t, true, table.Find("onboot").Export("yes"))
	assert.Equal(t, 2048, table.Find("memory").Export("current=2048"))
	assert.Equal(t, []string{"a", "b"}, table.Find("tags").Export("b;a"))
}

func TestSSHKeysAreEscapedForPVE(t *testing.T) {
	_, keys := table.Locate("sshkeys")
	sent := keys.Text([]string{publicKey})
	assert.Regexp(t, `^[\w.%-]+$`, sent)
	assert.Contains(t, sent, "%20a%2Bb%40example.org")
	assert.Equal(t, []string{publicKey}, keys.Export(sent))
	assert.True(t, keys.Equal(sent, sent+"%0A"))
}

func TestLocate(t *testing.T) {
	for key, want := range map[string]string{
		"hostname": "name", "allow-ksm": "allow_ksm", "net2": "networks.net2", "ciuser": "cloud_init.user",
		"ipconfig1": "cloud_init.ipconfig.net1", "cicustom": "cloud_init",
		"net4": "", "name": "", "force": "", "user": "", "": "",
	} {
		path, o := table.Locate(key)
		assert.Equal(t, want, path, key)
		assert.Equal(t, want == "", o == nil, key)
	}
	_, spread := table.Locate("cicustom")
	assert.Equal(t, "user_data", spread.Fields.Find("user").Name)
	assert.Equal(t, []string{"user_data"}, table.Find("cloud_init").Fields.Find("user_data").Names())
}

func TestPropertyStringsKeepUnknownKeys(t *testing.T) {
	networks := table.Find("networks")
	props, err := networks.ParseProps("e1000,mac=BC:24:11:00:00:01,future=1")
	require.NoError(t, err)
	text, err := props.Format(networks.BareKey())
	require.NoError(t, err)
	assert.Equal(t, "e1000,future=1,macaddr=BC:24:11:00:00:01", text)
}

func TestKeyedFieldIsWrittenWithItsKey(t *testing.T) {
	boot := table.Find("boot")
	props, err := boot.ParseProps("scsi0;net0")
	require.NoError(t, err)
	text, err := props.Format(boot.BareKey())
	require.NoError(t, err)
	assert.Equal(t, "order=scsi0;net0", text)
}

func TestGate(t *testing.T) {
	for _, tc := range []struct{ members, release, want string }{
		{`"allow_ksm": false`, "9.0.3", "allow_ksm: needs PVE 9.1 or later"},
		{`"allow_ksm": false`, "9.1.0", ""},
		{`"allow_ksm": false`, "10.0.1", ""},
		{`"heads": 2`, "8.4.1", ""},
		{`"heads": 2`, "9.0.0", "heads: was dropped in PVE 9.0"},
		{`"flags": ["old"]`, "8.0.3", ""},
		{`"flags": ["old", "new"]`, "8.2.2", "flags: needs PVE 8.3 or later"},
		{`"networks": {"wifi0": {"channel": 6}}`, "8.1.4", "networks.wifi0.channel: needs PVE 8.2 or later"},
	} {
		values, err := decode(t, tc.members)
		require.NoError(t, err)
		release, err := pve.ParseVersion(tc.release)
		require.NoError(t, err)
		if err := table.CheckRelease(values, func() pve.Version { return release }); tc.want == "" {
			assert.NoError(t, err, "%+v", tc)
		} else {
			assert.ErrorContains(t, err, tc.want)
		}
	}
}

func TestGateAsksForTheVersionOnlyIfItMatters(t *testing.T) {
	values, err := decode(t, `"cores": 2, "flags": ["old"], "networks": {"net0": "virtio"}`)
	require.NoError(t, err)
	assert.NoError(t, table.CheckRelease(values, func() pve.Version {
		t.Error("the version was asked for")
		return pve.Version{}
	}))
}
