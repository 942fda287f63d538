package option

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
)

// The list types. Each also takes one string, split as PVE would split it.
var (
	// List is a list of words whose order matters.
	List = &Type{Ansible: "list", Parse: parseList, Canon: canonList, Export: exportList}
	// Set is a list of words whose order and repeats do not matter.
	Set = &Type{Ansible: "list", Parse: parseSet, Canon: canonSet, Export: exportList}
	// Tags is a Set that "" clears.
	Tags = &Type{Ansible: "list", Parse: parseSet, Canon: canonSet, Export: exportList, Blank: true}
	// SSHKeys is a set of public keys, one to a line. Its row needs Sep: "\n".
	SSHKeys = &Type{Ansible: "raw", Parse: parseKeys, Canon: canonKeys, Export: exportKeys, Lines: true}
	// EscapedSSHKeys are SSHKeys that PVE wants percent-encoded, as on a VM.
	EscapedSSHKeys = &Type{Ansible: "raw", Parse: parseKeys, Export: exportKeys, Lines: true,
		Encode: func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") },
		Canon: func(o *Option, text string) string {
			if plain, err := url.PathUnescape(text); err == nil {
				text = plain
			}
			return canonKeys(o, text)
		}}
)

func (o *Option) sep() string { return cmp.Or(o.Sep, ",") }

// Words splits one of PVE's lists.
func Words(text string) []string { return slices.AppendSeq([]string{}, eachWord(text)) }

func eachWord(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

const maxItems = 10_000

// items applies split to one scalar, or to each of a list.
func items(raw any, split func(string) iter.Seq[string]) ([]string, error) {
	if unpacked, err := Unpack(raw); err == nil { // else the bracket may start a word, such as an IPv6 address
		raw = unpacked
	}
	list, ok := raw.([]any)
	if !ok {
		list = []any{raw}
	}
	words := []string{}
	for _, item := range list {
		if item == nil {
			continue
		}
		text, err := scalarText(item)
		if err != nil {
			return nil, fmt.Errorf("an item: %w", err)
		}
		for word := range split(trim(text)) {
			if words = append(words, word); len(words) > maxItems {
				return nil, fmt.Errorf("has more than %d items, which is the limit", maxItems)
			}
		}
	}
	return words, nil
}

func sorted(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}

func parseList(_ *Option, raw any) (any, error) { return items(raw, eachWord) }

func parseSet(_ *Option, raw any) (any, error) {
	words, err := items(raw, eachWord)
	return sorted(words), err
}

func canonList(o *Option, text string) string { return strings.Join(Words(text), o.sep()) }
func canonSet(o *Option, text string) string  { return strings.Join(sorted(Words(text)), o.sep()) }
func exportList(_ *Option, text string) any   { return Words(text) }

func keyLines(text string) []string { return slices.Collect(eachKey(text)) }

func eachKey(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !yield(line) {
				return
			}
		}
	}
}

func parseKeys(_ *Option, raw any) (any, error) {
	keys, err := items(raw, func(text string) iter.Seq[string] {
		if plain, err := url.PathUnescape(text); err == nil && !strings.Contains(text, " ") {
			text = plain // pasted from a VM's config
		}
		return eachKey(text)
	})
	for i, key := range keys {
		if strings.Contains(key, "PRIVATE KEY") {
			return nil, errors.New("holds a private key; give the public one, from the .pub file")
		}
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key)); err != nil {
			return nil, fmt.Errorf("key %d is no OpenSSH public key; give the text of the .pub file, not its path", i+1)
		}
	}
	return sorted(keys), err
}

func canonKeys(_ *Option, text string) string { return strings.Join(sorted(keyLines(text)), "\n") }
func exportKeys(_ *Option, text string) any   { return keyLines(text) }
