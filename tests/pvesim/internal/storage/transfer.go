package storage

import (
	"crypto/md5"  //nolint:gosec // PVE offers these algorithms.
	"crypto/sha1" //nolint:gosec // PVE offers these algorithms.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	transferParams = schema.Object{
		"storage":            storageID,
		"content":            contentType.OneOf("iso", "vztmpl", "import").Required().Before(schema.V83, contentType.OneOf("iso", "vztmpl").Required()),
		"filename":           schema.String().MaxLen(255).Required(),
		"checksum":           schema.String().Requires("checksum-algorithm"),
		"checksum-algorithm": schema.Enum("md5", "sha1", "sha224", "sha256", "sha384", "sha512").Requires("checksum"),
	}
	urlParams = schema.Object{"url": schema.Pattern(`https?://.*`).Required(), "verify-certificates": schema.Bool()}

	mayAddFiles = core.Needs("/storage/{storage}", "Datastore.AllocateTemplate")
	mayFetch    = core.OneOf(core.Needs("/", "Sys.Audit", "Sys.Modify"), core.Needs("/nodes/{node}", "Sys.AccessNetwork"))

	hashes = map[string]func() hash.Hash{
		"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	}
	// extensionSince has the extensions that uploads and downloads did not always accept, or never did.
	extensionSince = map[string]schema.Version{
		"tar.bz2": schema.V83, "tar": schema.V91, "qcow2": schema.V84, "raw": schema.V84, "vmdk": schema.V84, "ovf": schema.V92 + 1000,
	}
	directories = regexp.MustCompile(`^.*[/\\]`)
	unsafeChar  = regexp.MustCompile(`[^a-zA-Z0-9_.-]`)
)

func (m *Manager) registerTransfers(c *core.Cluster) {
	c.Handle("POST "+onStorage+"/upload", core.Route{
		Params: schema.Merge(transferParams, schema.Object{"tmpfilename": schema.Pattern(`/var/tmp/pveupload-[0-9a-f]+`)}),
		Perm:   mayAddFiles,
		Local:  true,
		Run:    m.upload,
	})
	c.Handle("POST "+onStorage+"/download-url", core.Route{
		Params: schema.Merge(transferParams, urlParams, schema.Object{
			"compression": schema.Enum("gz", "lzo", "zst", "bz2").Since(schema.V81).Before(schema.V83, schema.Enum("gz", "lzo", "zst")),
		}),
		Perm: core.AllOf(mayAddFiles, mayFetch),
		Run:  m.downloadURL,
	})
	c.Handle("GET /nodes/{node}/query-url-metadata", core.Route{Params: urlParams, Perm: mayFetch, Run: queryURL})
}

func normalizeName(name string) string {
	return unsafeChar.ReplaceAllString(directories.ReplaceAllString(strings.TrimSuffix(name, "\n"), ""), "_")
}

// A destination is where an incoming file is to be stored.
type destination struct {
	storage            Storage
	node               string
	content, extension string
	name               string
	host, shown        string // the real path, and that on the node
}

func (m *Manager) destination(s Storage, node, content, name string) destination {
	ref := Ref{Content: content, Name: name}
	return destination{storage: s, node: node, content: content, name: name, host: m.hostFile(s, node, ref), shown: s.nodePath(ref)}
}

// requestedDestination rewrites the requested file name and checks its extension.
func (m *Manager) requestedDestination(r *core.Request, s Storage, node string) (destination, error) {
	to := m.destination(s, node, r.Params["content"], normalizeName(r.Params["filename"]))
	if match := fileNames[to.content].FindStringSubmatch(to.name); match != nil {
		if to.extension = strings.ToLower(match[1]); r.Version >= extensionSince[to.extension] {
			return to, nil
		}
	}
	if to.content == "import" {
		return to, core.BadParam("filename", "invalid filename or wrong extension")
	}
	return to, core.BadParam("filename", "wrong file extension")
}

// vet inspects an incoming file, which PVE does from 8.3 on.
func (to destination) vet(r *core.Request, host, shown string) error {
	if r.Version < schema.V83 {
		return nil
	}
	return vet(host, shown, to.content, to.extension)
}

