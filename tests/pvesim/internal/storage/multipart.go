package storage

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
)

var errUploadFailed = core.Errorf("upload failed at /usr/share/perl5/PVE/APIServer/AnyEvent.pm line 1447.")

// ReadUpload reads a multipart body as pveproxy does, which is by patterns rather than by the standard:
// three known fields in a fixed order, then the file, which runs up to the closing delimiter even if
// more fields follow. It copies the file to out in constant memory and returns the fields.
// An error is a 500 in plain text, or an empty 400 if its first line holds a carriage return.
func ReadUpload(body io.Reader, boundary string, out io.Writer) (map[string]string, error) {
	const headLimit = 64 << 10
	r := bufio.NewReaderSize(body, 256<<10)
	head, _ := r.Peek(headLimit) // a short body is read whole
	fields, rest, err := readFields(head, boundary)
	if err != nil {
		return nil, err
	}
	if _, err := r.Discard(len(head) - len(rest)); err != nil {
		return nil, err
	}
	return fields, copyUntil(out, r, []byte("--"+boundary+"--"))
}

var (
	blankLine  = regexp.MustCompile(`(?:\r?\n){2}`)
	lineEnd    = regexp.MustCompile(`^\r?\n`)
	fileHeader = regexp.MustCompile(`(?s)^Content-Disposition: (.*?); name="(.*?)"; filename="([^"]+)"`)
)

// readFields returns the fields, the file's name among them, and what follows the file's headers.
func readFields(head []byte, boundary string) (fields map[string]string, rest []byte, err error) {
	// nextPart cuts at the next delimiter line.
	nextPart := func(text []byte) (before, after []byte, ok bool) {
		before, after, ok = bytes.Cut(text, []byte("--"+boundary))
		end := lineEnd.Find(after)
		return before, after[len(end):], ok && end != nil
	}
	_, rest, ok := nextPart(head)
	if !ok {
		return nil, nil, errUploadFailed
	}
	fields = map[string]string{}
	for _, name := range []string{"content", "checksum-algorithm", "checksum"} {
		before, after, found := bytes.Cut(rest, []byte(`; name="`+name+`"`))
		_, disposition, labelled := bytes.Cut(before, []byte("Content-Disposition: "))
		part, next, closed := nextPart(after)
		if !found || !labelled || !closed {
			continue
		}
		if err := checkDisposition(disposition); err != nil {
			return nil, nil, err
		}
		fields[name], rest = strings.TrimSpace(string(skipHeaders(part))), next
	}
	match := fileHeader.FindSubmatch(rest)
	if match == nil {
		return nil, nil, errUploadFailed
	}
	if err := checkDisposition(match[1]); err != nil {
		return nil, nil, err
	}
	if string(match[2]) != "filename" {
		return nil, nil, fmt.Errorf("wrong field name '%s' for file upload, expected 'filename'", match[2])
	}
	fields["filename"] = strings.TrimSpace(string(match[3]))
	return fields, skipHeaders(rest[len(match[0]):]), nil
}

func skipHeaders(part []byte) []byte {
	if at := blankLine.FindIndex(part); at != nil {
		return part[at[1]:]
	}
	return part
}

func checkDisposition(disposition []byte) error {
	if string(disposition) != "form-data" {
		return fmt.Errorf("wrong Content-Disposition '%s' in multipart, expected 'form-data'", disposition)
	}
	return nil
}

// copyUntil copies up to the line break before the delimiter.
func copyUntil(out io.Writer, r *bufio.Reader, delimiter []byte) error {
	for {
		window, readErr := r.Peek(r.Size())
		if data, _, found := bytes.Cut(window, delimiter); found {
			if line, ok := bytes.CutSuffix(data, []byte("\n")); ok {
				data = bytes.TrimSuffix(line, []byte("\r"))
			}
			_, err := out.Write(data)
			return err
		}
		if readErr != nil {
			return errUploadFailed
		}
		n, err := out.Write(window[:max(len(window)-len(delimiter)-len("\r\n"), 1)])
		if err != nil {
			return fmt.Errorf("write to temporary file failed - %w", err)
		}
		_, _ = r.Discard(n) // these bytes are buffered
	}
}
