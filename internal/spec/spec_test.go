package spec_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/spec"
)

var thing = &module.Module{Name: "thing", Options: option.Table{
	{Name: "name", Key: "hostname", Type: option.String},
	{Name: "tags", Type: option.List},
	{Name: "src", Type: option.LocalPath},
	{Name: "content", Type: option.Verbatim},
	{Name: "password", Type: option.Verbatim, Secret: true},
	{Name: "disks", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "scsi", Count: 20}}, Fields: option.Table{
		{Name: "size", Type: option.Size}, {Name: "mode", Type: option.Quoted},
	}},
	{Name: "extra", Type: option.Map},
}}

func read(text string) ([]*spec.Entry, error) {
	return spec.Read(strings.NewReader(text), "a.yml", "dir", []*module.Module{thing})
}

func assertArgs(t *testing.T, want string, entry *spec.Entry) {
	t.Helper()
	got, err := json.Marshal(entry.Args)
	require.NoError(t, err)
	assert.JSONEq(t, want, string(got))
}

func TestRead(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name: Ü\r\n")
	require.NoError(t, err)
	for name, tc := range map[string]struct{ text, want string }{
		"typed text":  {"name: 1.10\ntags: [no, 007]\ndisks: [{slot: scsi0, mode: 0644}]", `{"name":"1.10","tags":["no","007"],"disks":[{"slot":"scsi0","mode":"0644"}]}`},
		"free data":   {"content: {a: 1.5, b: on, c: '2', d: 0644, e: ~}", `{"content":{"a":1.5,"b":true,"c":"2","d":"0644","e":null}}`},
		"extra":       {"extra: {a: 1.10, b: Yes}", `{"extra":{"a":"1.10","b":true}}`},
		"BOM, CRLF":   {"\ufeff---\r\ncontent: |\r\n  a\r\n  b\r\n---\r\n", `{"content":"a\nb\n"}`},
		"UTF-16":      {utf16, `{"name":"Ü"}`},
		"JSON":        {"{\n\t\"name\":\"\\ud83d\\ude00 \\\\ud83d \\/\"\n}", `{"name":"😀 \\ud83d /"}`},
		"merge":       {"disks: {scsi0: &a {size: 1, mode: x}, scsi1: {size: 2, <<: [{mode: z}, *a]}}", `{"disks":{"scsi0":{"size":"1","mode":"x"},"scsi1":{"size":"2","mode":"z"}}}`},
		"relative":    {"src: files/a", fmt.Sprintf(`{"src":%q}`, "dir"+string(filepath.Separator)+"files/a")},
		"absolute":    {"src: /files/a", `{"src":"/files/a"}`},
		"no dash":     {"thing: {name: a}", `{"name":"a"}`},
		"a full name": {"- idem.pve.thing: {name: a}", `{"name":"a"}`},
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := read(tc.text)
			require.NoError(t, err)
			assertArgs(t, tc.want, entries[0])
		})
	}
}

func bomb(level string) string {
	var text strings.Builder
	text.WriteString("content:\n  a0: &a0 {k: v}\n")
	for i := 1; i < 30; i++ {
		fmt.Fprintf(&text, "  a%d: &a%[1]d "+level+"\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text.String()
}

func TestReadRefuses(t *testing.T) {
	for name, tc := range map[string]struct{ text, want string }{
		"empty":           {"# nothing\n", "a.yml: is empty"},
		"twice":           {"name: a\n\nname: b", "a.yml:3: name is given twice, first on line 1"},
		"two documents":   {"name: a\n---\nname: b", "a.yml:2: a second document"},
		"syntax":          {"name: a\ntags: a: b", "a.yml:2: not valid YAML"},
		"tab":             {"disks:\n\tscsi0: {}", "a.yml:2: not valid YAML: the line is indented with a tab"},
		"fence":           {"```yaml\nname: a\n```", "a.yml:1: not valid YAML: the line is a Markdown fence"},
		"JSON comment":    {"// web\n{\n  \"name\": \"a\"\n}", "a.yml:1: not valid YAML: // starts no comment"},
		"no-break gap":    {"name:\u00a0a\ntags: b", "a.yml:1: not valid YAML: the line has a no-break space"},
		"no-break indent": {"extra:\n\u00a0\u00a0name: b", "a.yml:2: the line has a no-break space"},
		"Latin-1":         {"name: \xdc", "a.yml: is not UTF-8"},
		"scalar":          {"name=a", "a.yml:1: must be a mapping"},
		"template":        {"name: {{ web }}", "a.yml:1: a key must be a word"},
		"star":            {"name: a\npassword: *MARKED", "a.yml:2: not valid YAML: an alias has no anchor"},
		"ampersand":       {"password: &MARKED", "a.yml:1: an anchor has no value"},
		"tag":             {"password: !MARKED", "a.yml:1: a YAML tag"},
		"unindented":      {"- thing:\n  name: a", "a.yml:1: an entry has one key"},
		"alias bomb":      {bomb("[%[2]s]"), "more than 10000 values"},
		"merge bomb":      {bomb("{<<: [%[2]s]}"), "more than 10000 values"},
		"text bomb":       {"content: [&a " + strings.Repeat("x", 1<<20) + strings.Repeat(", *a", 70) + "]", "or 64 MiB"},
		"own alias":       {"content: &a [*a]", "nested more than 64"},
		"own merge":       {"content: &a {<<: *a}", "nested more than 64"},
		"deep":            {"content: " + strings.Repeat("[", 20000), "nested more than 64"},
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := read(tc.text)
			require.ErrorContains(t, err, tc.want)
			assert.NotContains(t, err.Error(), "MARKED")
			assert.Empty(t, entries)
		})
	}
}

