package faults_test

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/pkg/idem"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A witness describes a cluster so that two that had the same done to them read the same. What PVE makes up, such as
// a MAC or a new volume's contents, it calls after the place where it first saw it. So a value that was replaced shows.
type witness struct {
	*moduletest.Cluster
	dataDir string
	names   map[string]string
	places  map[string]int
}

var (
	madeUp     = regexp.MustCompile(`BC:24:11(:[0-9A-F]{2}){3}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	incidental = regexp.MustCompile(`ctime=\d+|\$5\$.*`)
	numbers    = regexp.MustCompile(`\d+([/-])|disk-\d+`) // in a volume's ID
)

func (w *witness) name(value, place string) string {
	if w.names[value] == "" {
		w.places[place]++
		w.names[value] = fmt.Sprintf("<number %d in %s>", w.places[place], place)
	}
	return w.names[value]
}

// guests returns a line for each guest and each of its keys, and one for each volume that is in no key.
func (w *witness) guests() (lines []string) {
	pools := map[string]string{}
	rows, _ := w.Do("GET", "/cluster/resources", "type=vm").([]any)
	for _, row := range rows {
		fields, _ := row.(map[string]any)
		pools[moduletest.Result(fields).Text("vmid")] = moduletest.Result(fields).Text("pool")
	}
	guests, volumes, used := w.Guests(), w.Volumes(), map[pvesim.Volume]bool{}
	slices.SortStableFunc(guests, func(a, b pvesim.Guest) int { return strings.Compare(a.Name, b.Name) })
	for _, g := range guests {
		label := g.Type + " " + g.Name
		lines = append(lines, fmt.Sprintf("%s: on %s, running %t, in pool %q", label, g.Node, g.Running, pools[fmt.Sprint(g.VMID)]))
		lines = append(lines, fmt.Sprintf("%s: in HA as %v, %q, with the firewall %v", label, w.HAResource(g.VMID), w.HAState(g.VMID), w.Firewall(g.VMID)))
		for i, config := range []map[string]string{w.Config(g.VMID), w.Pending(g.VMID)} {
			for _, key := range idem.Keys(config) {
				place, value := label+" "+key, incidental.ReplaceAllString(config[key], "")
				value = madeUp.ReplaceAllStringFunc(value, func(text string) string { return w.name(text, place) })
				id, rest, _ := strings.Cut(value, ",")
				if at := slices.IndexFunc(volumes, func(v pvesim.Volume) bool { return v.ID == id && (v.Node == "" || v.Node == g.Node) }); at >= 0 {
					v := volumes[at]
					used[v] = true
					value = fmt.Sprintf("%s,%s: %d bytes of %s", numbers.ReplaceAllString(id, "N$1"), rest, v.Size, w.name(v.Data, "volume "+place))
				}
				lines = append(lines, fmt.Sprintf("%s%s: %s", place, []string{"", " (pending)"}[i], value))
			}
		}
	}
	for _, v := range volumes {
		if !used[v] {
			lines = append(lines, fmt.Sprintf("in no config: %s on %q", v.ID, v.Node))
		}
	}
	return lines
}

// copies returns a line for each snapshot and each backup. Their times differ from run to run, so only the age in days is told.
func (w *witness) copies() (lines []string) {
	for _, g := range w.Guests() {
		for _, s := range w.Snapshots(g.VMID) {
			lines = append(lines, fmt.Sprintf("%s has the snapshot %s %q, after %q %s", g.Name, s.Name, s.Description, s.Parent, s.State))
		}
	}
	slices.Sort(lines)
	storages, _ := w.Do("GET", "/storage").([]any)
	for _, row := range storages {
		fields, _ := row.(map[string]any)
		id := moduletest.Result(fields).Text("storage")
		for _, b := range w.Backups(id) {
			lines = append(lines, fmt.Sprintf("%s has a backup %q, protected %t, %d days old", id, b.Notes, b.Protected, time.Since(b.Time)/(24*time.Hour)))
		}
	}
	return lines
}

// state adds to guests the snapshots, the backups and every other stored file, temporary ones too.
func (w *witness) state() string {
	w.Idle()
	lines := slices.Concat(w.guests(), w.copies())
	require.NoError(w.T, fs.WalkDir(os.DirFS(w.dataDir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(path, "pvesim/") || strings.HasPrefix(path, "pbs/") || strings.Contains(path, "/dump/") {
			return err
		}
		data, err := os.ReadFile(filepath.Join(w.dataDir, path))
		lines = append(lines, fmt.Sprintf("%s: %08x", path, crc32.ChecksumIEEE(data)))
		return err
	}))
	return strings.Join(lines, "\n")
}

func (w *witness) boots() (n int) {
	for _, g := range w.Guests() {
		n += g.Starts
	}
	return n
}
