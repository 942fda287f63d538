package proxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

type response struct {
	status  int
	reason  string
	body    []byte
	isJSON  bool
	delayed bool // to slow down whoever guesses
	last    bool // ends the connection
}

// plain is an error of the server itself, which 8.4 began to repeat in the body.
func (s *Server) plain(status int, text string) *response {
	res := &response{status: status, reason: text}
	if s.Cluster.Version >= schema.V84 {
		res.body = []byte(text)
	}
	return res
}

func asError(err error, fallback int) *core.Error {
	if failure, ok := errors.AsType[*core.Error](err); ok {
		return failure
	}
	return &core.Error{Status: fallback, Message: err.Error()}
}

// format is the answer of a handler.
func (s *Server) format(reply core.Reply, err error) *response {
	res := &response{status: http.StatusOK, reason: "OK", isJSON: true}
	if err != nil {
		failure := asError(err, http.StatusInternalServerError)
		if failure.Status >= core.StatusNoConnection {
			return &response{status: failure.Status, reason: failure.Message}
		}
		res.status, res.reason = failure.Status, failure.Message
		reply = core.Reply{"data": nil}
		if len(failure.Problems) > 0 {
			reply["errors"] = failure.Problems
		}
		if s.Cluster.Version >= schema.V84 {
			reply["message"] = failure.Message
			if failure.Status != http.StatusNotImplemented {
				reply["message"] = failure.Message + "\n"
			}
		}
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(reply); err != nil {
		return s.plain(http.StatusInternalServerError, err.Error())
	}
	res.body = bytes.TrimSuffix(body.Bytes(), []byte("\n"))
	return res
}

func (res *response) bytes(req *http.Request, keepAlive bool) []byte {
	reason, _, _ := strings.Cut(res.reason, "\n")
	if strings.Contains(reason, "\r") {
		// An error that quotes a line with a carriage return cannot be a status line, so PVE sends none of it.
		res, reason, keepAlive = &response{status: http.StatusBadRequest}, "Bad Request", false
	}
	out := fmt.Appendf(nil, "%s %d %s\r\nCache-Control: max-age=0\r\nDate: %s\r\nPragma: no-cache\r\nServer: pve-api-daemon/3.0\r\n",
		req.Proto, res.status, reason, time.Now().UTC().Format(http.TimeFormat))
	if keepAlive {
		out = append(out, "Connection: Keep-Alive\r\n"...)
	} else {
		out = append(out, "Connection: close\r\n"...)
	}
	if len(res.body) > 0 {
		out = fmt.Appendf(out, "Content-Length: %d\r\n", len(res.body))
	}
	if res.isJSON {
		out = append(out, "Content-Type: application/json;charset=UTF-8\r\n"...)
	}
	return append(append(out, "\r\n"...), res.body...)
}
