package option_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

func TestReleasesAreComparedAsNumbers(t *testing.T) {
	rows := option.Table{{Name: "flags", Type: option.Set, Since: "9.1", EnumSince: map[string]string{"a": "9.2", "b": "9.10", "c": "10.0"}}}
	gate := func(release string, flags ...string) error {
		version, err := pve.ParseVersion(release)
		require.NoError(t, err)
		return rows.CheckRelease(option.Values{"flags": flags}, func() pve.Version { return version })
	}
	assert.ErrorContains(t, gate("9.2", "a", "b"), "needs PVE 9.10")
	assert.ErrorContains(t, gate("9.10", "a", "b", "c"), "needs PVE 10.0")
	assert.NoError(t, gate("10.0", "a", "b", "c"))
}

func TestAnotherToolsValueGetsAHint(t *testing.T) {
	rows := option.Table{{Name: "state", Type: option.String, Enum: []string{"present"}, Hints: map[string]string{"template": "write `template: true`"}}}
	_, err := rows.Decode(map[string]any{"state": "Template"}, option.Input{})
	require.EqualError(t, err, "state: must be one of present; write `template: true` (got \"Template\")")
	_, err = rows.Decode(map[string]any{"state": "gone"}, option.Input{})
	require.EqualError(t, err, `state: must be one of present (got "gone")`)
}

func TestAListsErrorNamesItsFirstWrongWord(t *testing.T) {
	for members, want := range map[string]string{
		`"tags": ["ok", "z!", "a!"]`:          `tags: "z!" must be of the form \w+`,
		`"tags": "ok\npassword: a-s3cret"`:    `tags: a word on line 2 must be of the form \w+`,
		`"tags": ["ok\r\nfine\r\na-s3cret"]`:  `tags: a word on line 3 must be of the form \w+`,
		`"tags": "https://host/?a=b;-s3cret"`: `tags: an item must be of the form \w+`,
	} {
		_, err := decode(t, members)
		assert.EqualError(t, err, want)
	}
}
