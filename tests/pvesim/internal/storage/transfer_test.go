package storage_test

import (
	"bytes"
	"errors"
	"io"
	"log"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
	"idem.pve/tests/pvesim/internal/storage/storagetest"
)

// form returns a multipart body with the fields in order; "filename" is the file.
func form(t testing.TB, file []byte, fields ...string) *bytes.Buffer {
	t.Helper()
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	require.NoError(t, w.SetBoundary("edge"))
	for _, field := range fields {
		if field != "filename" {
			require.NoError(t, w.WriteField(field, "some "+field))
			continue
		}
		part, err := w.CreateFormFile(field, "a.iso")
		require.NoError(t, err)
		_, err = part.Write(file)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return &body
}

func TestReadUpload(t *testing.T) {
	// These sizes put the closing delimiter across the end of the read buffer.
	for size := 256<<10 - 14; size < 256<<10+2; size++ {
		file := bytes.Repeat([]byte("\r\n-"), size/3+1)[:size]
		var got bytes.Buffer
		body := iotest.HalfReader(form(t, file, "content", "checksum-algorithm", "checksum", "filename"))
		fields, err := storage.ReadUpload(body, "edge", &got)
		require.NoError(t, err)
		require.True(t, bytes.Equal(file, got.Bytes()), "size %d", size)
		require.Equal(t, map[string]string{
			"content": "some content", "checksum-algorithm": "some checksum-algorithm", "checksum": "some checksum", "filename": "a.iso",
		}, fields)
	}
}

func TestReadUploadMindsTheOrder(t *testing.T) {
	_, err := storage.ReadUpload(form(t, nil, "content", "checksum", "checksum-algorithm", "filename"), "edge", io.Discard)
	require.ErrorContains(t, err, "wrong Content-Disposition")

	var got bytes.Buffer
	fields, err := storage.ReadUpload(form(t, make([]byte, 1<<20), "filename", "content"), "edge", &got)
	require.NoError(t, err)
	require.NotContains(t, fields, "content")
	require.True(t, strings.HasSuffix(got.String(), "some content"), "a late field ends up in the file")

	_, err = storage.ReadUpload(io.LimitReader(form(t, make([]byte, 1<<20), "filename"), 1<<19), "edge", io.Discard)
	require.ErrorContains(t, err, "upload failed")
}

func BenchmarkReadUpload(b *testing.B) {
	body := form(b, make([]byte, 64<<20), "content", "filename").Bytes()
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := storage.ReadUpload(bytes.NewReader(body), "edge", io.Discard)
		require.NoError(b, err)
	}
}

func sending(r storagetest.Rig, data []byte) storagetest.Rig {
	r.Upload = &core.Upload{Path: filepath.Join(r.T.TempDir(), "staged"), Size: int64(len(data))}
	require.NoError(r.T, os.WriteFile(r.Upload.Path, data, 0o600))
	return r
}

func TestAFailedCopyLosesTheOldFile(t *testing.T) {
	const replace = "POST storage/local/upload content=iso filename=debian-12.iso"
	r := storagetest.New(t, core.Options{})
	sending(r, []byte("new")).Refuses(replace+" checksum-algorithm=md5 checksum=00", "checksum mismatch")
	require.Contains(t, r.Get("storage/local/content"), "debian-12.iso")

	require.NoError(t, r.Disks.SetCapacity("local", storage.MiB))
	sending(r, make([]byte, storage.MiB)).Refuses(replace, "No space left on device")
	require.NotContains(t, r.Get("storage/local/content"), "debian-12.iso")
}

func TestUploadRunsOnTheReceivingNode(t *testing.T) {
	r := storagetest.New(t, core.Options{})
	upid, task, err := sending(r, []byte("x")).Begin("POST /nodes/pve2/storage/local/upload content=iso filename=x.iso")
	require.NoError(t, err)
	<-task.Done()
	require.Contains(t, upid, "UPID:pve1:")
	require.Contains(t, r.Get("/nodes/pve2/storage/local/content"), "x.iso")
	require.NotContains(t, r.Get("/nodes/pve1/storage/local/content"), "x.iso")
}

