package core

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"idem.pve/tests/pvesim/internal/schema"
)

const (
	maxUnused  = 256
	whiteSpace = " \t\r\n\f\v"
)

// Config is a guest's config file. No map in it is nil.
type Config struct {
	Values    schema.Values            // in effect
	Pending   schema.Values            // waiting to be applied
	Deletes   map[string]bool          // keys waiting to be deleted; true if forced
	Snapshots map[string]schema.Values // by name
	CloudInit schema.Values            // a VM's [special:cloudinit] section
	Digest    string                   // of the file that this was loaded from
	File      string                   // that file, for a container
}

// NewConfig returns a config with a copy of values.
func NewConfig(values schema.Values) *Config { return (&Config{Values: values}).Clone() }

// Clone returns a deep copy.
func (c *Config) Clone() *Config {
	clone := &Config{
		Values: c.Values.Clone(), Pending: c.Pending.Clone(), CloudInit: c.CloudInit.Clone(),
		Deletes: map[string]bool{}, Snapshots: map[string]schema.Values{}, Digest: c.Digest, File: c.File,
	}
	maps.Copy(clone.Deletes, c.Deletes)
	for name, values := range c.Snapshots {
		clone.Snapshots[name] = values.Clone()
	}
	return clone
}

// CheckLock fails if the config has the key lock.
func (c *Config) CheckLock(kind *Kind) error {
	if c.Values.Bool("lock") {
		return Errorf("%s is locked (%s)", kind.Label, c.Values["lock"])
	}
	return nil
}

// CheckProtection fails with "WHAT - protection mode enabled" if the guest is protected.
func (c *Config) CheckProtection(format string, args ...any) error {
	if c.Values.Bool("protection") {
		return Errorf("%s - protection mode enabled", fmt.Sprintf(format, args...))
	}
	return nil
}

// AddUnused records a volume under the lowest free unusedN, unless it is under one already.
func (c *Config) AddUnused(volid string) error {
	free := ""
	for i := maxUnused - 1; i >= 0; i-- {
		switch key := "unused" + strconv.Itoa(i); c.Values[key] {
		case volid:
			return nil
		case "":
			free = key
		}
	}
	if free == "" {
		return Errorf("Too many unused volumes - please delete them first.")
	}
	c.Values[free] = volid
	return nil
}

// CleanupPending drops pending values that are in effect and deletions of absent keys. It reports whether there were any.
func (c *Config) CleanupPending() bool {
	before := len(c.Pending) + len(c.Deletes)
	maps.DeleteFunc(c.Pending, func(key, value string) bool { return c.Values.Has(key) && c.Values[key] == value })
	maps.DeleteFunc(c.Deletes, func(key string, _ bool) bool { return !c.Values.Has(key) })
	return len(c.Pending)+len(c.Deletes) != before
}

// DeleteList returns the pending deletions as the file lists them: "net0,!scsi1".
func (c *Config) DeleteList() string {
	keys := SortedKeys(c.Deletes)
	for i, key := range keys {
		if c.Deletes[key] {
			keys[i] = "!" + key
		}
	}
	return strings.Join(keys, ",")
}

// Shown returns what GET config shows, digest included, for its parameters current and snapshot.
func (c *Config) Shown(current bool, snapshot string) (schema.Values, error) {
	values := c.Values.Clone()
	switch {
	case snapshot != "" && current:
		return nil, BadParams(schema.Problems{
			"snapshot": "cannot use 'snapshot' parameter with 'current'",
			"current":  "cannot use 'snapshot' parameter with 'current'",
		})
	case snapshot != "":
		if c.Snapshots[snapshot] == nil {
			return nil, Errorf("snapshot '%s' does not exist", snapshot)
		}
		values = c.Snapshots[snapshot].Clone()
	case !current:
		maps.Copy(values, c.Pending)
		for key := range c.Deletes {
			if values.Bool(key) { // PVE goes on showing a 0 that is to be deleted.
				delete(values, key)
			}
		}
	}
	values["digest"] = c.Digest
	return values, nil
}

// PendingRows returns the reply of GET pending. render types and masks a value; see schema.Object.JSON.
func (c *Config) PendingRows(render func(key, value string) any) []map[string]any {
	byKey := map[string]map[string]any{"digest": {"key": "digest", "value": c.Digest}}
	set := func(key, field string, value any) {
		if byKey[key] == nil {
			byKey[key] = map[string]any{"key": key}
		}
		byKey[key][field] = value
	}
	for key, value := range c.Values {
		set(key, "value", render(key, value))
	}
	for key, value := range c.Pending {
		set(key, "pending", render(key, value))
	}
	for key, force := range c.Deletes {
		set(key, "delete", 1+Flag(force || !c.Values.Has(key)))
	}
	rows := make([]map[string]any, 0, len(byKey))
	for _, row := range byKey {
		rows = append(rows, row)
	}
	return rows
}

