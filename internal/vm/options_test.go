package vm

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

func TestConfigOptionSpellings(t *testing.T) {
	type fields = map[string]any
	for _, tc := range []struct {
		name string
		raw  any
		want string
	}{
		{"boot", []any{"scsi0", "ide2"}, `{"order":["scsi0","ide2"]}`},
		{"boot", "scsi0;net0", `{"order":["scsi0","net0"]}`},
		{"boot", "cdn", `{"legacy":"cdn"}`},
		{"agent", true, `{"enabled":"1"}`},
		{"agent", "1,freeze-fs=0", `{"enabled":"1","freeze_fs":"0"}`},
		{"hotplug", true, `["disk","network","usb"]`},
		{"hotplug", false, `["0"]`},
		{"hotplug", []any{}, `["0"]`},
		{"hotplug", "usb,CPU", `["cpu","usb"]`},
		{"keyboard", false, `"no"`},
		{"balloon", json.Number("0"), `"0"`},
		{"cpu", "host,flags=+aes;-pcid", `{"cputype":"host","flags":["+aes","-pcid"]}`},
		{"serial", fields{"serial0": "socket"}, `{"serial0":{"device":"socket"}}`},
		{"networks", fields{"net0": "e1000=bc:24:11:00:00:01"}, `{"net0":{"mac":"BC:24:11:00:00:01","model":"e1000"}}`},
		{"cloud_init", fields{"ipconfig": fields{"net0": "ip=DHCP,ip6=2001:DB8:0::1/64"}},
			`{"ipconfig":{"net0":{"ip":"dhcp","ip6":"2001:db8::1/64"}}}`},
	} {
		values, err := configOptions.Decode(fields{tc.name: tc.raw}, option.Input{})
		require.NoError(t, err)
		got, err := json.Marshal(values[tc.name])
		require.NoError(t, err)
		assert.JSONEq(t, tc.want, string(got), "%s: %v", tc.name, tc.raw)
	}
}

func TestConfigOptionMistakes(t *testing.T) {
	address := func(text string) any { return map[string]any{"ipconfig": map[string]any{"net0": text}} }
	for _, tc := range []struct {
		name string
		raw  any
		want string
	}{
		{"name", "web_1", "a DNS name"},
		{"tags", "a/b", "a tag of"},
		{"boot", "disk", "the slot of a device"},
		{"hotplug", "0,usb", "keep one or the other"},
		{"machine", "i440fx", "pc, q35"},
		{"cloud_init", address("ip=192.0.2.10"), "with a prefix length"},
		{"cloud_init", address("ip=192.0.2.300/24"), "an IPv4 address"},
		{"cloud_init", address("gw=192.0.2.1/24"), "without a prefix length"},
		{"cloud_init", address("ip6=192.0.2.1/24"), "an IPv6 address"},
		{"cloud_init", map[string]any{"user_data": "files/user.yml"}, "the volume ID of a snippet"},
	} {
		_, err := configOptions.Decode(map[string]any{tc.name: tc.raw}, option.Input{})
		assert.ErrorContains(t, err, tc.want, "%s: %v", tc.name, tc.raw)
	}
}

func TestConfigOptionsEqualWhatPVEStores(t *testing.T) {
	const uuid = "5b0f2f0e-7c5e-4a43-9d0b-0123456789ab"
	for _, tc := range []struct {
		name, want, live string
		equal            bool
	}{
		{"hotplug", "disk,network,usb", "1", true},
		{"hotplug", "disk,network,usb", "", true},
		{"hotplug", "0", "", false},
		{"vmgenid", "1", uuid, true},
		{"vmgenid", "1", "", false},
		{"vmgenid", "0", uuid, false},
		{"cpuunits", "20000", "10000", true},
		{"cpuunits", "200", "10000", false},
	} {
		assert.Equal(t, tc.equal, configOptions.Find(tc.name).Equal(tc.want, tc.live), "%+v", tc)
	}
	host := configOptions.Find("hostpci").Fields.Find("host")
	assert.True(t, host.Equal("01:00.0;01:00.1", "0000:01:00.0;0000:01:00.1"))
	assert.False(t, host.Equal("01:00.0", "10000:01:00.0"))
}
