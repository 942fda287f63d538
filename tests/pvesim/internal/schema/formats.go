package schema

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// formats are PVE's named formats that more than one part of the API uses.
var formats = map[string]func(string) error{
	"string":             func(string) error { return nil },
	"urlencoded":         matching(`[-%a-zA-Z0-9_.!~*'()]*`, "invalid urlencoded string: {}"),
	"pve-configid":       matching(`(?i)[a-z][a-z0-9_-]+`, "invalid configuration ID '{}'"),
	"pve-bridge-id":      matching(`[-_.\w]+`, "invalid bridge ID '{}'"),
	"pve-iface":          matching(`(?i)[a-z][a-z0-9_]{1,20}([:.]\d+)?`, "invalid network interface name '{}'"),
	"pve-vmid":           matching(`[1-9][0-9]{2,8}`, "value does not look like a valid VM ID"),
	"pve-node":           matching(dnsLabel, "value does not look like a valid node name"),
	"pve-tag":            matching(`[a-zA-Z0-9_][a-zA-Z0-9_+.-]*`, "invalid characters in tag"),
	"mac-addr":           matching(`(?i)[a-f0-9][02468ace](:[a-f0-9]{2}){5}`, "value does not look like a valid unicast MAC address"),
	"dns-name":           holding(dnsName.MatchString, "value does not look like a valid DNS name"),
	"pve-startup-order":  holding(isStartupOrder, "unable to parse startup options"),
	"disk-size":          holding(isSize, "value does not look like a valid disk size: {}"),
	"ipv4":               holding(isIPv4, "value does not look like a valid IPv4 address"),
	"ipv6":               holding(isIPv6, "value does not look like a valid IPv6 address"),
	"ip":                 holding(either(isIPv4, isIPv6), "value does not look like a valid IP address"),
	"address":            holding(either(isIPv6, dnsName.MatchString), "value does not look like a valid address: {}"),
	"CIDRv4":             holding(isCIDRv4, "value does not look like a valid IPv4 CIDR network"),
	"CIDRv6":             holding(isCIDRv6, "value does not look like a valid IPv6 CIDR network"),
	"CIDR":               holding(either(isCIDRv4, isCIDRv6), "value does not look like a valid CIDR network"),
	"pve-ipv4-config":    holding(either(isCIDRv4, among("dhcp", "manual")), "value does not look like a valid ipv4 network configuration"),
	"pve-ipv6-config":    holding(either(isCIDRv6, among("auto", "dhcp", "manual")), "value does not look like a valid ipv6 network configuration"),
	"pve-storage-id":     checkStorageID,
	"pve-volume-id":      checkVolumeID,
	"pve-poolid":         checkPoolID,
	"storage-pair":       checkStoragePair,
	"pve-storage-format": matching(`raw|qcow2|vmdk|subvol`, "invalid format '{}'"),
}

const dnsLabel = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`

var (
	dnsName     = regexp.MustCompile(`^(` + dnsLabel + `\.)*` + dnsLabel + `$`)
	storageID   = regexp.MustCompile(`(?i)^[a-z][a-z0-9_.-]*[a-z0-9]$`)
	poolID      = regexp.MustCompile(`^[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}$`)
	startupPart = regexp.MustCompile(`^(\s*|(order=|up=|down=)?\d+)$`)
)

// CheckFormat checks a value against a named format.
func CheckFormat(name, value string) error {
	check, isList := lookupFormat(name)
	if !isList {
		return check(value)
	}
	for _, item := range SplitList(value) {
		if err := check(item); err != nil {
			return err
		}
	}
	return nil
}

func lookupFormat(name string) (check func(string) error, isList bool) {
	name, isList = strings.CutSuffix(name, "-list")
	return formats[name], isList
}

// holding fails with text, in which {} stands for the value, unless valid holds.
func holding(valid func(string) bool, text string) func(string) error {
	return func(value string) error {
		if valid(value) {
			return nil
		}
		return Errorf("%s", strings.ReplaceAll(text, "{}", value))
	}
}

func matching(expr, text string) func(string) error {
	return holding(regexp.MustCompile(`^(?:`+expr+`)\n?$`).MatchString, text)
}

func either(a, b func(string) bool) func(string) bool {
	return func(value string) bool { return a(value) || b(value) }
}

func among(words ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(words, value) }
}

func isSize(value string) bool {
	_, ok := ParseSize(value)
	return ok
}

func isIPv4(value string) bool {
	addr, err := netip.ParseAddr(value)
	return err == nil && addr.Is4()
}

func isIPv6(value string) bool {
	addr, err := netip.ParseAddr(value)
	return err == nil && addr.Is6() && addr.Zone() == ""
}

func isCIDRv4(value string) bool {
	prefix, err := netip.ParsePrefix(value)
	return err == nil && prefix.Addr().Is4() && prefix.Bits() > 7
}

func isCIDRv6(value string) bool {
	prefix, err := netip.ParsePrefix(value)
	return err == nil && prefix.Addr().Is6() && prefix.Bits() > 7
}

func isStartupOrder(value string) bool {
	return value != "" && value != "0" &&
		!slices.ContainsFunc(strings.Split(value, ","), func(part string) bool { return !startupPart.MatchString(part) })
}

func checkStorageID(id string) error {
	if len(id) < 2 {
		return Errorf("storage ID '%s' cannot be shorter than 2 characters", id)
	}
	if !storageID.MatchString(id) {
		return Errorf("storage ID '%s' contains illegal characters", id)
	}
	return nil
}

func checkVolumeID(id string) error {
	if storage, name, _ := strings.Cut(id, ":"); name == "" || !storageID.MatchString(storage) {
		return Errorf("unable to parse volume ID '%s'", id)
	}
	return nil
}

func checkPoolID(id string) error {
	if strings.Count(id, "/") > 2 {
		return Errorf("pool name '%s' nested too deeply (max levels = 3)", id)
	}
	if !poolID.MatchString(id) {
		return Errorf("pool name '%s' contains invalid characters", id)
	}
	return nil
}

func checkStoragePair(entry string) error {
	if entry == "1" {
		return nil
	}
	for _, id := range strings.SplitN(entry, ":", 2) {
		if err := checkStorageID(id); err != nil {
			return Errorf("entry '%s' contains invalid ID - %s\n\n", entry, err)
		}
	}
	return nil
}