func TestWhere(t *testing.T) {
	entries, err := read("\nHostname: a\ndisks:\n  - slot: SCSI1\n    size: 1\ntags: a\napi_port: 1")
	require.NoError(t, err)
	require.NoError(t, entries[0].Assign(thing.Options, []string{"tags=b"}))
	for path, want := range map[string]string{
		"name": "a.yml:2", "disks.scsi1.size": "a.yml:5", "disks.scsi1.mode": "a.yml:4", "src": "a.yml:2",
		"api_port": "a.yml:7", "api_host": "", "PROXMOX_PORT": "", "tags": "",
	} {
		assert.Equal(t, want, entries[0].Where(path), path)
	}
}

func TestAssignKeepsTheRest(t *testing.T) {
	for _, disks := range []string{"{scsi0: {size: 1, mode: x}}", "[{slot: scsi0, size: 1, mode: x}]", "{SCSI0: 'size=1,mode=x'}", `"{'scsi0': {'size': 1, 'mode': 'x'}}"`} {
		entries, err := read("hostname: a\ndisks: " + disks)
		require.NoError(t, err)
		require.NoError(t, entries[0].Assign(thing.Options, []string{"name=b=c", "disks.scsi0.size=2", "extra.a.b=3"}))
		assertArgs(t, `{"name":"b=c","disks":{"scsi0":{"size":"2","mode":"x"}},"extra":{"a.b":"3"}}`, entries[0])
	}
}

func TestFormat(t *testing.T) {
	live := module.Spec{Todo: map[string]string{"src": "where it\ncame from"}, Args: map[string]any{
		"password": "MARKED", "tags": []string{"on", "b"}, "name": "web", "content": "https://me:MARKED@host",
		"disks": map[string]any{"scsi10": map[string]any{"mode": "0644", "size": "8G"}, "scsi2": map[string]any{"size": "1G"}},
	}}
	text, err := spec.Format(thing, spec.Withhold(thing, live, &report.Secrets{}), true)
	require.NoError(t, err)
	assert.Equal(t, `- thing:
    # TODO content: left out because it holds a secret
    # TODO password: left out because it holds a secret
    # TODO src: where it came from
    name: web
    tags: ["on", b]
    disks:
      scsi2: {size: 1G}
      scsi10: {size: 8G, mode: "0644"}
`, text)
}

func TestFormatThenReadKeepsAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("a1 \n\t#:-,'\"~<?")))).Draw(t, "text")
		args := map[string]any{"content": text, "tags": []any{text}, "disks": map[string]any{"scsi0": map[string]any{"mode": text}}}
		written, err := spec.Format(thing, module.Spec{Args: args}, rapid.Bool().Draw(t, "listed"))
		require.NoError(t, err)
		entries, err := read(written)
		require.NoError(t, err, written)
		require.Equal(t, args, entries[0].Args, written)
	})
}

func TestALargeFileWithinTheLimitsIsReadWhole(t *testing.T) {
	const lines = 100_000
	entries, err := read("content: |\n" + strings.Repeat("  - [a,\n", lines))
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat("- [a,\n", lines), entries[0].Args["content"])

	entries, err = read(strings.Repeat("- thing: {name: 'a,b', tags: [a, b]}\n", lines/10))
	require.NoError(t, err)
	assert.Len(t, entries, lines/10)
}