var volumeSlot = regexp.MustCompile(`^((ide|sata|scsi|virtio|efidisk|tpmstate|mp|unused)\d+|rootfs)$`)

// VolumeOf returns the volume ID, path or "none" in a config entry, or "" if the key is no volume slot.
func VolumeOf(key, value string) string {
	if !volumeSlot.MatchString(key) {
		return ""
	}
	for part := range strings.SplitSeq(value, ",") {
		name, volume, named := strings.Cut(part, "=")
		if !named {
			return part
		}
		if name == "file" || name == "volume" {
			return volume
		}
	}
	return ""
}

func (c *Config) dropAttachedUnused(kind *Kind) {
	sections := []schema.Values{c.Values}
	if kind == VM {
		sections = append(sections, c.Pending)
	}
	attached := map[string]bool{}
	for _, section := range sections {
		for key, value := range section {
			if !strings.HasPrefix(key, "unused") {
				attached[VolumeOf(key, value)] = true
			}
		}
	}
	maps.DeleteFunc(c.Values, func(key, value string) bool { return strings.HasPrefix(key, "unused") && attached[value] })
}

// asReadBack returns what writing the config to its file and parsing that gives.
func (c *Config) asReadBack(kind *Kind) (*Config, error) {
	stored := c.Clone()
	sections := []schema.Values{stored.Values, stored.Pending, stored.CloudInit}
	for _, name := range SortedKeys(stored.Snapshots) {
		sections = append(sections, stored.Snapshots[name])
	}
	readBackAsLatin1(sections)
	file := fmt.Appendln(nil, stored.DeleteList(), SortedKeys(stored.Snapshots))
	for i, section := range sections {
		delete(section, "digest")
		for _, key := range section.Keys() {
			if key == "description" {
				readBackDescription(kind, section, i == 1)
			} else if err := readBackValue(kind, section, key); err != nil {
				return nil, err
			}
			if section.Has(key) {
				file = fmt.Appendf(file, "%d %s: %q\n", i, key, section[key])
			}
		}
	}
	sum := sha1.Sum(file)
	stored.Digest = hex.EncodeToString(sum[:])
	if kind == CT {
		stored.File = stored.ContainerFile()
		stored.Digest = DigestOf(stored.File)
	}
	return stored, nil
}

// readBackAsLatin1 garbles text as PVE does. It reads the file as Latin-1, and writes it so unless a character
// does not fit: then it writes all of it as UTF-8. Descriptions have an encoding of their own.
func readBackAsLatin1(sections []schema.Values) {
	wide := false
	for _, section := range sections {
		for key, value := range section {
			wide = wide || key != "description" && strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxLatin1 })
		}
	}
	for _, section := range sections {
		for key, value := range section {
			if wide && key != "description" {
				section[key] = AsLatin1(value)
			}
		}
	}
}

// AsLatin1 takes each byte for a character, as Perl does with text that nothing has decoded.
func AsLatin1(text string) string {
	characters := make([]rune, len(text))
	for i := range len(text) {
		characters[i] = rune(text[i])
	}
	return string(characters)
}

func readBackValue(kind *Kind, section schema.Values, key string) error {
	value := section[key]
	switch {
	case kind == VM && strings.ContainsAny(value, "\r\n"):
		return Errorf("unable to parse value of '%s' - property contains a line feed", key)
	case strings.Contains(value, "\n"):
		return Errorf("detected invalid newline inside property '%s'", key)
	}
	if section[key] = strings.Trim(value, whiteSpace); section[key] == "" {
		section[key] = " " // The parser takes the space after the colon for the value.
	}
	return nil
}

func readBackDescription(kind *Kind, section schema.Values, pending bool) {
	text := strings.TrimRight(section["description"], "\n")
	switch {
	case text == "" || section["description"] == "0":
		if section["description"] = ""; kind == CT || !pending {
			delete(section, "description")
		}
	case kind == VM:
		section["description"] = strings.TrimRightFunc(text, unicode.IsSpace)
	default:
		section["description"] = text + "\n"
	}
}
