package storage

import (
	"bytes"
	"crypto/md5" //nolint:gosec // The appliance index lists it.
	"crypto/sha512"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"strings"
	"sync"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// An appliance is an entry of the template index, with its archive: nothing is fetched.
type appliance struct {
	template string
	archive  []byte
	row      map[string]any
}

var appliances = sync.OnceValue(func() []appliance {
	var index []appliance
	for _, a := range []struct{ distribution, release, flavour, version, extension string }{
		{"alpine", "3.22", "default", "20250617", ".xz"},
		{"debian", "12", "standard", "12.12-1", ".zst"},
		{"debian", "13", "standard", "13.1-2", ".zst"},
		{"openeuler", "25.03", "default", "20250507", ".xz"},
		{"ubuntu", "24.04", "standard", "24.04-2", ".zst"},
	} {
		system := a.distribution + "-" + a.release
		template := fmt.Sprintf("%s-%s_%s_amd64.tar%s", system, a.flavour, a.version, a.extension)
		archive := compress(a.extension, rootArchive(a.distribution, a.release))
		index = append(index, appliance{template, archive, map[string]any{
			"template": template, "package": system + "-" + a.flavour, "version": a.version, "os": system, "type": "lxc",
			"section": "system", "architecture": "amd64", "headline": system + " (" + a.flavour + ")", "description": "A small " + system + " system.",
			"md5sum":    fmt.Sprintf("%x", md5.Sum(archive)), //nolint:gosec // The appliance index lists it.
			"sha512sum": fmt.Sprintf("%x", sha512.Sum512(archive)),
		}})
	}
	return index
})

const (
	registryHost = `(?:[a-zA-Z\d]|[a-zA-Z\d][a-zA-Z\d-]*[a-zA-Z\d])`
	imageWord    = `[a-z\d]+(?:(?:[._]|__|-*)[a-z\d]+)*`
	ociReference = `(?:` + registryHost + `(?:\.` + registryHost + `)*(?::\d+)?/)?` + imageWord + `(?:/` + imageWord + `)*:\w[\w.-]{0,127}`
)

func (m *Manager) registerCatalogues(c *core.Cluster) {
	c.Handle("GET /nodes/{node}/aplinfo", core.Route{Run: func(*core.Request) (any, error) {
		var rows []map[string]any
		for _, a := range appliances() {
			row := maps.Clone(a.row)
			row["source"], row["location"] = m.SamplesURL, m.location(a)
			rows = append(rows, row)
		}
		return rows, nil
	}})
	c.Handle("POST /nodes/{node}/aplinfo", core.Route{
		Params: schema.Object{"storage": storageID.Required(), "template": schema.String().MaxLen(255).Required()},
		Perm:   mayAddFiles,
		Run: func(r *core.Request) (any, error) {
			for _, a := range appliances() {
				if a.template == r.Params["template"] {
					return m.downloadAppliance(r, a)
				}
			}
			return nil, core.BadParam("template", "no such template")
		},
	})
	c.Handle("POST "+onStorage+"/oci-registry-pull", core.Route{
		Since: schema.V91,
		Params: schema.Object{
			"storage": storageID, "reference": schema.Pattern(ociReference).Required(), "filename": schema.String().MinLen(1).MaxLen(255),
		},
		Perm: core.AllOf(mayAddFiles, core.Needs("/nodes/{node}", "Sys.AccessNetwork")),
		Run:  m.pullImage,
	})
}

func (m *Manager) location(a appliance) string { return m.SamplesURL + "/system/" + a.template }

func (m *Manager) downloadAppliance(r *core.Request, a appliance) (string, error) {
	s, err := m.Enabled(r.Node.Name, r.Params["storage"])
	if err != nil {
		return "", err
	}
	if !s.Holds("vztmpl") {
		return "", core.Errorf("storage '%s' does not support templates", s.ID)
	}
	return r.Fork("download", a.template, func(r *core.Request) error {
		return m.download(r, download{
			destination: m.destination(s, r.Node.Name, "vztmpl", a.template),
			url:         m.location(a),
			checksum:    checksum{"sha512", fmt.Sprint(a.row["sha512sum"])},
			open:        func(*core.Request) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(a.archive)), nil },
		})
	})
}

// pullImage makes up an image for every reference, except those whose image or tag is called "missing".
func (m *Manager) pullImage(r *core.Request) (any, error) {
	s, err := m.fileStorage(r, "vztmpl")
	if err != nil {
		return nil, err
	}
	reference := r.Params["reference"]
	to := m.destination(s, r.Node.Name, "vztmpl", normalizeName(r.Params.Or("filename", reference))+".tar")
	if _, err := os.Stat(to.host); err == nil {
		return nil, core.Errorf("refusing to override existing file '%s'", to.name)
	}
	return r.Fork("ociregistrypull", to.name, func(r *core.Request) error {
		if err := r.Work(); err != nil {
			return err
		}
		archive := ociArchive(reference)
		if image, tag, _ := strings.Cut(path.Base(reference), ":"); image == "missing" || tag == "missing" || !m.fits(to, int64(len(archive))) {
			return core.Errorf("command 'skopeo copy docker://%s oci-archive:%s.tmp.%d' failed: exit code 2", reference, to.shown, r.Task.PID)
		}
		return writeFile(to.host, bytes.NewReader(archive))
	})
}
