package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/option"
)

// The types of the firewall's values. PVE keeps most of them as they were typed, so each has one spelling to compare by.
var (
	lowerCase = wordType(func(word string) (string, error) { return strings.ToLower(word), nil })
	// network is the value of an alias.
	network = wordType(func(word string) (string, error) {
		prefix, ok := parseNetwork(word)
		if !ok {
			return "", errors.New("must be one address or network, such as 192.0.2.5 or 2001:db8::/64")
		}
		return spell(prefix), nil
	})
	endpoints  = listType(readEndpoint, checkEndpoints)
	ports      = listType(readPort, checkPorts)
	setEntries = listType(readSetEntry, checkSetEntries)
)

// A wordReader returns the usual spelling of a word, or what it must be instead.
type wordReader func(word string) (string, error)

// orAsIs is for what PVE has stored, which need not be valid.
func (read wordReader) orAsIs(word string) string {
	if usual, err := read(word); err == nil {
		return usual
	}
	return word
}

func wordType(read wordReader) *option.Type {
	return &option.Type{
		Ansible: "str",
		Parse: func(o *option.Option, raw any) (any, error) {
			text, err := option.String.Parse(o, raw)
			if err != nil {
				return nil, err
			}
			return read(fmt.Sprint(text))
		},
		Canon: func(_ *option.Option, text string) string { return read.orAsIs(text) },
	}
}

// listType is one word or several, whose order and repeats do not matter.
func listType(read wordReader, check func(words []string) error) *option.Type {
	return &option.Type{
		Ansible: "list",
		Parse: func(o *option.Option, raw any) (any, error) {
			given, err := option.List.Parse(o, raw)
			if err != nil {
				return nil, err
			}
			words, _ := given.([]string)
			for i := range words {
				if words[i], err = read(words[i]); err != nil {
					return nil, fmt.Errorf("item %d %w", i+1, err)
				}
			}
			words = inOrder(words)
			return words, check(words)
		},
		Canon: func(_ *option.Option, text string) string {
			words := option.Words(text)
			for i := range words {
				words[i] = read.orAsIs(words[i])
			}
			return strings.Join(inOrder(words), ",")
		},
		Export: func(_ *option.Option, text string) any {
			var items []any
			for _, word := range option.Words(text) {
				if items = append(items, word); isNumber(word) {
					items[len(items)-1], _ = strconv.Atoi(word)
				}
			}
			if len(items) == 1 {
				return items[0]
			}
			return items
		},
	}
}

// inOrder sorts words, ports by their number, and drops repeats.
func inOrder(words []string) []string {
	port := func(word string) int {
		first, _, _ := strings.Cut(word, ":")
		n, _ := strconv.Atoi(first)
		return n
	}
	slices.SortFunc(words, func(a, b string) int { return cmp.Or(port(a)-port(b), strings.Compare(a, b)) })
	return slices.Compact(words)
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

// errEmpty keeps a variable that holds no address from opening a port to all.
var errEmpty = errors.New("is empty, which PVE would take for any; give a value, or leave the key out to mean that")

// parseNetwork reads an address, or a network whose host bits may be set.
func parseNetwork(word string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(word); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), addr.Zone() == ""
	}
	prefix, err := netip.ParsePrefix(word)
	return prefix, err == nil
}

func spell(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

// ipVersion returns 4 or 6 for an address, a network or a range, and 0 for a name.
func ipVersion(word string) int {
	first, _, _ := strings.Cut(word, "-")
	switch prefix, ok := parseNetwork(first); {
	case !ok:
		return 0
	case prefix.Addr().Is4():
		return 4
	}
	return 6
}

func readEndpoint(word string) (string, error) {
	if ref, ok := parseReference(word); ok {
		return ref.String(), nil
	}
	if prefix, ok := parseNetwork(word); ok && prefix != prefix.Masked() {
		return "", fmt.Errorf("has host bits; write %s for the network, or %s for the one address", prefix.Masked(), prefix.Addr())
	} else if ok {
		return spell(prefix), nil
	}
	from, to, _ := strings.Cut(word, "-")
	first, firstErr := netip.ParseAddr(from)
	last, lastErr := netip.ParseAddr(to)
	if cmp.Or(firstErr, lastErr) != nil || first.Is4() != last.Is4() || last.Less(first) {
		return "", errors.New("must be an address, a network, a range such as 192.0.2.10-192.0.2.20, an alias, or + and an IP set")
	}
	return first.String() + "-" + last.String(), nil
}

func checkEndpoints(words []string) error {
	switch {
	case len(words) == 0:
		return errEmpty
	case len(words) > 1 && slices.ContainsFunc(words, func(w string) bool { _, ok := parseNetwork(w); return !ok }):
		return errors.New("has a range, an alias or an IP set in a list, and PVE takes those only alone; use an IP set, or several rules")
	case slices.ContainsFunc(words, func(w string) bool { return ipVersion(w) != ipVersion(words[0]) }):
		return errors.New("mixes IPv4 and IPv6, which PVE allows only in an IP set; use one, or two rules")
	case len(strings.Join(words, ",")) > 512:
		return errors.New("is longer than the 512 characters that PVE takes; use an IP set")
	}
	return nil
}

// readPort takes a range with a hyphen too, which is safer than PVE's colon: Ansible's YAML reads 20:21 as a number.
func readPort(word string) (string, error) {
	if validName().MatchString(word) {
		return readName(word)
	}
	from, to, isRange := strings.Cut(strings.Replace(word, "-", ":", 1), ":")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 16)
	last, lastErr := strconv.ParseUint(to, 10, 16)
	switch {
	case cmp.Or(firstErr, lastErr) != nil || last < first || last == 0: // PVE takes a lone 0 for any port
		return "", errors.New("must be a port from 1 to 65535, a rising range such as 8000-8080, or the name of a service")
	case first == last:
		return strconv.FormatUint(first, 10), nil
	}
	return fmt.Sprintf("%d:%d", first, last), nil
}

func checkPorts(words []string) error {
	const most = 15
	numbers := slices.DeleteFunc(strings.Split(strings.Join(words, ":"), ":"), func(w string) bool { return !isNumber(w) })
	switch {
	case len(words) == 0:
		return errEmpty
	case len(numbers) > most:
		return fmt.Errorf("has more than the %d numbers that PVE takes, with a range counting as two; split the rule", most)
	}
	return nil
}

// readSetEntry drops host bits, as PVE does here.
func readSetEntry(word string) (string, error) {
	address := strings.TrimPrefix(word, "!")
	mark := strings.TrimSuffix(word, address)
	if ref, ok := parseReference(address); ok && !ref.isSet {
		return mark + ref.String(), nil
	}
	switch prefix, ok := parseNetwork(address); {
	case !ok:
		return "", errors.New("must be an address, a network or an alias, with ! before it to exclude it")
	case prefix.Bits() == 0:
		return "", errors.New("has the prefix length 0, which an IP set cannot hold; give the two halves, such as 0.0.0.0/1 and 128.0.0.0/1")
	default:
		return mark + spell(prefix.Masked()), nil
	}
}

func checkSetEntries(words []string) error {
	for _, word := range words {
		if address, excluded := strings.CutPrefix(word, "!"); excluded && slices.Contains(words, address) {
			return fmt.Errorf("both has and excludes %s; keep one of the two", address)
		}
	}
	return nil
}
