package files

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A life is one source and content type, from creation through a same-size edit to removal.
type life struct {
	option, name string // the source
	pinned       bool   // the task gives a checksum
	more         args
	data         func(edition byte) []byte
	volume       string
	creation, by string // the first action, and how far the second run can compare
}

var asImport = args{"content_type": "import"}

var lives = map[string]life{
	"src iso":              {"src", "My Tools+1.ISO", false, nil, blob, "iso/My_Tools_1.ISO", "upload", "checksum"},
	"src vztmpl":           {"src", "base.tar.zst", true, nil, blob, "vztmpl/base.tar.zst", "upload", "checksum"},
	"src import":           {"src", "disk.QCOW2", false, nil, qcow2, "import/disk.qcow2", "upload", "checksum"},
	"src snippet":          {"src", "user data.yml", false, nil, text, "snippets/user_data.yml", "upload", "checksum"},
	"src img":              {"src", "noble.img", false, asImport, qcow2, "import/noble.qcow2", "upload", "checksum"},
	"src xz":               {"src", "talos.raw.xz", true, nil, rawDisk, "import/talos.raw", "upload", "checksum"},
	"src bz2 img":          {"src", "flat.img.bz2", false, asImport, rawDisk, "import/flat.raw", "upload", "checksum"},
	"content snippet":      {"content", "", false, args{"name": "web.yaml"}, text, "snippets/web.yaml", "upload", "checksum"},
	"content iso":          {"content", "", false, args{"name": "note.iso"}, text, "iso/note.iso", "upload", "checksum"},
	"url iso":              {"url", "net inst.iso", false, nil, blob, "iso/net_inst.iso", "download", "size"},
	"url vztmpl":           {"url", "base.tar.gz", true, nil, blob, "vztmpl/base.tar.gz", "download", "checksum"},
	"url import":           {"url", "cloud.qcow2", true, nil, qcow2, "import/cloud.qcow2", "download", "checksum"},
	"url img":              {"url", "noble.img", false, asImport, qcow2, "import/noble.qcow2", "download", "size"},
	"url snippet":          {"url", "vendor.yml", false, nil, text, "snippets/vendor.yml", "upload", "checksum"},
	"url zst":              {"url", "haos.qcow2.zst", true, nil, qcow2, "import/haos.qcow2", "upload", "checksum"},
	"url gz iso, unpinned": {"url", "live.iso.gz", false, nil, blob, "iso/live.iso", "upload", "name"},
}

func (l life) task(b *bench, edition byte) args {
	data := l.data(edition)
	if !strings.HasPrefix(l.volume, "vztmpl") {
		data = pack(l.name, data)
	}
	task := with(args{l.option: string(data)}, l.more)
	switch l.option {
	case "src":
		task["src"] = b.local(l.name, data)
	case "url":
		task["url"] = b.web.serve(l.name, data)
	}
	if l.pinned {
		task["checksum"] = checksum(data)
	}
	return task
}

func (l life) live(b *bench) {
	if strings.HasPrefix(l.volume, "snippets") {
		b.withOpenSSH()
	}
	volume := b.storage + ":" + l.volume
	task := l.task(b, 1)
	created := b.converge(task, l.creation)
	require.Equal(b.T, volume, created.Text("volume"))
	require.EqualValues(b.T, len(l.data(1)), created["size_bytes"])
	require.Empty(b.T, created.Warnings())
	b.holds(volume, l.data(1))

	b.web.takeDownloads()
	require.Equal(b.T, l.by, b.settled(task).Text("compared_by"))
	if !strings.HasPrefix(l.volume, "snippets") {
		require.Zero(b.T, b.web.takeDownloads(), "a run with nothing to do downloads nothing")
	}

	task = l.task(b, 2)
	b.converge(task, "upload")
	b.holds(volume, l.data(2))
	removes(b, task, volume)
}

func removes(b *bench, task args, volume string) {
	b.T.Helper()
	info, err := os.Stat(b.path(volume))
	require.NoError(b.T, err)
	removed := b.converge(with(task, args{"state": "absent"}), "delete")
	require.Equal(b.T, volume, removed.Text("volume"))
	require.EqualValues(b.T, info.Size(), removed["size_bytes"])
	require.NoFileExists(b.T, b.path(volume))
}

func applianceLife(b *bench) {
	const name = "debian-13-standard_13.1-2_amd64.tar.zst"
	task, volume := args{"appliance": "debian-13-standard"}, "local:vztmpl/"+name
	require.Equal(b.T, volume, b.converge(task, "download").Text("volume"))
	require.Equal(b.T, "checksum", b.settled(args{"appliance": name}).Text("compared_by"))
	good, err := os.ReadFile(b.path(volume))
	require.NoError(b.T, err)

	damaged := slices.Clone(good)
	damaged[20]++
	b.plant(volume, damaged)
	require.Equal(b.T, "upload", actions(b.run(task)))
	b.holds(volume, good)
	b.settled(task)
	removes(b, task, volume)
}

func ociLife(b *bench) {
	require.Equal(b.T, "local:vztmpl/app_1.0.tar", b.converge(args{"oci": "registry.invalid/team/app:1.0"}, "download").Text("volume"))

	task, volume := args{"oci": "registry.invalid/team/app:1.0", "name": "app"}, "local:vztmpl/app.tar"
	b.converge(task, "download")
	b.FailsCleanly(b.file(with(task, args{"oci": "registry.invalid/team/app:missing"})), "oci:", "skopeo")

	task["oci"] = "registry.invalid/team/app:2.0"
	files := len(b.Files())
	b.converge(task, "download delete download delete")
	require.Len(b.T, b.Files(), files, "the spare is gone")
	second, err := os.ReadFile(b.path(b.run(args{"oci": task["oci"]}).Text("volume")))
	require.NoError(b.T, err)
	b.holds(volume, second)
	removes(b, task, volume)
}

func eachLife(t *testing.T, start func(*testing.T) *bench) {
	for name, l := range lives {
		t.Run(name, func(t *testing.T) { l.live(start(t)) })
	}
	t.Run("appliance", func(t *testing.T) { applianceLife(start(t)) })
	t.Run("oci", func(t *testing.T) { ociLife(start(t)) })
}

func TestEachSourceCreatesSettlesChangesAndGoes(t *testing.T) {
	t.Parallel()
	eachLife(t, parallel)
}
