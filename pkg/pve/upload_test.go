package pve

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestUploadHasPVEsOrder(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.Method == http.MethodGet {
			answer(w, Params{"status": "stopped", "exitstatus": "OK"})
			return
		}
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		body, _ := io.ReadAll(r.Body)
		const part = "--B\r\nContent-Disposition: form-data; name="
		assert.Equal(t, part+"\"content\"\r\n\r\niso\r\n"+part+"\"checksum-algorithm\"\r\n\r\nmd5\r\n"+part+"\"checksum\"\r\n\r\nabc\r\n"+
			part+"\"filename\"; filename=\"Ü b.iso\"\r\nContent-Type: application/octet-stream\r\n\r\na\r\nb\r\n--B--\r\n",
			strings.ReplaceAll(string(body), params["boundary"], "B"))
		assert.EqualValues(t, len(body), r.ContentLength)
		assert.Equal(t, "future=1", r.URL.RawQuery)
		answer(w, someTask)
	})
	fields := Params{"checksum": "abc", "checksum-algorithm": "md5", "content": "iso", "future": "1"}
	reply, err := s.client(t, Config{}).Upload(t.Context(), "/upload", fields, "Ü b.iso", 4, strings.NewReader("a\r\nb"))
	require.NoError(t, err)
	assert.Equal(t, someTask, reply.Task)
	assert.Len(t, s.requests(), 2)
	assert.Len(t, fields, 4)
}

// serveUploads fails the test if an upload arrives whole and whole is false.
func serveUploads(t testing.TB, whole bool) *server {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		_, err := io.Copy(io.Discard, r.Body)
		assert.Equal(t, whole, err == nil)
		answer(w, nil)
	})
}

func TestBadSourceNeverCompletesAnUpload(t *testing.T) {
	client := serveUploads(t, false).client(t, Config{})
	const size = int64(MiB)
	for _, tc := range []struct {
		source io.Reader
		want   string
	}{
		{io.LimitReader(zeros{}, size-1), "expected 1048576 bytes"},
		{io.LimitReader(zeros{}, size+1), "expected 1048576 bytes"},
		{iotest.ErrReader(errors.New("bad sector")), "bad sector"},
		{io.MultiReader(io.LimitReader(zeros{}, size), iotest.ErrReader(errors.New("wrong checksum"))), "wrong checksum"},
	} {
		_, err := client.Upload(t.Context(), "/upload", nil, "a.iso", size, tc.source)
		assert.Contains(t, requireKind(t, Other, err).Message, tc.want)
	}
	_, err := client.Upload(t.Context(), "/upload", nil, "a\"\r\nX: y.iso", 0, strings.NewReader(""))
	assert.ErrorContains(t, err, "choose a name")
}

func TestEarlyRefusalOfAnUpload(t *testing.T) {
	for statusLine, kind := range map[string]Kind{
		"401 Authentication failed!": Unauthorized,
		"403 Permission check failed (/storage/local, Datastore.AllocateTemplate)": Denied,
	} {
		client := serve(t, func(w http.ResponseWriter, _ *http.Request, n int) {
			time.Sleep(time.Duration(n) * time.Millisecond) // meet the client at different points of its write
			refuse(w, statusLine, "")
		}).client(t, Config{})
		for range 15 {
			_, err := client.Upload(t.Context(), "/upload", nil, "a.iso", int64(TiB), zeros{})
			requireKind(t, kind, err)
		}
	}
}

func TestUploadIsLimitedOnlyWhenItStalls(t *testing.T) {
	cfg := Config{RequestTimeout: time.Second}
	t.Run("slow", func(t *testing.T) {
		t.Parallel()
		slow := readerFunc(func([]byte) (int, error) {
			time.Sleep(50 * time.Millisecond)
			return 1, nil
		})
		_, err := serveUploads(t, true).client(t, cfg).Upload(t.Context(), "/upload", nil, "a.iso", 30, io.LimitReader(slow, 30))
		assert.NoError(t, err)
	})
	t.Run("source stalls", func(t *testing.T) {
		t.Parallel()
		stuck, writer := io.Pipe()
		defer writer.Close()
		_, err := serveUploads(t, false).client(t, cfg).Upload(t.Context(), "/upload", nil, "a.iso", 1, stuck)
		assert.ErrorContains(t, err, "no progress for 1s")
	})
	t.Run("server stalls", func(t *testing.T) {
		t.Parallel()
		s := serve(t, func(http.ResponseWriter, *http.Request, int) { <-t.Context().Done() })
		_, err := s.client(t, cfg).Upload(t.Context(), "/upload", nil, "a.iso", int64(TiB), zeros{})
		assert.ErrorContains(t, err, "no progress for 1s")
	})
}

func BenchmarkUpload(b *testing.B) {
	for _, size := range []Size{64 * MiB, GiB} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			client := serveUploads(b, true).client(b, Config{})
			b.SetBytes(int64(size))
			for b.Loop() {
				_, err := client.Upload(b.Context(), "/upload", nil, "a.iso", int64(size), io.LimitReader(zeros{}, int64(size)))
				require.NoError(b, err)
			}
		})
	}
}
