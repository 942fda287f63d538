package jobs

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// This file says when two guests are equivalent. It uses no code of the product, so that it cannot share a mistake.

// wanted returns a guest's config with its pending changes made.
func wanted(c *moduletest.Cluster, vmid int) pairs {
	config, pending := c.Config(vmid), c.Pending(vmid)
	for key := range strings.SplitSeq(pending["delete"], ",") {
		delete(config, strings.TrimPrefix(key, "!"))
	}
	delete(pending, "delete")
	maps.Copy(config, pending)
	return config
}

var volumeSlot = regexp.MustCompile(`^(rootfs|(ide|sata|scsi|virtio|mp|unused)\d+)$`)

// unexportable returns the keys that an export must leave out and mark: a container's environment, what is pending on
// a stopped guest, volumes that are detached, missing or of no size, and the flag of a half-converted template.
func unexportable(c *moduletest.Cluster, g pvesim.Guest) lines {
	var keys lines
	for key, value := range wanted(c, g.VMID) {
		id, _, _ := strings.Cut(value, ",")
		exists := slices.ContainsFunc(c.Volumes(), func(v pvesim.Volume) bool { return v.ID == id && v.Size > 0 })
		broken := volumeSlot.MatchString(key) && !exists && strings.Contains(id, ":") && !strings.Contains(value, "media=cdrom")
		if _, pending := c.Pending(g.VMID)[key]; broken || pending && !g.Running || key == "env" || strings.HasPrefix(key, "unused") {
			keys = append(keys, key)
		} else if exists && g.Type == "qemu" && c.Config(g.VMID)["template"] == "1" && strings.Contains(id, fmt.Sprint("vm-", g.VMID, "-disk")) {
			keys = append(keys, "template")
		}
	}
	return keys
}

// describe returns the guests in a form in which equivalent ones are equal.
func describe(c *moduletest.Cluster) pairs {
	all := pairs{}
	for _, g := range c.Guests() {
		all[strconv.Itoa(g.VMID)] = fmt.Sprint(g.Type, " on ", g.Node, " running: ", g.Running, " pool: ", pool(c, g.VMID))
		for key, value := range wanted(c, g.VMID) {
			if value = canonical(key, withRealSize(c, g, value)); value != "" && !slices.Contains(defaults, key+"="+value) {
				all[fmt.Sprint(g.VMID, " ", key)] = value
			}
		}
	}
	return all
}

var (
	// What PVE makes up for each guest, and the password, which the user fills in.
	notCarriedOver = lines{"meta", "cipassword", "parent", "lock"}
	// Keys and fields that mean the same as their absence.
	defaults = strings.Fields(`onboot=0 protection=0 template=0 cores=1 sockets=1 numa=0 bios=seabios hotplug=1 agent=0
		ro=0 ssd=0 cache=none discard=ignore replicate=1 format=raw media=disk type=virtio nesting=0`)
	optionalKey  = regexp.MustCompile(`^(enabled|cputype|type|current|model|legacy|host)=`)
	macInAnyCase = regexp.MustCompile("(?i)" + macAddress.String())
	notedSize    = regexp.MustCompile(`size=\w+`)
)

// withRealSize replaces the size that a config notes, which may be stale or missing, with the volume's, in LVM's unit.
func withRealSize(c *moduletest.Cluster, g pvesim.Guest, value string) string {
	const unit = 4 << 20
	for _, v := range c.Volumes() {
		if strings.HasPrefix(value+",", v.ID+",") && (v.Node == "" || v.Node == g.Node) {
			return fmt.Sprint(notedSize.ReplaceAllString(value, ""), ",size=", (v.Size+unit-1)/unit*4, "M")
		}
	}
	return value
}

func canonical(key, value string) string {
	switch {
	case slices.Contains(notCarriedOver, key), key == "vmgenid" && value != "0":
		return ""
	case key == "description":
		return strings.ReplaceAll(strings.TrimSpace(value), "\r", "")
	case key == "sshkeys":
		text, _ := url.PathUnescape(value)
		return sorted(strings.Split(strings.TrimSpace(text), "\n"))
	case key == "tags":
		return sorted(strings.Split(strings.TrimSpace(value), ";"))
	case key == "nameserver":
		return strings.ReplaceAll(value, ",", " ")
	}
	value = guestsVolume.ReplaceAllString(value, "$1:of-$2$4")
	var fields lines
	for field := range strings.SplitSeq(strings.TrimSpace(macInAnyCase.ReplaceAllStringFunc(value, strings.ToUpper)), ",") {
		at := strings.Index(field, "=") + 1
		field = field[:at] + canonicalValue(key, field[at:])
		isDefault := slices.Contains(defaults, field) || field == "backup=1" && !strings.HasPrefix(key, "mp")
		if field != "" && !isDefault {
			fields = append(fields, optionalKey.ReplaceAllString(field, ""))
		}
	}
	return sorted(fields)
}

func canonicalValue(key, text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") {
		return fmt.Sprint(number)
	}
	switch {
	case slices.Contains(lines{"on", "yes", "true"}, text):
		return "1"
	case key == "boot":
		return text
	}
	return strings.ReplaceAll(sorted(strings.Split(text, ";")), ",", ";")
}

func sorted(items lines) string { return strings.Join(slices.Sorted(slices.Values(items)), ",") }
