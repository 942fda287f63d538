package storage

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

// A download brings one file to a storage.
type download struct {
	destination
	url         string
	open        func(r *core.Request) (io.ReadCloser, error) // runs without the cluster's mutex
	checksum    checksum
	compression string
}

// fileStorage returns the requested storage if files of that content type can be downloaded to it.
func (m *Manager) fileStorage(r *core.Request, content string) (Storage, error) {
	s, err := m.Enabled(r.Node.Name, r.Params["storage"])
	switch {
	case err != nil:
		return s, err
	case s.Path == "":
		return s, core.Errorf("can't upload to storage type '%s', not a file based storage!", s.Type)
	case !s.Holds(content):
		return s, core.Errorf("storage '%s' is not configured for content-type '%s'", s.ID, content)
	}
	return s, nil
}

func (m *Manager) downloadURL(r *core.Request) (any, error) {
	s, err := m.fileStorage(r, r.Params["content"])
	if err != nil {
		return nil, err
	}
	to, err := m.requestedDestination(r, s, r.Node.Name)
	if err != nil {
		return nil, err
	}
	d := download{destination: to, url: r.Params["url"], open: wget, compression: r.Params["compression"]}
	if r.Params.Bool("checksum") {
		d.checksum = requestedChecksum(r)
	}
	return r.Fork("download", to.name, func(r *core.Request) error {
		if d.compression != "" && to.content != "iso" {
			return core.Errorf("decompression not supported for %s", to.content)
		}
		return m.download(r, d)
	})
}

// download never replaces a file that is there when it starts, and does not ask the source about one.
func (m *Manager) download(r *core.Request, d download) error {
	r.Logf("downloading %s to %s", d.url, d.shown)
	if _, err := os.Stat(d.host); err == nil {
		if d.checksum.algorithm == "" {
			return core.Errorf("refusing to override existing file '%s'", d.shown)
		}
		if err := d.checksum.verify(r, d.host); err != nil {
			r.Logf("calculating checksum of existing file...")
			return core.Errorf("%v, aborting", err)
		}
		r.Logf("calculating checksum of existing file...OK, got correct file already, no need to download")
		return nil
	}
	suffix, unpacked := fmt.Sprintf(".tmp_dwnl.%d", r.Task.PID), fmt.Sprintf(".tmp_dcom.%d", r.Task.PID)
	defer func(temporary ...string) {
		for _, name := range temporary {
			_ = os.Remove(name)
		}
	}(d.host+suffix, d.host+unpacked)
	if err := m.fetch(r, d, d.host+suffix); err != nil {
		return err
	}
	if err := d.checksum.verify(r, d.host+suffix); err != nil {
		return err
	}
	if d.compression != "" {
		if err := d.unpack(r, suffix, unpacked); err != nil {
			return err
		}
		suffix = unpacked
	}
	if err := d.vet(r, d.host+suffix, d.shown+suffix); err != nil {
		return core.Errorf("failed to verify file: %v", err)
	}
	r.Logf("download of '%s' to '%s' finished", d.url, d.shown)
	return os.Rename(d.host+suffix, d.host)
}

// wget's exit codes.
const (
	exitFileError    = 3
	exitNetwork      = 4
	exitCertificate  = 5
	exitUnauthorized = 6
	exitServerError  = 8
)

type wgetError int

func (code wgetError) Error() string { return fmt.Sprintf("download failed: exit code %d", int(code)) }

func (m *Manager) fetch(r *core.Request, d download, temporary string) error {
	err := r.Work()
	if err != nil {
		return err
	}
	r.Unlocked(func() {
		var body io.ReadCloser
		if body, err = d.open(r); err != nil {
			return
		}
		if errors.Join(writeFile(temporary, body), body.Close()) != nil {
			err = wgetError(exitNetwork)
		}
	})
	if info, statErr := os.Stat(temporary); err == nil && statErr == nil && !m.fits(d.destination, info.Size()) {
		r.Logf("Cannot write to '%s' (No space left on device).", d.shown)
		return wgetError(exitFileError)
	}
	return err
}

var decompressors = map[string]string{"gz": "zcat", "zst": "zstd -q -d -c", "lzo": "lzop -d -c", "bz2": "bzcat -q"}

func (d download) unpack(r *core.Request, from, to string) (err error) {
	r.Logf("decompressing %s to %s", d.shown+from, d.shown+to)
	r.Unlocked(func() {
		err = readFile(d.host+from, func(packed io.Reader) error {
			plain, err := decompress(d.compression, packed)
			if err != nil {
				return err
			}
			return writeFile(d.host+to, plain)
		})
	})
	if err != nil {
		return core.Errorf("command '%s %s' failed: exit code 1", decompressors[d.compression], d.shown+from)
	}
	return nil
}

// loopbackOnly keeps a simulated node off the network. Names other than localhost are not even resolved.
type loopbackOnly struct{ http.RoundTripper }

func (t loopbackOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("the simulator reaches only loopback addresses, not %s", host)
	}
	return t.RoundTripper.RoundTrip(request)
}

// request asks for the parameter url. It runs without the cluster's mutex.
func request(r *core.Request, method string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(r.Context(), method, r.Params["url"], nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: loopbackOnly{&http.Transport{
		DisableCompression: true, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: r.Params["verify-certificates"] == "0"}, //nolint:gosec // as the caller asks
	}}}
	return client.Do(request)
}

func isCertificateError(err error) bool {
	var failed *tls.CertificateVerificationError
	return errors.As(err, &failed)
}

func wget(r *core.Request) (io.ReadCloser, error) {
	response, err := request(r, http.MethodGet)
	switch {
	case isCertificateError(err):
		return nil, wgetError(exitCertificate)
	case err != nil:
		return nil, wgetError(exitNetwork)
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized {
		return nil, wgetError(exitUnauthorized)
	}
	return nil, wgetError(exitServerError)
}

var (
	offeredName = regexp.MustCompile(`filename="([^"]*)"|filename=([^;]*)`)
	nameInURL   = regexp.MustCompile(`^[^?]+/([^?/]*)(?:\?.*)?$`)
)

func queryURL(r *core.Request) (any, error) {
	var response *http.Response
	var err error
	r.Unlocked(func() {
		response, err = request(r, http.MethodHead) //nolint:bodyclose // a reply to HEAD has no body
	})
	if err != nil {
		return nil, core.Errorf("invalid server response: '500 Can't connect to %s'", describeFailure(r.Params["url"], err))
	}
	if response.StatusCode != http.StatusOK {
		return nil, core.Errorf("invalid server response: '%s'", response.Status)
	}
	metadata := map[string]any{}
	name := offeredName.FindStringSubmatch(response.Header.Get("Content-Disposition"))
	if name == nil {
		name = nameInURL.FindStringSubmatch(r.Params["url"])
	}
	if name != nil && strings.Join(name[1:], "") != "" {
		metadata["filename"] = strings.Join(name[1:], "")
	}
	if response.ContentLength > 0 {
		metadata["size"] = response.ContentLength
	}
	if mimetype, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";"); mimetype != "" {
		metadata["mimetype"] = mimetype
	}
	return metadata, nil
}

func describeFailure(address string, err error) string {
	if parsed, err := url.Parse(address); err == nil {
		address = parsed.Host
	}
	if isCertificateError(err) {
		return address + " (certificate verify failed)"
	}
	return address + " (Connection refused)"
}
