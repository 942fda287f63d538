package source

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A ChecksumFile is a published list of checksums, such as SHA256SUMS.
type ChecksumFile struct {
	URL       *URL
	Algorithm string // "" if the task names none
}

// ParseChecksum reads "algorithm:hex" or "algorithm:URL", and returns one of the two.
func ParseChecksum(text string) (Digest, *ChecksumFile, error) {
	start, _, isURL := strings.Cut(text, "://")
	if !isURL {
		digest, err := ParseDigest(text)
		return digest, nil, err
	}
	var file ChecksumFile
	var err error
	if algorithm, _, named := strings.Cut(start, ":"); named {
		if file.Algorithm, text = algorithmNamed(algorithm), text[len(algorithm)+1:]; file.Algorithm == "" {
			return "", nil, errAlgorithm
		}
	}
	if file.URL, err = ParseURL(strings.TrimSpace(text)); err != nil {
		return "", nil, fmt.Errorf("the checksum file %w", err)
	}
	file.URL.Unwanted = []Document{WebPage}
	return "", &file, nil
}

const maxChecksumFileSize = 16 << 20

// Lookup downloads the list, and returns the checksum for the first of the paths that it names.
func (f *ChecksumFile) Lookup(ctx context.Context, paths ...string) (Digest, error) {
	list := &Source{URL: f.URL, Option: "checksum", Label: f.URL.String()}
	text, err := retryWhileBroken(ctx, func() ([]byte, error) {
		body, _, err := list.open(ctx)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return io.ReadAll(io.LimitReader(transform.NewReader(body, unicode.BOMOverride(transform.Nop)), maxChecksumFileSize+1))
	})
	if err != nil {
		return "", list.explain(err)
	}
	if len(text) > maxChecksumFileSize {
		return "", fmt.Errorf("checksum: %s is too large for a checksum file; give the address of one such as SHA256SUMS", f.URL)
	}
	return f.find(string(text), paths)
}

func (f *ChecksumFile) find(text string, paths []string) (Digest, error) {
	entries := parseEntries(text, f.Algorithm)
	for _, wanted := range append(slices.Clone(paths), "") { // at last, a digest that has no name
		switch digests := closest(entries, wanted); len(digests) {
		case 0:
		case 1:
			return digests[0], nil
		default:
			return "", fmt.Errorf("checksum: %s has several checksums that may be that of %s; give the right one as algorithm:hex",
				f.URL, path.Base(paths[0]))
		}
	}
	return "", fmt.Errorf("checksum: %s has no %s for %s; check the algorithm and the file's name, or give the checksum as algorithm:hex",
		f.URL, strings.TrimSpace(f.Algorithm+" checksum"), path.Base(paths[0]))
}

// An entry is one line of a checksum file.
type entry struct {
	name   string
	digest Digest
}

// parseEntries skips the lines of other algorithms and those that are no entry, such as comments and the frame of a PGP signature.
func parseEntries(text, algorithm string) []entry {
	bsdLine := regexp.MustCompile(`^([\w-]+) ?\((.*)\) ?= ?([[:xdigit:]]+)$`) // SHA256 (name) = hex
	gnuLine := regexp.MustCompile(`^([[:xdigit:]]+)(?:\s+\*?(.*))?$`)         // hex *name
	var entries []entry
	for line := range strings.Lines(text) {
		line = strings.TrimPrefix(strings.TrimSpace(line), `\`) // GNU's mark of a name with a backslash
		var name, sum string
		if match := bsdLine.FindStringSubmatch(line); match != nil {
			name, sum = match[2], match[1]+":"+match[3]
		} else if match := gnuLine.FindStringSubmatch(line); match != nil {
			name, sum = match[2], match[1]
		}
		if name == "-" { // the file was piped to sha256sum
			name = ""
		}
		if digest, err := ParseDigest(sum); err == nil && (algorithm == "" || digest.Algorithm() == algorithm) {
			entries = append(entries, entry{name, digest})
		}
	}
	return entries
}

// closest returns the distinct digests of the entries whose names end most like the wanted path.
// A list may have the same file name in several folders.
func closest(entries []entry, wanted string) []Digest {
	var digests []Digest
	best := 1
	for _, e := range entries {
		score := likeness(e.name, wanted)
		if score > best {
			digests, best = nil, score
		}
		if score == best && !slices.Contains(digests, e.digest) {
			digests = append(digests, e.digest)
		}
	}
	return digests
}

// likeness is 0 for another file name, 1 for the same name in another folder, and else grows with the folders in common.
func likeness(name, wanted string) int {
	clean := func(p string) string { return path.Clean("/" + strings.ReplaceAll(p, `\`, "/")) }
	switch name, wanted = clean(name), clean(wanted); {
	case strings.HasSuffix(wanted, name):
		return 1 + strings.Count(name, "/")
	case path.Base(name) == path.Base(wanted):
		return 1
	}
	return 0
}
