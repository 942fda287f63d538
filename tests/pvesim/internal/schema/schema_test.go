package schema_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/schema"
)

var device = schema.Object{
	"model":   schema.Enum("e1000", "virtio").Required().DefaultKey(),
	"virtio":  schema.Alias("macaddr").KeyAlias("model"),
	"macaddr": schema.Format("mac-addr"),
	"zone":    schema.String().Required(),
	"size":    schema.Format("disk-size"),
	"active":  schema.Bool(),
}

func TestPropertyStringsPrintInPVEsOrder(t *testing.T) {
	for text, want := range map[string]string{
		"size=1024MiB,active=Yes,,zone=a,e1000": "e1000,zone=a,active=1,size=1G",
		"zone=a,virtio=BC:24:11:00:00:01":       "virtio=BC:24:11:00:00:01,zone=a",
		"model=virtio,zone=a=b,size=1.5G":       "virtio,zone=a=b,size=1536M",
	} {
		values, err := device.Parse(schema.V92, text)
		require.NoError(t, err)
		assert.Equal(t, want, device.Print(values))
	}
}

func TestPropertyStringErrors(t *testing.T) {
	for text, want := range map[string]string{
		"virtio,zone=":                    "missing key in comma-separated list property",
		"virtio,e1000":                    "duplicate key in comma-separated list property: model",
		"e1000,virtio=BC:24:11:00:00:01":  "key alias 'model' is already defined",
		"virtio":                          "format error\nnet0.zone: property is missing and it is not optional",
		"virtio=01:00:00:00:00:00,zone=a": "format error\nnet0.macaddr: invalid format - value does not look like a valid unicast MAC address\n",
	} {
		_, err := device.ParseAt(schema.V92, "net0", text)
		assert.EqualError(t, err, want, text)
	}
}

func TestParametersFollowTheRelease(t *testing.T) {
	o := schema.Object{
		"new": schema.Bool().Since(schema.V91), "old": schema.Bool().Until(schema.V90),
		"memory": schema.String().Before(schema.V81, schema.Int()),
	}
	sent := url.Values{"new": {"1"}, "old": {"1"}, "memory": {"current=512"}}
	for version, want := range map[schema.Version][]string{
		schema.V80: {"memory", "new"}, schema.V84: {"new"}, schema.V90: {"new", "old"}, schema.V91: {"old"},
	} {
		_, problems := o.Validate(version, sent)
		assert.Equal(t, want, schema.Values(problems).Keys(), version)
	}
}

func TestRepeatedParameters(t *testing.T) {
	o := schema.Object{"name": schema.String(), "tags": schema.Format("pve-tag-list"), "ids": schema.Array(schema.Int().Max(5))}
	values, problems := o.Validate(schema.V92, url.Values{"name": {"a", "b"}, "tags": {"a", "b"}, "ids": {"5", "6"}})
	assert.Equal(t, schema.Problems{
		"name": "type check ('string') failed - got ARRAY", "ids[1]": "value must have a maximum value of 5",
	}, problems)
	assert.Equal(t, []string{"a", "b"}, schema.SplitList(values["tags"]))
}
