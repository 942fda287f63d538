package option_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f a+b@example.org"

var table = option.Table{
	{Name: "name", Key: "hostname", Type: option.String, MaxLen: 8, Pattern: `[a-z0-9-]+`, Form: "a DNS name"},
	{Name: "id", Type: option.ID},
	{Name: "file", Type: option.LocalPath},
	{Name: "notes", Type: option.Text},
	{Name: "onboot", Type: option.Bool, Implied: "0"},
	{Name: "cores", Type: option.Int, Range: "1..8", Implied: "1"},
	{Name: "limit", Type: option.Float},
	{Name: "memory", Type: option.MiB},
	{Name: "size", Type: option.Size},
	{Name: "mode", Type: option.Quoted},
	{Name: "bios", Type: option.String, Enum: []string{"seabios", "ovmf"}},
	{Name: "discard", Type: option.Choice, Enum: []string{"on", "ignore"}},
	{Name: "tags", Type: option.Tags, Sep: ";", Pattern: `\w+`},
	{Name: "flags", Type: option.Set, Enum: []string{"old", "new"}, EnumSince: map[string]string{"new": "8.3"}},
	{Name: "allow_ksm", Key: "allow-ksm", Type: option.Bool, Since: "9.1"},
	{Name: "heads", Type: option.Int, Until: "9.0"},
	{Name: "password", Type: option.Verbatim, Secret: true, Pattern: `.{12,}`, Form: "long"},
	{Name: "codes", Type: option.List, Secret: true, Pattern: `\d+`},
	{Name: "force", Refuse: "use `allow`"},
	{Name: "extra", Type: option.Map},
	{Name: "boot", Type: option.Props, Fields: option.Table{
		{Name: "order", Type: option.List, Sep: ";", Bare: true, Keyed: true},
	}},
	{Name: "networks", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "net", Count: 4}, {Prefix: "wifi", Count: 1}}, Fields: option.Table{
		{Name: "model", Type: option.String, Bare: true, Default: "virtio"},
		{Name: "bridge", Type: option.String},
		{Name: "mac", Key: "macaddr", Type: option.MAC},
		{Name: "channel", Type: option.Int, Only: []string{"wifi"}, Since: "8.2"},
	}},
	{Name: "cloud_init", Type: option.Group, Fields: option.Table{
		{Name: "user", Key: "ciuser", Type: option.String},
		{Name: "ssh_keys", Key: "sshkeys", Type: option.EscapedSSHKeys, Sep: "\n"},
		{Name: "user_data", Key: "user", Within: "cicustom", Type: option.String},
		{Name: "meta_data", Key: "meta", Within: "cicustom", Type: option.String},
		{Name: "ipconfig", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "net", Key: "ipconfig", Count: 4}},
			Fields: option.Table{{Name: "ip", Type: option.String}}},
	}},
}

// arguments reads the inside of a JSON object as the front ends do.
func arguments(t *testing.T, members string) map[string]any {
	t.Helper()
	reader := json.NewDecoder(strings.NewReader("{" + members + "}"))
	reader.UseNumber()
	var raw map[string]any
	require.NoError(t, reader.Decode(&raw))
	return raw
}

func decode(t *testing.T, members string) (option.Values, error) {
	t.Helper()
	return table.Decode(arguments(t, members), option.Input{})
}

func TestSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		`{}`:                              {``, `"cores": null`, `"force": null`},
		`{"name":"web"}`:                  {`"name": "web"`, `"hostname": " web\r\n"`, `"Name": "\ufeffweb"`, `"name": "web", "hostname": null`},
		`{"allow_ksm":"1"}`:               {`"allow_ksm": true`, `"allow-ksm": "Yes"`, `"allow_ksm": 1`, `"allow_ksm": "on"`},
		`{"onboot":"0"}`:                  {`"onboot": false`, `"onboot": "False"`, `"onboot": 0`, `"onboot": "no"`},
		`{"id":"100"}`:                    {`"id": 100`, `"id": "100"`, `"id": 100.0`, `"id": "100.0"`},
		`{"id":"v1.0"}`:                   {`"id": "v1.0"`},
		`{"cores":"2"}`:                   {`"cores": 2`, `"cores": "2"`, `"cores": 2.0`, `"cores": " 02 "`},
		`{"limit":"0.5"}`:                 {`"limit": 0.5`, `"limit": "0.50"`, `"limit": ".5"`},
		`{"limit":"0"}`:                   {`"limit": 0`, `"limit": "-0"`},
		`{"memory":"2048"}`:               {`"memory": 2048`, `"memory": "2G"`, `"memory": "2gib"`, `"memory": "current=2048"`},
		`{"size":"512G"}`:                 {`"size": 512`, `"size": "512GB"`, `"size": "0.5T"`},
		`{"size":"100B"}`:                 {`"size": "100b"`},
		`{"bios":"ovmf"}`:                 {`"bios": "OVMF"`},
		`{"discard":"on"}`:                {`"discard": true`, `"discard": "on"`, `"discard": 1`},
		`{"discard":"ignore"}`:            {`"discard": false`, `"discard": "off"`, `"discard": "Ignore"`},
		`{"notes":"a\n\nb"}`:              {`"notes": "a\n\nb"`, `"notes": "\ufeffa\r\n\r\nb\r\n"`},
		`{"notes":""}`:                    {`"notes": ""`},
		`{"tags":[]}`:                     {`"tags": ""`, `"tags": []`},
		`{"tags":["7","a"]}`:              {`"tags": ["a", 7]`, `"tags": "a,7"`, `"tags": "7;a a"`},
		`{"password":" twelve or more "}`: {`"password": " twelve or more "`},
		`{"extra":{"a":"1","b":"x"}}`:     {`"extra": {"a": true, "b": "x", "c": null}`, `"extra": "{\"a\": 1, \"b\": \"x\"}"`},
		`{"boot":{"order":["b","a"]}}`:    {`"boot": ["b", "a"]`, `"boot": "b;a"`, `"boot": "order=b;a"`, `"boot": {"order": "b,a"}`},
		`{"networks":{"net1":{"bridge":"vmbr0","mac":"BC:24:11:00:00:0A","model":"e1000"}}}`: {
			`"networks": {"net1": {"model": "e1000", "bridge": "vmbr0", "mac": "bc:24:11:00:00:0a"}, "net2": null}`,
			`"networks": [{"slot": "NET1", "model": "e1000", "bridge": "vmbr0", "macaddr": "BC-24-11-00-00-0A"}]`,
			`"networks": {"net1": ["model=e1000", "mac=BC:24:11:00:00:0A", "bridge=vmbr0"]}`,
			`"networks": {"net1": "e1000, macaddr=BC:24:11:00:00:0A,bridge=vmbr0,"}`,
			`"networks": "{\"net1\": \"bridge=vmbr0,mac=BC:24:11:00:00:0A,model=e1000\"}"`,
		},
		// A field's Default is for the planner, which knows whether the slot is new.
		`{"networks":{"net0":{}}}`: {`"networks": {"net0": {}}`},
		`{"cloud_init":{"ipconfig":{"net0":{"ip":"dhcp"}}}}`: {
			`"cloud_init": {"ipconfig": {"net0": {"ip": "dhcp"}}}`, `"cloud_init": {"ipconfig": {"ipconfig0": "ip=dhcp"}}`,
		},
		`{"cloud_init":{"user":"ann","user_data":"s:u"}}`: {
			`"cloud_init": {"user": "ann", "user_data": "s:u"}`, `"cloud_init": {"ciuser": "ann", "cicustom": "user=s:u"}`,
		},
		`{"cloud_init":{"ssh_keys":["` + publicKey + `"]}}`: {
			`"cloud_init": {"ssh_keys": ["` + publicKey + `", "` + publicKey + `\n"]}`,
			`"cloud_init": {"sshkeys": "# mine\r\n` + publicKey + `\r\n"}`,
			`"cloud_init": {"sshkeys": "` + strings.ReplaceAll(publicKey, " ", "%20") + `%0A"}`,
		},
	} {
		for _, spelling := range spellings {
			values, err := decode(t, spelling)
			require.NoError(t, err, spelling)
			got, err := json.Marshal(values)
			require.NoError(t, err)
			assert.JSONEq(t, want, string(got), spelling)
		}
	}
}