func (m *Manager) fits(to destination, size int64) bool {
	total, used := m.Usage(to.node, to.storage.ID)
	return size <= total-used
}

// A checksum is what the caller expects of a file. The zero value expects nothing.
type checksum struct{ algorithm, expected string }

func requestedChecksum(r *core.Request) checksum {
	return checksum{r.Params["checksum-algorithm"], r.Params["checksum"]}
}

func (c checksum) verify(r *core.Request, host string) (err error) {
	if c.algorithm == "" {
		return nil
	}
	sum := hashes[c.algorithm]()
	r.Unlocked(func() { err = readFile(host, func(f io.Reader) error { return copyAll(sum, f) }) })
	if got := hex.EncodeToString(sum.Sum(nil)); err == nil && !strings.EqualFold(got, c.expected) {
		return core.Errorf("checksum mismatch: got '%s' != expect '%s'", got, c.expected)
	}
	return err
}

func (m *Manager) upload(r *core.Request) (any, error) {
	node := r.Params["node"]
	if node == "localhost" {
		node = r.Node.Name
	}
	s, err := m.Enabled(node, r.Params["storage"])
	switch {
	case err != nil:
		return nil, err
	case s.Path == "":
		return nil, core.Errorf("can't upload to storage type '%s'", s.Type)
	case r.Upload == nil:
		return nil, core.Errorf("missing temporary file name")
	}
	to, err := m.requestedDestination(r, s, node)
	switch target := r.FindNode(node); {
	case err != nil:
		return nil, err
	case !s.Holds(to.content):
		return nil, core.Errorf("storage '%s' does not support '%s' content", s.ID, to.content)
	case target == nil:
		return nil, core.Errorf("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", node)
	case target.Down:
		return nil, core.Errorf("can't activate storage '%s' on node '%s': command '/usr/bin/ssh %s -- /usr/sbin/pvesm status --storage %[1]s' failed: exit code 255",
			s.ID, node, target.IP)
	}
	return r.Fork("imgcopy", "", func(r *core.Request) error {
		defer func() { _ = os.Remove(r.Upload.Path) }()
		return m.importUpload(r, to)
	})
}

// importUpload overwrites in place, as cp does: the old file is gone from the start, and a failure leaves none.
func (m *Manager) importUpload(r *core.Request, to destination) error {
	name := sha256.Sum256([]byte(r.Upload.Path))
	staged := "/var/tmp/pveupload-" + hex.EncodeToString(name[:16])
	r.Logf("starting file import from: %s", staged)
	if err := requestedChecksum(r).verify(r, r.Upload.Path); err != nil {
		return err
	}
	if err := to.vet(r, r.Upload.Path, staged); err != nil {
		return err
	}
	r.Logf("target node: %s\ntarget file: %s\nfile size is: %d", to.node, to.shown, r.Upload.Size)
	err := writeFile(to.host, strings.NewReader(""))
	if err == nil {
		err = r.Work()
	}
	if err == nil && !m.fits(to, r.Upload.Size) {
		err = core.Errorf("cp: error writing '%s': No space left on device", to.shown)
	}
	if err == nil {
		r.Unlocked(func() { err = moveFile(r.Upload.Path, to.host) })
	}
	if err != nil {
		_ = os.Remove(to.host)
		return core.Errorf("import failed: %v", err)
	}
	r.Logf("finished file import successfully")
	return nil
}

// fileMode is that of a file which root makes on a node.
const fileMode = 0o644

// moveFile renames, which costs nothing, and copies only to another file system.
func moveFile(from, to string) error {
	if os.Rename(from, to) == nil {
		return os.Chmod(to, fileMode)
	}
	return readFile(from, func(f io.Reader) error { return writeFile(to, f) })
}

func readFile(host string, read func(io.Reader) error) error {
	f, err := os.Open(host) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return err
	}
	return errors.Join(read(f), f.Close())
}

func writeFile(host string, from io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(host), 0o750); err != nil {
		return err
	}
	f, err := os.OpenFile(host, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return err
	}
	return errors.Join(copyAll(f, from), f.Close())
}

func copyAll(to io.Writer, from io.Reader) error {
	_, err := io.Copy(to, from)
	return err
}
