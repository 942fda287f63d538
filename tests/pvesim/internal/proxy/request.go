package proxy

import (
	"io"
	"mime"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

const (
	basePath       = "/api2/json"
	refusalDelay   = 3 * time.Second
	maxHeaderLines = 64
	maxHeaderBytes = 8 << 10
)

var (
	knownMethods = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}
	uploadPath   = regexp.MustCompile(`^/nodes/[^/]+/storage/([^/]+)/upload$`)
	// Beside all writes, these reads need root's rights on the node.
	privilegedRead = regexp.MustCompile(`/tasks/|/status/current$|/content|/agent/|/interfaces$`)
)

// answer returns nil to drop the connection.
func (s *Server) answer(req *http.Request) *response {
	call := core.Call{Method: req.Method, Path: strings.TrimPrefix(req.URL.Path, basePath), Params: decodeForm(req.URL.RawQuery)}
	res := s.receive(req, &call)
	mishap, done := s.Watch(&call)
	s.sleep(s.Latency)
	if res == nil && mishap != Refused && mishap != NoRoute {
		res = s.run(call)
	}
	if call.Upload != nil && (res == nil || res.status != http.StatusOK) {
		_ = os.Remove(call.Upload.Path)
	}
	switch mishap {
	case Refused, ReplyLost:
		done(0)
		return nil
	case NoRoute:
		res = &response{status: core.StatusNoConnection, reason: "Connection refused"}
	case HopTimedOut:
		res = &response{status: core.StatusNoConnection + 1, reason: "Connection timed out"}
	case Delivered:
	}
	done(res.status)
	if res.delayed || res.status == http.StatusUnauthorized {
		s.sleep(s.Cluster.Scaled(refusalDelay))
	}
	return res
}

func (s *Server) run(call core.Call) *response {
	workers := s.daemonWorkers
	if call.Method == http.MethodGet && !privilegedRead.MatchString(call.Path) {
		workers = s.proxyWorkers
	}
	workers <- struct{}{}
	defer func() { <-workers }()
	reply, _, err := s.Cluster.Serve(call)
	res := s.format(reply, err)
	res.last = call.Upload != nil
	return res
}

// receive completes the call from the request, or returns the answer that precedes any handler.
func (s *Server) receive(req *http.Request, call *core.Call) *response {
	switch lines, size := headerSize(req); {
	case lines >= maxHeaderLines:
		return s.plain(http.StatusBadRequest, "too many http header lines (> 64)")
	case size >= maxHeaderBytes:
		return s.plain(http.StatusBadRequest, "http header too large")
	case !slices.Contains(knownMethods, req.Method):
		return &response{status: http.StatusNotImplemented, reason: "method '" + req.Method + "' not available"}
	case len(req.TransferEncoding) > 0:
		return s.plain(http.StatusNotImplemented, "chunked transfer encoding not supported")
	case !strings.HasPrefix(req.URL.Path+"/", basePath+"/"):
		return s.plain(http.StatusInternalServerError, "no such file '"+req.URL.Path+"'")
	}
	uploadTo := ""
	if m := uploadPath.FindStringSubmatch(call.Path); m != nil && req.Method == http.MethodPost {
		uploadTo = m[1]
	}
	var err error
	if call.User, err = s.Auth.Authenticate(req, call.Path, uploadTo); err != nil {
		failure := asError(err, http.StatusUnauthorized)
		return &response{status: failure.Status, reason: failure.Message, delayed: true}
	}
	switch {
	case req.ContentLength == 0:
	case req.Method == http.MethodGet || req.Method == http.MethodDelete:
		return s.plain(http.StatusNotImplemented, "Unexpected content for method '"+req.Method+"'")
	case uploadTo != "":
		return s.receiveUpload(req, call)
	default:
		return s.receiveBody(req, call)
	}
	return nil
}

func headerSize(req *http.Request) (lines, size int) {
	for name, values := range req.Header {
		for _, value := range values {
			lines, size = lines+1, size+len(name)+len(": ")+len(value)
		}
	}
	return lines, size
}

func (s *Server) receiveBody(req *http.Request, call *core.Call) *response {
	limit := int64(64 << 10)
	if s.Cluster.Version >= schema.V84 {
		limit = 512 << 10
	}
	if req.ContentLength > limit {
		return s.plain(http.StatusNotImplemented, "for data too large")
	}
	mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	if mediaType != "" && mediaType != "application/json" && mediaType != "application/x-www-form-urlencoded" {
		return s.plain(http.StatusVariantAlsoNegotiates, unsupportedType(req))
	}
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return s.plain(http.StatusBadRequest, err.Error())
	}
	params := decodeForm(string(body))
	if mediaType == "application/json" {
		if params, err = decodeJSON(body); err != nil {
			return s.plain(http.StatusInternalServerError, "malformed JSON string, "+err.Error())
		}
	}
	for key, values := range params {
		if !call.Params.Has(key) {
			call.Params[key] = values
		}
	}
	return nil
}

func unsupportedType(req *http.Request) string {
	return "upload 'Content-Type '" + req.Header.Get("Content-Type") + "' not implemented"
}

func (s *Server) receiveUpload(req *http.Request, call *core.Call) *response {
	mediaType, options, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" || options["boundary"] == "" {
		return s.plain(http.StatusBadRequest, unsupportedType(req))
	}
	if err := s.stage(req.Body, options["boundary"], call); err != nil {
		return s.plain(http.StatusInternalServerError, err.Error())
	}
	return nil
}

func (s *Server) stage(body io.Reader, boundary string, call *core.Call) error {
	file, err := os.CreateTemp(s.TempDir, "pveupload-")
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	call.Upload = &core.Upload{Path: file.Name()}
	fields, err := storage.ReadUpload(body, boundary, file)
	if err != nil {
		return err
	}
	for key, value := range fields {
		call.Params.Set(key, value)
	}
	call.Upload.Size, err = file.Seek(0, io.SeekCurrent)
	return err
}
