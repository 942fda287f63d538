package pve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	uploadChunk = 256 * KiB
	// How long a broken upload waits for PVE's last words, and for a read of its source to return.
	uploadGrace = 500 * time.Millisecond
)

// PVE loses fields that come in another order.
var uploadFields = []string{"content", "checksum-algorithm", "checksum"}

// upload is a multipart body of known length: head, size bytes of source, tail.
type upload struct {
	contentType, head, tail string
	size                    int64
	source                  io.Reader
}

// Upload streams exactly size bytes of body to path as the file filename, and waits for the task that stores it.
// It may take any time, but fails if it stalls for RequestTimeout. If body fails, even at its very end,
// or has another size, the request is left incomplete, so PVE stores nothing.
func (c *Client) Upload(ctx context.Context, path string, fields Params, filename string, size int64, body io.Reader) (Reply, error) {
	if filename == "" || strings.ContainsAny(filename, "\"\\\r\n\x00") {
		return Reply{}, &Error{Message: fmt.Sprintf("cannot upload a file as %q", filename),
			remedy: "choose a name without quotes, backslashes and line breaks"}
	}
	if size < 0 {
		return Reply{}, &Error{Message: "cannot upload " + filename + ": Proxmox must know its size beforehand"}
	}
	// Writing to a strings.Builder cannot fail.
	var frame strings.Builder
	form := multipart.NewWriter(&frame)
	query := maps.Clone(fields)
	for _, name := range uploadFields {
		if value, ok := fields[name]; ok {
			_ = form.WriteField(name, value)
			delete(query, name)
		}
	}
	_, _ = form.CreateFormFile("filename", filename)
	head := frame.String()
	_ = form.Close()

	file := &upload{form.FormDataContentType(), head, frame.String()[len(head):], size, body}
	data, err := c.send(ctx, request{Call: Call{http.MethodPost, path, query}, upload: file})
	if err != nil {
		return Reply{}, err
	}
	return c.finish(ctx, data)
}

// attach makes the upload the body of message. The source is read through a pipe,
// because net/http cannot give up on a request while a read of its body blocks.
func (u *upload) attach(message *http.Request, abort context.CancelCauseFunc, advanced func()) (stop func()) {
	reader, writer := io.Pipe()
	message.Header.Set("Content-Type", u.contentType)
	message.ContentLength = int64(len(u.head)) + u.size + int64(len(u.tail))
	// The buffer takes a whole chunk at once, so that the next is read and hashed while this one is sent.
	message.Body = struct {
		io.Reader
		io.Closer
	}{bufio.NewReaderSize(reader, int(uploadChunk)), reader}
	context.AfterFunc(message.Context(), func() { _ = reader.Close() })

	done := make(chan struct{})
	go func() {
		defer close(done)
		sink := &watchedWriter{to: writer, advanced: advanced}
		err := u.writeTo(sink)
		if err != nil && !sink.failed {
			abort(&Error{Message: "cannot read the file to upload: " + err.Error(), cause: err})
		}
		writer.CloseWithError(err)
	}()
	return func() {
		_ = reader.Close()
		select { // the caller may want to rewind the source
		case <-done:
		case <-time.After(uploadGrace):
		}
	}
}

func (u *upload) writeTo(w io.Writer) error {
	if _, err := io.WriteString(w, u.head); err != nil {
		return err
	}
	sent, err := io.CopyBuffer(w, io.LimitReader(u.source, u.size), make([]byte, uploadChunk))
	if err != nil {
		return err
	}
	// Asking for a byte too many reads up to the end, where a source that verifies itself reports.
	extra, err := io.ReadFull(u.source, make([]byte, 1))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if sent < u.size || extra > 0 {
		return fmt.Errorf("it does not have the expected %d bytes; it may have changed meanwhile", u.size)
	}
	_, err = io.WriteString(w, u.tail)
	return err
}

// watchedWriter reports progress, and tells the connection's faults from the source's.
type watchedWriter struct {
	to       io.Writer
	advanced func()
	failed   bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if w.failed = err != nil; !w.failed {
		w.advanced()
	}
	return n, err
}

// uploadTransport gives an upload a connection of its own.
func uploadTransport(base *http.Transport) *http.Transport {
	transport := base.Clone()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := base.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &lingeringConn{Conn: conn, closed: make(chan struct{})}, nil
	}
	return transport
}

// lingeringConn holds back the error of a write. PVE refuses an upload without reading it and hangs up,
// and net/http would report the broken pipe instead of the 401 or 403 that is there to be read.
type lingeringConn struct {
	net.Conn
	closed chan struct{}
	once   sync.Once
}

func (c *lingeringConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(uploadGrace):
		}
	}
	return n, err
}

func (c *lingeringConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
