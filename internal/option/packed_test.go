package option_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

func TestPythonsNotationIsRead(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": "x,y=z",}`:                      `{"a": "x,y=z"}`,
		"{\"a\": [1, 2.5,\n],\n}\n":            `{"a": [1, 2.5]}`,
		`[{'a': True, 'b': False, 'c': None}]`: `[{"a": true, "b": false, "c": null}]`,
		`{'a': 'True, None,}', "b": "it's",}`:  `{"a": "True, None,}", "b": "it's"}`,
		`{'a': 'it\'s "so"\n\xe9é\\ \d'}`:      `{"a": "it's \"so\"\néé\\ \\d"}`,
		`{"a": "\ud83d\ude00", "b": "\'",}`:    `{"a": "😀", "b": "'"}`,
	} {
		value, err := option.Unpack(text)
		require.NoError(t, err, text)
		got, err := json.Marshal(value)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), text)
	}
	for _, text := range []string{`{a: 1}`, `[,]`, `[1,,]`, `{'a': 'b}`, `{'a': 1} {}`, `[Nonesuch]`} {
		_, err := option.Unpack(text)
		assert.ErrorContains(t, err, "looks like JSON but is not", text)
	}
}

func TestEveryCollectionMayComeAsText(t *testing.T) {
	want, err := decode(t, `"networks": {"net0": "virtio,bridge=vmbr0"}, "extra": {"a": true}, "tags": ["a", "b"], "cloud_init": {"user": "ann"}`)
	require.NoError(t, err)
	got, err := table.Decode(map[string]any{
		"networks": `{"net0":"virtio,bridge=vmbr0",}`, "extra": `{'a': True}`, "tags": `['a', 'b',]`, "cloud_init": `{'user': 'ann'}`,
	}, option.Input{})
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
