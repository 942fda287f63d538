package files

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"idem.pve/internal/file"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

func TestBadInputIsRefusedWithoutARequest(t *testing.T) {
	b := parallel(t)
	for msg, task := range map[string]args{
		"a source is required":                   {"name": "a.iso"},
		"src: cannot be given with content":      {"src": "a.iso", "content": "x"},
		"name: is required":                      {"content": "x"},
		"no source gives a file name":            {"url": b.web.URL + "/"},
		"name: must be a file name without":      {"content": "x", "name": "../../etc/cron.d/x"},
		"such as a.yml":                          {"content": "x", "name": `snippets\a.yml`},
		"starts with a dot":                      {"content": "x", "name": ".."},
		"must be one line":                       {"content": "x", "name": "a\n.yml"},
		"at most 220":                            {"content": "x", "name": strings.Repeat("a", 300)},
		"content: is empty":                      {"content": "", "name": "a.yml"},
		"quote it":                               {"content": true, "name": "a.yml"},
		"content_type: is required":              {"src": "noble.img"},
		"name disk.vhd does not tell":            {"src": "disk.vhd"},
		"ends in .iso, .img, unlike a.qcow2":     {"src": "a.qcow2", "content_type": "iso"},
		"url: must be an http":                   {"url": "file:///a.iso"},
		"checksum: must be algorithm:hex":        {"src": "a.iso", "checksum": "crc32:00"},
		"checksum: has 4 hex digits":             {"src": "a.iso", "checksum": "sha256:abcd"},
		"checksum: cannot be given with oci":     {"oci": "app:1", "checksum": checksum(nil)},
		"with a tag":                             {"oci": "app"},
		"must be vztmpl":                         {"appliance": "debian-12-standard", "content_type": "iso"},
		"verify_certificates: has no effect":     {"src": "a.iso", "verify_certificates": false},
		"force: has no effect":                   {"name": "a.iso", "state": "absent", "force": true},
		"storage: must be the ID":                {"src": "a.iso", "storage": "../x"},
		"allow: \"restart\" must be one of":      {"src": "a.iso", "allow": "restart"},
		"storage: is required":                   {"src": "a.iso", "storage": nil},
		"volume: names a file to remove":         {"volume": "local:iso/a.iso", "src": "a.iso"},
		"storage: is local, but volume says nfs": {"volume": "nfs:iso/a.iso", "state": "absent"},
		"name: is b.iso, but volume says a.iso":  {"volume": "local:iso/a.iso", "name": "b.iso", "state": "absent"},
		"volume: must be the ID of":              {"volume": "local:100/vm-100-disk-0.raw", "state": "absent"},
		"such as local:iso/a.iso":                {"volume": "local:import/a.ova/disk.vmdk", "state": "absent"},
		"mode: is no option; a snippet keeps":    {"src": "a.sh", "mode": "0755"},
		"remote_src: is no option":               {"src": "a.iso", "remote_src": true},
		"write content_type: iso":                {"src": "a.iso", "content": "iso"},
		"name: holds {{":                         {"content": "x", "name": "{{ host }}.yml"},
		"cloud.tar is a tar archive":             {"src": "cloud.tar.xz", "content_type": "import"},
		"dest: is no option; PVE decides":        {"src": "a.iso", "dest": "/x"},
		"is (known after apply), a result of ch": {"src": option.Unknown},
	} {
		b.refused(task, msg)
		require.Empty(t, b.Requests(), msg)
	}
}

func TestAURLGivenAsSrcIsNotRepeated(t *testing.T) {
	b := parallel(t)
	url := strings.Replace(b.web.URL, "://", "://me:PLANTED@", 1) + "/a.iso"
	require.NotContains(t, fmt.Sprint(b.refused(args{"src": url}, "for a URL use url")), "PLANTED")
}

