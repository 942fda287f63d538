package storage

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A period is one rule of a retention. Of the backups whose times have the same label, it keeps the newest.
type period struct {
	key   string
	label func(time.Time) string
}

func layout(text string) func(time.Time) string {
	return func(t time.Time) string { return t.UTC().Format(text) }
}

var (
	periods = []period{
		{"keep-last", layout(time.DateTime)},
		{"keep-hourly", layout("2006-01-02 15")},
		{"keep-daily", layout(time.DateOnly)},
		{"keep-weekly", func(t time.Time) string { return fmt.Sprint(t.UTC().ISOWeek()) }},
		{"keep-monthly", layout("2006-01")},
		{"keep-yearly", layout("2006")},
	}
	keepCount = schema.Int().Min(0)
	keepKeys  = schema.Object{
		"keep-all": schema.Bool(), "keep-last": keepCount, "keep-hourly": keepCount, "keep-daily": keepCount,
		"keep-weekly": keepCount, "keep-monthly": keepCount, "keep-yearly": keepCount,
	}

	// RetentionParams are the options that a storage and vzdump have in common.
	RetentionParams = schema.Object{
		"prune-backups": schema.PropertyString(keepKeys).Check(checkRetention), "maxfiles": keepCount.Until(schema.V90),
	}
	retentionOptions = schema.Merge(RetentionParams, schema.Object{"max-protected-backups": schema.Int().Min(-1)})
	retentionKeys    = []string{"prune-backups", "max-protected-backups", "maxfiles"}
)

// Retention says how many backups to keep for each period, such as "keep-daily". An empty one keeps all.
type Retention map[string]int

// RetentionIn reads RetentionParams from a storage's options or a request. It returns nil if they say nothing.
func RetentionIn(options schema.Values) Retention {
	if !options.Has("prune-backups") && !options.Has("maxfiles") {
		return nil
	}
	values, _ := keepKeys.Split(schema.V92, options.Or("prune-backups", "keep-last="+options["maxfiles"])) // validated
	keep := Retention{}
	for _, p := range periods {
		if count := values.Int(p.key); count > 0 {
			keep[p.key] = count
		}
	}
	return keep
}

func checkRetention(v schema.Version, text string) error {
	if values, _ := keepKeys.Split(v, text); values.Bool("keep-all") && len(RetentionIn(schema.Values{"prune-backups": text})) > 0 {
		return core.Errorf("keep-all cannot be set together with other options.")
	}
	return nil
}

// Limit is the most backups that pruning leaves, or 0 if it keeps all.
func (keep Retention) Limit() (limit int) {
	for _, count := range keep {
		limit += count
	}
	return limit
}

func (keep Retention) String() string {
	if len(keep) == 0 {
		return "keep-all=1"
	}
	values := schema.Values{}
	for key, count := range keep {
		values[key] = strconv.Itoa(count)
	}
	return keepKeys.Print(values)
}

// marks says for the ID of each backup, given oldest first, whether it is protected, renamed, to keep or to remove.
func (keep Retention) marks(backups []Backup) map[string]string {
	marks, byGuest := map[string]string{}, map[string][]Backup{}
	for _, b := range slices.Backward(backups) {
		switch guest := fmt.Sprint(b.Type, b.Owner); {
		case b.Protected:
			marks[b.ID] = "protected"
		case b.Renamed:
			marks[b.ID] = "renamed"
		case len(keep) == 0:
			marks[b.ID] = "keep"
		default:
			byGuest[guest] = append(byGuest[guest], b)
		}
	}
	for _, newestFirst := range byGuest {
		for _, p := range periods {
			p.mark(newestFirst, keep[p.key], marks)
		}
		for _, b := range newestFirst {
			if marks[b.ID] == "" {
				marks[b.ID] = "remove"
			}
		}
	}
	return marks
}

