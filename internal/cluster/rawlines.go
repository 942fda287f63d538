package cluster

import (
	"context"
	"crypto/sha1" //nolint:gosec // PVE's digest is SHA-1
	"fmt"
	"slices"
	"strings"

	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// A RawLine is a line of a container's config that PVE hands to LXC as it is. Its key starts with "lxc.".
type RawLine struct{ Key, Value string }

// RawLines are those of one container, in their order.
type RawLines []RawLine

// A RawEdit gives one key its lines, of which there may be none.
type RawEdit struct {
	Key    string
	Values []string
	// GoesFirst puts a key that is new before the other raw lines, and not after them.
	GoesFirst bool
}

// Keys returns each key once, in the order of their first lines.
func (lines RawLines) Keys() []string {
	var keys []string
	for _, line := range lines {
		if !slices.Contains(keys, line.Key) {
			keys = append(keys, line.Key)
		}
	}
	return keys
}

// Values returns those of one key.
func (lines RawLines) Values(key string) []string {
	var values []string
	for _, line := range lines {
		if line.Key == key {
			values = append(values, line.Value)
		}
	}
	return values
}

// With returns a copy in which a key has these values, after the other keys.
func (lines RawLines) With(key string, values []string) RawLines {
	out := slices.DeleteFunc(slices.Clone(lines), func(line RawLine) bool { return line.Key == key })
	for _, value := range values {
		out = append(out, RawLine{Key: key, Value: value})
	}
	return out
}

// RawLinesOf is the raw lines of a container that was read, or of one of its snapshots if that is not "".
// They take a request of their own, since the one that tells what is pending leaves them out.
func RawLinesOf(g *Found, snapshot string) Fact[RawLines] {
	if g = g.Reading(); g == nil { // a site's preview has only predicted it
		return Fact[RawLines]{"no raw lines", Settings, func(context.Context, *Reader) (RawLines, error) { return nil, nil }}
	}
	key := fmt.Sprintf("raw lines %s %s %s", g.Path(), g.Digest, snapshot)
	return Fact[RawLines]{key, AboutGuest(g.VMID), func(ctx context.Context, r *Reader) (RawLines, error) {
		query := pve.Params{}
		if snapshot != "" {
			query["snapshot"] = snapshot
		} else if g.isWholeFile() {
			return nil, nil
		}
		config, err := get[struct{ LXC [][2]pve.Text }](ctx, r.Client, g.Path("config"), query)
		var lines RawLines
		for _, pair := range config.LXC {
			value, _ := Decode(string(pair[0]), string(pair[1]))
			lines = append(lines, RawLine{Key: string(pair[0]), Value: value})
		}
		return lines, err
	}}
}

// isWholeFile reports whether the digest proves that the config file has no other lines than the keys in effect.
// That saves a request for most containers when all are searched.
func (c *Config) isWholeFile() bool {
	keys := idem.Keys(c.Current)
	slices.Sort(keys) // as PVE writes them, with net10 before net2
	var file strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&file, "%s: %s\n", key, c.Current[key])
	}
	return DigestOf([]byte(file.String())) == c.Digest
}

// DigestOf returns the digest that PVE gives a config file.
func DigestOf(file []byte) string { return fmt.Sprintf("%x", sha1.Sum(file)) } //nolint:gosec // see the import

// mountedPaths returns the paths on the node that the lines mount into their container.
func (lines RawLines) mountedPaths() []pve.VolumeID {
	var paths []pve.VolumeID
	for _, entry := range lines.Values(mountEntry) {
		if fields := strings.Fields(entry); len(fields) > 0 && strings.HasPrefix(fields[0], "/") {
			paths = append(paths, pve.VolumeID(strings.ReplaceAll(fields[0], `\040`, " "))) // as in fstab
		}
	}
	return paths
}

const mountEntry = "lxc.mount.entry"