func TestAnImageOfUnknownFormatNeedsAName(t *testing.T) {
	b := parallel(t)
	task := args{"src": b.local("odd.img", blob(1)), "content_type": "import"}
	b.refused(task, "name: cannot tell", "odd.raw")
	b.converge(with(task, args{"name": "odd.raw"}), "upload")

	task["src"] = b.local("odd.img", qcow2(1))
	require.Equal(t, "local:import/odd.qcow2", b.converge(task, "upload").Text("volume"))
	b.holds("local:import/odd.raw", blob(1))
	b.refused(args{"name": "odd.img", "content_type": "import", "state": "absent"}, "odd.qcow2 or odd.raw")
	require.Equal(t, "local:iso/odd.img", b.converge(with(task, args{"content_type": "iso"}), "upload").Text("volume"))
}

func TestAnUnknownApplianceGetsSuggestions(t *testing.T) {
	b := parallel(t)
	b.refused(args{"appliance": "debian-99-standard"}, "appliance: ", "pveam update", "debian-13-standard")
	require.Equal(t, "name", b.settled(args{"appliance": "debian-12-standard_12.7-1_amd64.tar.zst"}).Text("compared_by"), "the index has dropped it")
	b.settled(args{"appliance": "debian-99-standard", "state": "absent"})
}

func TestCheckModeLooksPastEarlierTasks(t *testing.T) {
	b := parallel(t).withSFTP()
	r := b.preview(args{"src": b.dir + "/later.iso"})
	require.Equal(t, []any{"upload", "local:iso/later.iso", option.Unknown}, []any{actions(r), r.Text("volume"), r["size_bytes"]})
	require.Contains(t, r.Warnings()[0], "later.iso")

	r = b.preview(args{"name": "user.yaml", "content": "ip: " + option.Unknown})
	require.Equal(t, []any{"upload", "local:snippets/user.yaml"}, []any{actions(r), r.Text("volume")})
	for _, task := range []args{
		{"url": option.Unknown}, {"src": b.dir + "/later.img", "content_type": "import"}, {"name": option.Unknown, "state": "absent"},
	} {
		r = b.preview(task)
		require.Equal(t, []any{true, option.Unknown}, []any{r.Changed(), r.Text("volume")}, task)
	}
}

func TestTheExamplesRun(t *testing.T) {
	b := parallel(t).withSFTP()
	b.plant("local:iso/old-installer.iso", blob(1))
	var examples []struct {
		Task args `yaml:"idem.pve.file"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer(
		"{{ image_url }}", b.web.serve("noble.img", qcow2(1)), "{{ iso_url }}", b.web.serve("netinst.iso", blob(1)),
		"sha256:{{ sha256sums_url }}", b.web.sums("netinst.iso", blob(1)),
	).Replace(file.Module.Examples)), &examples))
	require.NotEmpty(t, examples)
	for _, example := range examples {
		require.True(t, b.run(example.Task).Changed(), example.Task)
		b.settled(example.Task)
	}
}

func TestLinks(t *testing.T) {
	id, base := module.File, module.BaseName
	for task, want := range map[string][2][]module.Link{
		`{"src": "a b.iso"}`:               {{id("local:iso/a_b.iso")}, {base("a_b.iso")}},
		`{"src": "a.iso", "node": "pve2"}`: {{id("local:iso/a.iso").OnNode("pve2")}, {id("local:iso/a.iso"), base("a.iso")}},
		`{"src": "a.img", "content_type": "import"}`: {{id("local:import/a.img")}, {
			id("local:import/a.qcow2"), base("a.qcow2"), id("local:import/a.raw"), base("a.raw"), id("local:import/a.vmdk"), base("a.vmdk"),
		}},
	} {
		raw := args{"storage": "local", "api_host": "127.0.0.1"}
		require.NoError(t, json.Unmarshal([]byte(task), &raw))
		loaded, _, err := file.Module.Load(raw, option.Input{})
		require.NoError(t, err)
		require.Equal(t, want, [2][]module.Link{loaded.Links().Manages, loaded.Links().Provides})
	}
}