func TestImagesAreInspected(t *testing.T) {
	r := storagetest.New(t, core.Options{})
	backed := slices.Clone(storage.Sample("cloud.qcow2"))
	backed[15] = 104 // the offset of a backing file's name
	sending(r, backed).Refuses("POST storage/local/upload content=iso filename=a.img", "backing file not allowed")
	sending(r, storage.Sample("cloud.qcow2")).Refuses("POST storage/local/upload content=import filename=a.vmdk", "Could not open")
	sending(r, nil).Refuses("POST storage/local/upload content=import filename=a.ova", "no .ovf file")

	sending(r, storage.SampleQcow2(5<<30)).Do("POST storage/local/upload content=import filename=a.qcow2")
	require.Contains(t, r.Get("storage/local/content/import/a.qcow2"), `"size":5368709120`)
}

func TestVersionGates(t *testing.T) {
	for call, since := range map[string]schema.Version{
		"POST storage/local/upload content=vztmpl filename=a.tar.bz2": schema.V83,
		"POST storage/local/upload content=import filename=a.raw":     schema.V84,
		"POST storage/local/upload content=vztmpl filename=a.tar":     schema.V91,
		"POST storage/local/oci-registry-pull reference=alpine:3":     schema.V91,
	} {
		sending(storagetest.New(t, core.Options{Version: since}), nil).Do(call)
		require.Error(t, sending(storagetest.New(t, core.Options{Version: since - 1}), nil).Try(call), call)
	}
}

func TestDownloads(t *testing.T) {
	r := storagetest.New(t, core.Options{})
	server := httptest.NewUnstartedServer(storage.SampleHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	download := "POST storage/local/download-url url=" + server.URL + "/netinst.iso.gz compression=gz "

	r.Refuses(download+"content=iso filename=a.iso", "download failed: exit code 5")
	r.Refuses(download+"content=import filename=a.raw", "decompression not supported for import")
	r.Do(download + "content=iso filename=a.iso verify-certificates=0")

	stored, err := os.ReadFile(r.Disks.HostPath("pve1", "/var/lib/vz/template/iso/a.iso"))
	require.NoError(t, err)
	require.Equal(t, storage.Sample("netinst.iso"), stored)
	left, err := filepath.Glob(r.Disks.HostPath("pve1", "/var/lib/vz/template/iso/*tmp*"))
	require.NoError(t, err)
	require.Empty(t, left)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// The transport behind the guard is a stub, so nothing is dialled even if the guard is broken.
func TestOnlyLoopbackIsReached(t *testing.T) {
	reached := errors.New("reached")
	guard := storage.LoopbackOnly(roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, reached }))
	for host, allowed := range map[string]bool{"127.0.0.2": true, "[::1]": true, "localhost": true, "192.0.2.1": false, "files.invalid": false} {
		_, err := guard.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+"/", nil)) //nolint:bodyclose // there is none
		require.Equal(t, allowed, errors.Is(err, reached), host)
	}
}

func TestCatalogues(t *testing.T) {
	r := storagetest.New(t, core.Options{})
	const template = "alpine-3.22-default_20250617_amd64.tar.xz"
	require.Contains(t, r.Get("aplinfo"), template)
	r.Do("POST aplinfo storage=local template="+template, "POST aplinfo storage=local template="+template)
	r.Refuses("POST aplinfo storage=local template=other", "no such template")

	const pull = "POST storage/local/oci-registry-pull reference=registry.invalid/library/app:1.0"
	r.Do(pull)
	require.Contains(t, r.Get("storage/local/content"), `"format":"tar","size"`)
	r.Refuses(pull, "refusing to override existing file 'app_1.0.tar'")
}

func TestOnlyATestsOwnFolderIsUsedAsItIs(t *testing.T) {
	r, own := storagetest.New(t, core.Options{}), t.TempDir()
	r.Do("POST /storage storage=own type=dir content=snippets path="+own, "POST /storage storage=srv type=dir content=snippets path=/srv/pve")
	require.NoError(t, os.WriteFile(filepath.Join(own, "snippets", "a.yaml"), nil, 0o600))
	require.Contains(t, r.Get("storage/own/content"), "own:snippets/a.yaml")

	mapped := r.Disks.HostPath("pve1", "/srv/pve/snippets")
	require.DirExists(t, mapped)
	require.True(t, strings.HasPrefix(mapped, filepath.Dir(own)), mapped)
}