func TestBadInput(t *testing.T) {
	for members, want := range map[string]string{
		`"coers": 2`:                      "coers: unknown option; did you mean cores?",
		`"nmae": "a"`:                     "nmae: unknown option; did you mean name?", //nolint:misspell // the slip under test
		`"id": 100.5`:                     "quote it",
		`"net0": "virtio"`:                "did you mean networks.net0?",
		`"ciuser": "ann"`:                 "did you mean cloud_init.user?",
		`"force": true`:                   "force: is no option; use `allow`",
		`"name": "a", "hostname": "a"`:    "name: is given twice, as hostname and as name",
		`"name": ""`:                      "name: is empty",
		`"name": "a_b"`:                   `name: must be a DNS name (got "a_b")`,
		`"name": "a\nb"`:                  "name: must be one line",
		`"name": "abcdefghi"`:             "at most 8 characters",
		`"name": ["a"]`:                   "must be a single value",
		`"name": true`:                    "quote it",
		`"name": 1.10`:                    "quote it",
		`"mode": 420`:                     "quote it",
		`"onboot": "maybe"`:               "must be true or false",
		`"cores": 1.5`:                    "must be a whole number",
		`"cores": 0`:                      "must be at least 1",
		`"cores": 9`:                      "must be at most 8",
		`"limit": "0,5"`:                  "with a point for decimals",
		`"limit": "NaN"`:                  "must be a number",
		`"memory": "1500K"`:               "whole number of MiB, such as 2M",
		`"size": "+5G"`:                   "give the total size",
		`"bios": "uefi"`:                  "must be one of seabios, ovmf",
		`"tags": ["ok", "no!"]`:           `tags: "no!" must be`,
		`"extra": {"a": "x\ny: z"}`:       "extra.a: must be one line",
		`"extra": "a=b"`:                  "extra: must be a mapping",
		`"cloud_init": "local"`:           "cloud_init: must be a mapping",
		`"networks": "virtio"`:            "must be a mapping by slot (net0-3, wifi0)",
		`"networks": "{net0: virtio}"`:    "looks like JSON but is not",
		`"networks": {"net4": {}}`:        "networks.net4: is no slot",
		`"networks": {"net01": {}}`:       "networks.net01: is no slot",
		`"networks": [{"bridge": "a"}]`:   "entry 1 names no slot",
		`"networks": {"net0": "a,b"}`:     "model is given twice",
		`"networks": {"net0": "bridge="}`: "bridge has no value",

		`"networks": [{"slot": "net0"}, {"slot": "NET0"}]`:              "networks.net0: is given twice",
		`"networks": {"net0": {"channel": 1}}`:                          "networks.net0.channel: has no effect on net, only on wifi",
		`"networks": {"net0": {"bridge": "vmbr0,tag=5"}}`:               "networks.net0.bridge: holds a comma",
		`"networks": {"net0": {"mac": 41135085296}}`:                    "quote it",
		`"networks": {"net0": {"mac": "01:00:00:00:00:01"}}`:            "multicast",
		`"cloud_init": {"user_data": "s:a,meta=s:b"}`:                   "cloud_init.user_data: holds a comma",
		`"cloud_init": {"user_data": "s:a", "cicustom": "user=s:b"}`:    "cloud_init.user_data: is given twice, also in cicustom",
		`"cloud_init": {"ssh_keys": "~/.ssh/id_ed25519.pub"}`:           "not its path",
		`"cloud_init": {"ssh_keys": "-----BEGIN RSA PRIVATE KEY-----"}`: "holds a private key",
	} {
		_, err := decode(t, members)
		assert.ErrorContains(t, err, want, members)
		assert.Len(t, option.Split(err), 1, members)
	}
}

func TestTildeIsTheHomeFolder(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Setenv("USERPROFILE", "/home/ann")
	for typed, want := range map[string]string{"~/ca.pem": "/home/ann/ca.pem", "~ca.pem": "~ca.pem", "a/~/b": "a/~/b"} {
		values, err := decode(t, `"file": "`+typed+`"`)
		require.NoError(t, err)
		assert.Equal(t, want, values.Str("file"))
	}
}

func TestAllErrorsAtOnce(t *testing.T) {
	values, err := decode(t, `"cores": 0, "bios": "uefi", "onboot": true, "networks": {"net0": {"mac": "x", "brige": "a"}}`)
	var paths []string
	for _, e := range option.Split(err) {
		var fault *option.Error
		require.ErrorAs(t, e, &fault)
		paths = append(paths, fault.Path)
	}
	assert.Equal(t, []string{"bios", "cores", "networks.net0.brige", "networks.net0.mac"}, paths)
	assert.ErrorContains(t, err, "4 problems:\n- bios: ")
	assert.True(t, values.Bool("onboot"), "the sound options are returned")
	assert.False(t, values.Has("cores"))
}

func TestSecretsAreNotEchoed(t *testing.T) {
	for _, members := range []string{
		`"password": "s3cret"`, `"password": ["s3cret"]`, `"pasword": "s3cret"`, `"codes": ["s3cret"]`,
		`"password": "what YAML leaves before a comma", "s3cret": null`,
		`"name": "https://ann:s3cret@example.org"`, `"cloud_init": {"ssh_keys": "PRIVATE KEY s3cret"}`,
	} {
		_, err := decode(t, members)
		require.Error(t, err, members)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestUnknownValuesAreForCheckModeOnly(t *testing.T) {
	for _, members := range []string{`"tags": "(known after apply)"`, `"tags": ["a", "(known after apply)"]`} {
		values, err := table.Decode(arguments(t, members), option.Input{Check: true})
		require.NoError(t, err)
		assert.Equal(t, option.Unknown, values.Str("tags"))

		_, err = decode(t, members)
		assert.ErrorContains(t, err, "a result of check mode")
	}
}

func TestArgumentBeatsEnvironmentBeatsDefault(t *testing.T) {
	rows := option.Table{
		{Name: "port", Type: option.Int, Env: "PORT", Default: "8006"},
		{Name: "host", Type: option.String, Env: "HOST", Required: true, Doc: "The node."},
	}
	env := map[string]string{}
	input := option.Input{Getenv: func(name string) string { return env[name] }}

	values, err := rows.Decode(nil, input)
	require.EqualError(t, err, "host: is required, here or as HOST. The node.")
	assert.Equal(t, 8006, values.Int("port"))

	env["HOST"], env["PORT"] = "a", "1"
	values, err = rows.Decode(map[string]any{"host": "b"}, input)
	require.NoError(t, err)
	assert.Equal(t, option.Values{"host": "b", "port": "1"}, values)

	env["PORT"] = "x"
	_, err = rows.Decode(nil, input)
	assert.ErrorContains(t, err, "PORT: must be a whole number")
}
