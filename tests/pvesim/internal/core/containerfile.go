package core

import (
	"crypto/sha1"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

// RawKey holds a section's raw lxc.* lines, as "key=value" items separated by NUL. The API only shows them.
const RawKey = "lxc"

// envLine is the raw key under which a container's file keeps the option env.
const envLine = "lxc.environment.runtime"

// RawLines returns a section's raw lines as pairs of key and value.
func RawLines(section schema.Values) (pairs [][2]string) {
	for _, item := range section.List(RawKey) {
		key, value, _ := strings.Cut(item, "=")
		pairs = append(pairs, [2]string{key, value})
	}
	return pairs
}

// DigestOf returns the digest that PVE gives a file.
func DigestOf(file string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(file))) }

// ContainerFile returns the file that PVE writes for a container's config.
func (c *Config) ContainerFile() string {
	file := containerSection(c.Values)
	pending := c.Pending.Clone()
	if len(c.Deletes) > 0 {
		pending["delete"] = c.DeleteList()
	}
	if len(pending) > 0 {
		file += "\n[pve:pending]\n" + containerSection(pending)
	}
	sections := []string{file}
	for _, name := range SortedKeys(c.Snapshots) {
		sections = append(sections, "["+name+"]\n"+containerSection(c.Snapshots[name]))
	}
	return AsWritten(strings.Join(sections, "\n"))
}

func containerSection(section schema.Values) string {
	var text strings.Builder
	for line := range strings.Lines(section["description"]) {
		fmt.Fprintf(&text, "#%s\n", EscapeText(strings.TrimSuffix(line, "\n")))
	}
	for _, key := range section.Keys() {
		if key != "description" && key != "digest" && key != "env" && key != RawKey {
			fmt.Fprintf(&text, "%s: %s\n", key, section[key])
		}
	}
	for _, variable := range section.List("env") {
		fmt.Fprintf(&text, "%s: %s\n", envLine, variable)
	}
	for _, pair := range RawLines(section) {
		fmt.Fprintf(&text, "%s: %s\n", pair[0], pair[1])
	}
	return text.String()
}

// AsWritten returns the bytes that Perl writes for text: Latin-1 if every character fits, or else UTF-8.
func AsWritten(text string) string {
	var latin1 []byte
	for _, r := range text {
		if r > 0xff {
			return text
		}
		latin1 = append(latin1, byte(r))
	}
	return string(latin1)
}

// EscapeText encodes a description or a comment for a config file.
func EscapeText(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '%' || b == ':' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

var escapedByte = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// UnescapeText undoes EscapeText. It takes text as PVE has read it, each byte a character.
func UnescapeText(text string) string {
	return strings.ToValidUTF8(escapedByte.ReplaceAllStringFunc(AsWritten(text), func(escape string) string {
		b, _ := strconv.ParseUint(escape[1:], 16, 8)
		return string([]byte{byte(b)})
	}), "\uFFFD")
}

var (
	sectionLine = regexp.MustCompile(`(?i)^\[(pve:pending|[a-z][a-z0-9_-]+)\]\s*$`)
	rawLine     = regexp.MustCompile(`^(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*$`)
	optionLine  = regexp.MustCompile(`^([a-z][a-z_]*\d*):\s*(.+?)\s*$`)

	containerFlags = []string{"console", "debug", "onboot", "protection", "template", "unprivileged"}
)

// ParseContainerFile reads a container's file as PVE does. Lines that PVE cannot parse are left out, so the next write erases them.
func ParseContainerFile(v schema.Version, file string) *Config {
	conf := NewConfig(nil)
	conf.File, conf.Digest = file, DigestOf(file)
	section := conf.Values
	for line := range strings.SplitSeq(AsLatin1(file), "\n") {
		switch header := sectionLine.FindStringSubmatch(line); {
		case header == nil:
			parseContainerLine(v, section, line)
		case strings.EqualFold(header[1], "pve:pending"):
			section = schema.Values{}
			conf.Pending = section
		default:
			section = schema.Values{}
			conf.Snapshots[header[1]] = section
		}
	}
	for _, key := range schema.SplitList(conf.Pending.Take("delete")) {
		name, forced := strings.CutPrefix(key, "!")
		conf.Deletes[name] = forced
	}
	delete(conf.Values, "delete")
	delete(conf.Values, "snapstate")
	return conf
}

func parseContainerLine(v schema.Version, section schema.Values, line string) {
	add := func(key, item string) { section[key] = strings.Join(append(section.List(key), item), "\x00") }
	raw, option := rawLine.FindStringSubmatch(line), optionLine.FindStringSubmatch(line)
	switch {
	case strings.HasPrefix(line, "#"):
		section["description"] += UnescapeText(line[1:]) + "\n"
	case raw != nil && raw[1] == envLine && v >= schema.V91:
		add("env", raw[2])
	case raw != nil && isRawKey(v, raw[1]):
		add(RawKey, raw[1]+"="+raw[2])
	case option == nil || option[1] == RawKey:
	case option[1] == "description":
		section["description"] += UnescapeText(option[2])
	case slices.Contains(containerFlags, option[1]):
		section[option[1]], _ = schema.ParseBool(option[2])
	default:
		section[option[1]] = option[2]
	}
}

func rawKeys(alternatives string) *regexp.Regexp {
	return regexp.MustCompile(`^lxc\.(?:` + strings.Join(strings.Fields(alternatives), "|") + `)$`)
}

var (
	currentRawKeys = rawKeys(`
		(cgroup2?|prlimit|net)\..* apparmor\.(profile|allow_incomplete|allow_nesting|raw) mount\.(entry|auto|fstab) cap\.(drop|keep)
		hook\.(autodev|pre-start|pre-mount|mount|start|stop|post-stop|clone|destroy|version) seccomp\.(profile|notify\.(proxy|cookie))
		signal\.(halt|reboot|stop) init\.cmd console\.(logfile|path) log\.(level|file) start\.(auto|delay|order)
		sysctl\.(fs\.mqueue|kernel\.(msgmax|msgmnb|msgmni|sem|shmall|shmmax|shmmni|shm_rmid_forced))
		idmap include arch autodev kmsg group environment uts\.name pty\.max tty\.max devtty\.dir selinux\.context rootfs\.mount`)
	renamedRawKeys = rawKeys(`
		limit\..* aa_profile aa_allow_incomplete console devttydir (halt|reboot|stop)signal id_map init_cmd loglevel logfile mount
		network\.(type|flags|link|mtu|name|hwaddr|ipv[46](\.gateway)?|script\.(up|down)) pts se_context seccomp tty utsname`)
	rawKeysOfPVE9 = rawKeys(`init\.(cwd|uid|gid|groups) environment\.hooks`)
)

func isRawKey(v schema.Version, key string) bool {
	return currentRawKeys.MatchString(key) || renamedRawKeys.MatchString(key) || v >= schema.V90 && rawKeysOfPVE9.MatchString(key)
}

// StoreContainerFile puts a file in the place of a container's config, byte for byte. That creates the container if need be.
func (c *Cluster) StoreContainerFile(node *Node, vmid int, file string) {
	c.touch(vmid)
	if c.guests[vmid] == nil {
		c.guests[vmid] = &Guest{VMID: vmid, Kind: CT, Node: node}
	}
	c.guests[vmid].Conf = ParseContainerFile(c.Version, file)
}
