package firewall

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var digits = regexp.MustCompile(`^[0-9]+$`)

func versionOf(addr netip.Addr) int {
	if addr.Is4() {
		return 4
	}
	return 6
}

// parseNetwork reads an address or a network of an alias or IP set. It keeps the spelling, but for a prefix that covers all bits.
func parseNetwork(text string) (cidr string, version int, err error) {
	address, bits, hasPrefix := strings.Cut(text, "/")
	addr, err := netip.ParseAddr(address)
	if err != nil || addr.Zone() != "" || hasPrefix && !digits.MatchString(bits) {
		return text, 0, core.Errorf("value does not look like a valid IP address or CIDR network")
	}
	return strings.TrimSuffix(text, "/"+strconv.Itoa(addr.BitLen())), versionOf(addr), nil
}

// withoutHostBits returns a network in its shortest spelling. It leaves a bare address and the prefix 0 as they are.
func withoutHostBits(text string) string {
	if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Bits() > 0 {
		return prefix.Masked().String()
	}
	return text
}

func checkNetwork(_ schema.Version, text string) error {
	_, _, err := parseNetwork(text)
	return cmp.Or(err, second(parseRange(withoutHostBits(text))))
}

func checkNetworkOrAlias(v schema.Version, text string) error {
	if aliasRef.MatchString(text) {
		return nil
	}
	return checkNetwork(v, text)
}

// splitCommas splits a list of addresses or ports.
func splitCommas(list string) ([]string, error) {
	switch {
	case list == "":
		return nil, nil
	case strings.HasSuffix(list, ","):
		return nil, core.Errorf("extraneous commas in list")
	}
	return strings.Split(list, ","), nil
}

var anyIPSetRef = regexp.MustCompile(`^\+\S+$`)

// parseAddressList checks a rule's source or dest and returns its IP version, or 0 for a name.
func parseAddressList(list string) (version int, err error) {
	switch isSet, isAlias := anyIPSetRef.MatchString(list), aliasRef.MatchString(list); {
	case isSet && len(list) > 65:
		return 0, core.Errorf("ipset name too long")
	case isAlias && len(list) > 64:
		return 0, core.Errorf("alias name too long")
	case isSet || isAlias:
		return 0, nil
	}
	items, err := splitCommas(list)
	for _, item := range items {
		first, err := parseRange(item)
		if err != nil {
			return 0, core.Errorf("invalid IP address: %v", err)
		}
		if version != 0 && versionOf(first) != version {
			return 0, core.Errorf("detected mixed ipv4/ipv6 addresses in address list '%s'", list)
		}
		version = versionOf(first)
	}
	if len(items) > 1 && strings.Contains(list, "-") {
		return 0, core.Errorf("you can't use a range in a list")
	}
	return version, err
}

var (
	prefixForm = regexp.MustCompile(`^(\S+?)/(\S+)$`)
	rangeForm  = regexp.MustCompile(`^(.+?)\s*-\s*(.+)$`)
)

// parseRange reads an address, a network or "first-last" as Perl's Net::IP does, and returns the first address.
func parseRange(text string) (netip.Addr, error) {
	if network := prefixForm.FindStringSubmatch(text); network != nil {
		first, err := parseLooseAddress(network[1])
		if err != nil {
			return first, err
		}
		return first, checkPrefix(first, network[2])
	}
	ends := rangeForm.FindStringSubmatch(text)
	if ends == nil {
		return parseLooseAddress(text)
	}
	first, firstErr := parseLooseAddress(ends[1])
	last, lastErr := parseLooseAddress(ends[2])
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return first, err
	}
	if first.Is4() != last.Is4() || last.Less(first) {
		return first, core.Errorf("Begin address is greater than End address %s - %s", first.StringExpanded(), last.StringExpanded())
	}
	return first, nil
}

func checkPrefix(first netip.Addr, length string) error {
	bits, err := strconv.Atoi(length)
	switch {
	case err != nil || bits < 0:
		return core.Errorf("Invalid prefix length /%s", length)
	case bits > first.BitLen():
		return core.Errorf("Prefix length %d is longer than IP address (%d)", bits, first.BitLen())
	case netip.PrefixFrom(first, bits).Masked().Addr() == first:
		return nil
	}
	var binary strings.Builder
	for _, b := range first.AsSlice() {
		fmt.Fprintf(&binary, "%08b", b)
	}
	return core.Errorf("Invalid prefix %s/%d", binary.String(), bits)
}

// parseLooseAddress also takes an IPv4 address with leading zeros or too few numbers, such as 10.1.
func parseLooseAddress(text string) (netip.Addr, error) {
	quads := strings.Split(text, ".")
	switch addr, err := netip.ParseAddr(text); {
	case err == nil && addr.Zone() == "":
		return addr, nil
	case strings.Contains(text, ":"):
		return addr, core.Errorf("Invalid IP address %s", text)
	case !digits.MatchString(strings.ReplaceAll(text, ".", "")):
		return addr, core.Errorf("Invalid chars in IP %s", text)
	case quads[0] == "":
		return addr, core.Errorf("Invalid IP %s - starts with a dot", text)
	case quads[len(quads)-1] == "":
		return addr, core.Errorf("Invalid IP %s - ends with a dot", text)
	case len(quads) > 4:
		return addr, core.Errorf("Invalid IP address %s", text)
	case slices.Contains(quads, ""):
		return addr, core.Errorf("Empty quad in IP address %s", text)
	}
	var bytes [4]byte
	for i, quad := range quads {
		n, err := strconv.ParseUint(quad, 10, 8)
		if err != nil {
			return netip.Addr{}, core.Errorf("Invalid quad in IP address %s - %s", text, quad)
		}
		bytes[i] = byte(n)
	}
	return netip.AddrFrom4(bytes), nil
}
