package storage

import (
	"archive/tar"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// OSTemplate is what creating a container learns from unpacking its template.
type OSTemplate struct {
	Files     map[string]bool // the names directly under /etc
	OSRelease string
	OCI       *OCIConfig // nil unless the template is an OCI image
}

// OCIConfig is the part of an image's configuration that reaches a container's.
type OCIConfig struct {
	Entrypoint, Cmd, Env   []string
	WorkingDir, StopSignal string
}

// ErrUnpack is the failure of tar on a file that is not the archive that its name says.
var ErrUnpack = errors.New("not a tar archive")

// decompress reads r through the decompressor for an extension such as "gz". Any other passes r on.
func decompress(extension string, r io.Reader) (io.Reader, error) {
	switch extension {
	case "gz":
		return gzip.NewReader(r)
	case "xz":
		return xz.NewReader(r)
	case "bz2":
		return bzip2.NewReader(r), nil
	case "zst":
		// With a concurrency of one the decoder starts no goroutine and need not be closed.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
	case "lzo":
		return nil, errors.ErrUnsupported
	}
	return r, nil
}

// ReadOSTemplate looks through the real file of a container template.
func ReadOSTemplate(host string) (OSTemplate, error) {
	f, err := os.Open(host) //nolint:gosec // the path lies in a simulated storage
	if err != nil {
		return OSTemplate{}, err
	}
	defer func() { _ = f.Close() }()
	template := OSTemplate{Files: map[string]bool{}}
	r, err := decompress(strings.TrimPrefix(path.Ext(host), "."), f)
	if err != nil || template.scan(r) != nil {
		return OSTemplate{}, ErrUnpack
	}
	return template, nil
}

func (t *OSTemplate) scan(r io.Reader) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := path.Clean("/" + header.Name)
		if path.Dir(name) == "/etc" {
			t.Files[path.Base(name)] = true
		}
		switch {
		case (name == "/etc/os-release" || name == "/usr/lib/os-release") && header.Size > 0:
			text, err := io.ReadAll(archive)
			if err != nil {
				return err
			}
			t.OSRelease = string(text)
		case strings.HasPrefix(name, "/blobs/") && header.Size > 0:
			t.scanBlob(archive)
		}
	}
}

// scanBlob reads an OCI blob: a layer, the image's configuration, or a manifest, which says nothing new.
func (t *OSTemplate) scanBlob(r io.Reader) {
	var start bytes.Buffer
	if layer, err := gzip.NewReader(io.TeeReader(io.LimitReader(r, 16*MiB), &start)); err == nil {
		_ = t.scan(layer) // of a large layer only the start is read
		return
	}
	var image struct {
		OS     string
		Config OCIConfig
	}
	if json.NewDecoder(io.MultiReader(&start, r)).Decode(&image) == nil && image.OS != "" {
		t.OCI = &image.Config
	}
}

// ociArchive stands in for a pulled image: an Alpine layer and an application to run.
func ociArchive(reference string) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	// Writing to memory cannot fail.
	add := func(name string, data []byte) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))})
		_, _ = archive.Write(data)
	}
	blob := func(mediaType string, data []byte) string {
		sum := sha256.Sum256(data)
		add(fmt.Sprintf("blobs/sha256/%x", sum), data)
		return fmt.Sprintf(`{"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%x","size":%d}`, mediaType, sum, len(data))
	}
	layer := blob("layer.v1.tar+gzip", compress(".gz", rootArchive("alpine", "3.22")))
	config := blob("config.v1+json", fmt.Appendf(nil, `{"architecture":"amd64","os":"linux","config":`+
		`{"Cmd":["/bin/sh"],"Env":["PATH=/usr/sbin:/usr/bin:/sbin:/bin"],"Labels":{"reference":%q}}}`, reference))
	manifest := blob("manifest.v1+json", fmt.Appendf(nil, `{"schemaVersion":2,"config":%s,"layers":[%s]}`, config, layer))
	add("index.json", fmt.Appendf(nil, `{"schemaVersion":2,"manifests":[%s]}`, manifest))
	add("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`))
	_ = archive.Close()
	return out.Bytes()
}
