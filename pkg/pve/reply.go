package pve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Statuses from 595 on come from a hop between PVE's daemons, not from a handler.
const statusHopUnreachable = 595

// fromProxy reports whether a status is a reverse proxy's report of a passing fault. 520 to 530 are Cloudflare's.
func fromProxy(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout || status >= 520 && status <= 530
}

// PVE answers nearly every failure with 500 and free text. The first match decides.
var wordings = []struct {
	kind Kind
	text func() *regexp.Regexp
}{
	{RootOnly, lazyRegexp(`(?i)only root(@pam)? (can|may) |only allowed for root@pam|user != root@pam`)},
	{Stale, lazyRegexp(`checksum miss?match \(file change by other user|detected modified configuration`)},
	{Busy, lazyRegexp(`can't lock file '[^']*' - got timeout|got lock request timeout`)},
	{Locked, lazyRegexp(`\b(VM|CT)( \d+)? is locked \(`)},
	{Exists, lazyRegexp(`\b(VM|CT) \d+ already exists|config file already exists` +
		`|/\d+\.conf(\.tmp\.\d+)?' (-|failed:) File exists`)}, // the cluster's file system, if the VMID is on another node
	{Uncertain, lazyRegexp(`got no worker upid`)},
	{NotFound, lazyRegexp(`(?i)(configuration file|volume|storage) '[^']*' does not exist` +
		`|unable to find configuration file|could not find target (VM|CT)|no such (logical volume|volume|storage)` +
		`|volume_size_info on '[^']*' failed - no format|failed to stat '|dataset does not exist`)},
}

var (
	missingPrivilege = lazyRegexp(`Permission check failed \((/[^,]*), ([^)]+)\)`)
	perlLocation     = lazyRegexp(`,? at \S+ line \d+(, <\S*> (line|chunk) \d+)?\.`)
)

// rawReply is a response whose body has been read and closed.
type rawReply struct {
	*http.Response
	body []byte
}

// parseReply returns the "data" of a success, and makes an error of anything else.
func (c *Client) parseReply(response rawReply) (json.RawMessage, *Error) {
	var reply struct {
		Data    json.RawMessage
		Message Text
		Errors  map[string]Text
	}
	isJSON := json.Unmarshal(response.body, &reply) == nil
	status := response.StatusCode
	if status == http.StatusOK && isJSON && reply.Data != nil {
		return reply.Data, nil
	}
	isHTML := strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	switch {
	case status == http.StatusOK && strings.HasPrefix(response.Header.Get("Server"), "pve-api-daemon"):
		return nil, &Error{Kind: Uncertain, Message: "the reply is cut short or damaged"}
	case status < http.StatusMultipleChoices:
		return nil, c.notPVE("its reply is not Proxmox's JSON")
	case status < http.StatusBadRequest:
		return nil, c.notPVE(fmt.Sprintf("it answers with a redirect (%d), which credentials must not follow", status))
	case fromProxy(status):
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, isHTML && status < http.StatusInternalServerError:
		return nil, c.notPVE("it answers " + tidy(response.Status))
	}

	// Before PVE 8.4 only the reason phrase has the text, and what fails before a handler runs has no JSON.
	_, reason, _ := strings.Cut(response.Status, " ")
	text := string(reply.Message)
	if !isJSON && !isHTML {
		text = string(response.body)
	}
	failure := &Error{Status: status, Message: cmp.Or(merge(tidy(reason), tidy(text)), "the request failed")}
	if len(reply.Errors) > 0 {
		failure.Fields = map[string]string{}
		for name, problem := range reply.Errors {
			failure.Fields[name] = tidy(string(problem))
		}
	}
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32); err == nil {
		failure.retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	failure.classify()
	return nil, failure
}

// merge avoids saying the same twice: the reason phrase is mostly the first line of the text.
func merge(reason, text string) string {
	switch {
	case strings.Contains(text, reason):
		return text
	case strings.Contains(reason, text):
		return reason
	default:
		return reason + ": " + text
	}
}

// tidy makes one line of an error text and drops the place in PVE's source.
func tidy(text string) string {
	return strings.Join(strings.Fields(perlLocation().ReplaceAllString(strings.ToValidUTF8(text, "?"), "")), " ")
}

// classify sets the kind from the status and the text.
func (e *Error) classify() {
	text := e.detail()
	switch {
	case e.Status == http.StatusUnauthorized:
		e.Kind = Unauthorized
	case e.Status == statusHopUnreachable, e.Status == http.StatusTooManyRequests:
		e.Kind = Unsent
	case e.Status > statusHopUnreachable, fromProxy(e.Status):
		e.Kind = Uncertain
	default:
		e.Kind = kindByWording(text)
	}
	if e.Kind != RootOnly && (e.Status == http.StatusForbidden || missingPrivilege().MatchString(text)) {
		e.Kind = Denied
		if match := missingPrivilege().FindStringSubmatch(text); match != nil {
			e.ACLPath, e.Privilege = match[1], match[2]
		}
	}
}

func kindByWording(text string) Kind {
	for _, wording := range wordings {
		if wording.text().MatchString(text) {
			return wording.kind
		}
	}
	return Other
}
