package container

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

func TestEnvironmentSpellings(t *testing.T) {
	const stored = "A=1\x00OPTS=-x a,b=c"
	env := configOptions.Find("env")
	for _, raw := range []any{
		map[string]any{"OPTS": "-x a,b=c", "A": json.Number("1"), "UNSET": nil},
		[]any{"OPTS=-x a,b=c", "A=1"},
		"\ufeffA=1\r\nOPTS=-x a,b=c\r\n",
		`{"A": 1, "OPTS": "-x a,b=c"}`,
		stored,
		env.Export(env.Text([]string{"A=1", "OPTS=-x a,b=c"})),
	} {
		values, err := configOptions.Decode(map[string]any{"env": raw}, option.Input{})
		require.NoError(t, err)
		assert.Equal(t, stored, env.Text(values["env"]))
	}
	assert.True(t, env.Equal(stored, "OPTS=-x a,b=c\x00A=1"))
	assert.False(t, env.Equal(stored, "A=1"))
}

func TestConfigOptionMistakes(t *testing.T) {
	for _, tc := range []struct {
		name string
		raw  any
		want string
	}{
		{"env", []any{"s3cret"}, "entry 1 must be NAME=value"},
		{"env", []any{"A=s3cret", "A=2"}, "A is given twice"},
		{"env", map[string]any{"A": "s3cret\nB=2"}, "A holds a line break"},
		{"env", map[string]any{"A": true}, "quote it"},
		{"password", "s3cr", "at least 5 characters"},
		{"ostemplate", "debian-12.tar.zst", "a volume ID"},
		{"nameservers", "192.0.2.300", "an IP address"},
		{"nameservers", "dns.example.org", "an IP address"},
		{"dev", map[string]any{"dev0": "/dev/../etc"}, "a path under /dev"},
		{"dev", map[string]any{"dev0": map[string]any{"mode": json.Number("432")}}, "quote it"},
	} {
		_, err := configOptions.Decode(map[string]any{tc.name: tc.raw}, option.Input{})
		require.ErrorContains(t, err, tc.want)
		assert.NotContains(t, err.Error(), "s3cr")
	}
}

func TestConfigOptionsTakeWhatPVETakes(t *testing.T) {
	_, err := configOptions.Decode(map[string]any{
		"nameserver": "192.0.2.53 2001:db8::53 ::1 ::ffff:192.0.2.1 fe80::1%eth0",
		"dev":        map[string]any{"dev0": "/dev/dri/renderD128,gid=104,mode=0660", "dev1": "/dev/disk/by-path/pci-0000:00:1f.2"},
		"features":   "nesting=1,mount=nfs;cifs",
		"networks":   map[string]any{"net0": "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:01,ip=192.0.2.10/24,ip6=auto,gw6=fe80::1,type=veth"},
	}, option.Input{})
	assert.NoError(t, err)
}
