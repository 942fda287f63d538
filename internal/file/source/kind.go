package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/gabriel-vasile/mimetype"
)

// HeadSize is how much of a file the functions here need to tell what it is.
const HeadSize = 2048

// A Document is a kind of text that servers send, with the status 200, in place of a file that they will not give.
// Its value is its name in a message.
type Document string

const (
	WebPage   Document = "a web page"
	XML       Document = "an XML document"
	JSON      Document = "a JSON document"
	ErrorText Document = "an error message"
)

var errorWords = []string{"error", "not found", "denied", "forbidden", "unauthorized", "expired", "unavailable", "rate limit", "too many requests"}

// DocumentIn returns the document that starts with head, or "" for any other file.
func DocumentIn(head []byte) Document {
	kind, isText := mimetype.Detect(head), false
	for parent := kind; parent != nil; parent = parent.Parent() {
		isText = isText || parent.Is("text/plain")
	}
	text := strings.TrimLeft(string(head), "\ufeff \t\r\n")
	mentions := func(word string) bool { return strings.Contains(strings.ToLower(text), word) }
	switch {
	case kind.Extension() == ".html":
		return WebPage
	case !isText:
		return ""
	case strings.HasPrefix(text, "<"):
		return XML
	case startsAsJSON(text):
		return JSON
	case len(head) < HeadSize && slices.ContainsFunc(errorWords, mentions):
		return ErrorText
	}
	return ""
}

func startsAsJSON(text string) bool {
	_, invalid := errors.AsType[*json.SyntaxError](json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage)))
	return !invalid && strings.IndexAny(text, "{[") == 0
}

// DocumentOfType returns the document that a Content-Type announces, or "".
func DocumentOfType(contentType string) Document {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	switch mediaType = strings.TrimSpace(mediaType); {
	case mediaType == "text/html":
		return WebPage
	case strings.HasSuffix(mediaType, "xml"):
		return XML
	case strings.HasSuffix(mediaType, "json"):
		return JSON
	}
	return ""
}

// Archive returns the usual extension of the archive or compressed file that starts with head, or "" for any other file.
func Archive(head []byte) string {
	switch extension := mimetype.Detect(head).Extension(); extension {
	case ".tar", ".zip", ".7z", ".rar", ".gz", ".xz", ".zst", ".bz2":
		return extension
	}
	return ""
}

// signatures tell the formats of disk images. Those of a container format come first.
var signatures = []struct {
	format string
	offset int
	magic  string
}{
	{"qcow2", 0, "QFI\xfb"},
	{"vmdk", 0, "KDMV"},
	{"raw", 510, "\x55\xaa"},  // a partition table, GPT's protective one too
	{"raw", 1080, "\x53\xef"}, // a bare ext file system
	{"raw", 0, "XFSB"},
}

// ImageFormat returns qcow2, vmdk or raw for the start of a disk image, or "" if that does not tell.
func ImageFormat(head []byte) string {
	for _, s := range signatures {
		if bytes.HasPrefix(head[min(s.offset, len(head)):], []byte(s.magic)) {
			return s.format
		}
	}
	return ""
}