// mark keeps the newest backup of each of count periods, not counting those in which an earlier rule keeps one.
func (p period) mark(newestFirst []Backup, count int, marks map[string]string) {
	covered, chosen := map[string]bool{}, map[string]bool{}
	for _, b := range newestFirst {
		if marks[b.ID] == "keep" {
			covered[p.label(b.Time)] = true
		}
	}
	for _, b := range newestFirst {
		switch label := p.label(b.Time); {
		case marks[b.ID] != "" || covered[label]:
		case chosen[label]:
			marks[b.ID] = "remove"
		case len(chosen) >= count:
			return
		default:
			marks[b.ID], chosen[label] = "keep", true
		}
	}
}

// Prune removes those of the backups that the retention does not keep, and returns their IDs.
func (m *Manager) Prune(node string, backups []Backup, keep Retention) (removed []string, err error) {
	marks := keep.marks(backups)
	for _, b := range backups {
		if marks[b.ID] == "remove" {
			if err := m.Free(node, b.ID); err != nil {
				return removed, core.Errorf("error pruning backups - check log")
			}
			removed = append(removed, b.ID)
		}
	}
	return removed, nil
}

func (m *Manager) registerBackups(c *core.Cluster) {
	c.Handle("PUT "+onStorage+"/content/{volume...}", core.Route{
		Params: schema.Object{"storage": storageID, "notes": schema.String(), "protected": schema.Bool()},
		Run:    m.updateAttributes,
	})
	params := schema.Object{
		"storage": storageID, "prune-backups": RetentionParams["prune-backups"], "type": schema.Enum("qemu", "lxc"), "vmid": schema.VMID(),
	}
	c.Handle("GET "+onStorage+"/prunebackups", core.Route{Params: params, Perm: mayRead, Run: m.previewPrune})
	c.Handle("DELETE "+onStorage+"/prunebackups", core.Route{Params: params, Run: m.prune})
}

// requestedPrune returns the backups that a request selects, and its retention or else the storage's.
func (m *Manager) requestedPrune(r *core.Request) ([]Backup, Retention, error) {
	s, err := m.Config(r.Params["storage"])
	keep := RetentionIn(r.Params)
	switch {
	case err != nil:
		return nil, nil, err
	case !s.Holds("backup"):
		return nil, nil, core.Errorf("storage '%s' does not support backups", s.ID)
	case keep == nil && s.Options["prune-backups"] == "":
		return nil, nil, core.Errorf("no prune-backups options configured for storage '%s'", s.ID)
	case keep == nil:
		keep = RetentionIn(s.Options)
	}
	_, err = m.Enabled(r.Node.Name, s.ID)
	return slices.DeleteFunc(m.Backups(r.Node.Name, s), func(b Backup) bool {
		return r.Params.Or("type", b.Type) != b.Type || r.Params.Has("vmid") && b.Owner != r.VMID()
	}), keep, err
}

// previewPrune shows every guest's backups, also those that the content listing hides from the caller.
func (m *Manager) previewPrune(r *core.Request) (any, error) {
	backups, keep, err := m.requestedPrune(r)
	rows, marks := []map[string]any{}, keep.marks(backups)
	for _, b := range backups {
		row := map[string]any{"volid": b.ID, "ctime": b.Time.Unix(), "type": b.Type, "mark": marks[b.ID]}
		if b.Owner != 0 && b.Renamed {
			row["vmid"] = strconv.Itoa(b.Owner)
		} else if b.Owner != 0 {
			row["vmid"] = b.Owner
		}
		rows = append(rows, row)
	}
	return rows, err
}

func (m *Manager) prune(r *core.Request) (any, error) {
	id := r.Params["storage"]
	allowed := core.Needs(ACLPath(id), "Datastore.Allocate")
	if r.Params.Has("vmid") {
		allowed = core.AllOf(core.Needs(ACLPath(id), "Datastore.AllocateSpace"), core.Needs("/vms/{vmid}", "VM.Backup"))
		id = r.Params["vmid"] + "@" + id
	}
	if err := allowed(r); err != nil {
		return nil, err
	}
	return r.Fork("prunebackups", id, func(r *core.Request) error {
		if err := r.Work(); err != nil {
			return err
		}
		backups, keep, err := m.requestedPrune(r)
		if err != nil {
			return err
		}
		removed, err := m.Prune(r.Node.Name, backups, keep)
		for _, volid := range removed {
			r.Logf("removing backup '%s'", volid)
		}
		return err
	})
}
