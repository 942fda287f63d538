package properties

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// TestRandomSnapshotsAndBackupsKeepThePromises runs one task on a random guest that has random snapshots and backups.
func TestRandomSnapshotsAndBackupsKeepThePromises(t *testing.T) {
	t.Parallel()
	for name, draw := range map[string]func(*world) moduletest.Task{
		"snapshot": (*world).drawSnapshotTask, "rollback": (*world).drawRollbackTask, "backup": (*world).drawBackupTask,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(rt *rapid.T) {
				w := &world{T: rt, nodes: 1, traits: map[string]bool{}}
				w.kind = pick(w, "kind", virtualMachine, container)
				sim, err := pvesim.Start(pvesim.Options{Version: pick(w, "version", "9.2", "8.4"), TimeScale: 0.001})
				if err != nil {
					t.Fatal(err)
				}
				defer sim.Close()
				w.Cluster = &moduletest.Cluster{Sim: sim, T: t, Login: sim.Env()}
				w.populate()
				asked := draw(w)
				asked.Args["guest"] = pick[any](w, "guest", "web", liveID)
				if faults := w.holdCopyTask(asked); len(faults) > 0 {
					rt.Fatalf("%s\n\nafter\n%s", strings.Join(faults, "\n"), strings.Join(w.history, "\n"))
				}
			})
		})
	}
}

// maybe gives an option one of the values in most cases.
func (w *world) maybe(args map[string]any, name string, values ...any) {
	if !w.chance(4, "without "+name) {
		args[name] = pick(w, name, values...)
	}
}

var snapshotNames = []string{"old", "auto-1", "auto-2", "auto-3"}

// takeSnapshots gives the guest some snapshots if it can have any, and edits it between them.
func (w *world) takeSnapshots() {
	if w.traits["has a snapshot"] { // that one was planted, also where a volume can have none
		w.must("DELETE", liveID, "snapshot/old", props{"force": "1"})
	}
	for _, name := range snapshotNames {
		if !w.chance(3, "without "+name) && w.try("POST", liveID, "snapshot", props{"snapname": name}) == nil && w.chance(2, "edited since") {
			w.edit(nil)
		}
	}
}

func (w *world) drawSnapshotTask() moduletest.Task {
	w.takeSnapshots()
	args := map[string]any{"name": pick(w, "name", snapshotNames[1:]...)}
	if w.chance(4, "absent") {
		args["state"] = "absent"
	} else {
		w.maybe(args, "retain", map[string]any{"prefix": "auto-", "keep": 1}, map[string]any{"prefix": "auto-", "keep": 2})
		w.maybe(args, "description", "a", "two\nlines\n")
	}
	return moduletest.Task{Module: "snapshot", Args: args}
}

func (w *world) drawRollbackTask() moduletest.Task {
	w.takeSnapshots()
	args := map[string]any{"name": pick(w, "name", append(w.SnapshotNames(liveID), "old")...), "state": "rollback"}
	w.maybe(args, "allow", "restart,break_mounts,pending_deletes", "restart", "break_mounts")
	return moduletest.Task{Module: "snapshot", Args: args}
}

func (w *world) drawBackupTask() moduletest.Task {
	const notes, longerNotes = "daily", "daily\nby hand"
	w.Do("PUT", "/storage/local", "prune-backups=keep-last=1")
	for day := range pick(w, "backups", 3, 0, 5) {
		id := w.AddBackup(pick(w, "whose", liveID, liveID, lenderID), "local", time.Duration(day*24+1)*time.Hour, pick(w, "their notes", notes, longerNotes, ""))
		if w.chance(4, "is protected") {
			w.Do("PUT", "/nodes/pve1/storage/local/content/"+id, "protected=1")
		}
	}
	w.history = append(w.history, fmt.Sprint(w.Backups("local")))
	args := map[string]any{"storage": "local", "max_age": pick(w, "max_age", "30m", "2d")}
	w.maybe(args, "notes", notes, longerNotes)
	w.maybe(args, "keep", 1, 2)
	w.maybe(args, "protected", false, true)
	return moduletest.Task{Module: "backup", Args: args}
}

func (w *world) holdCopyTask(asked moduletest.Task) []string {
	for _, slot := range w.kind.slots[:3] { // so that a rollback shows
		if id := w.volumeIn(liveID, slot.key); strings.Contains(id, "-disk-") {
			w.WriteData(liveID, slot.key, "newer in "+id)
		}
	}
	o, snapshots, backups := &outcome{before: w.state()}, w.Snapshots(liveID), w.Backups("local")
	preview := w.Cluster.Run(asked, true)
	if writes := w.Writes(); len(writes) > 0 {
		o.fault("check mode wrote: %q", writes)
	}
	result := w.Cluster.Run(asked, false)
	writes := w.Writes()
	o.after = w.state()
	w.history = append(w.history, asked.Module+": "+asJSON(asked.Args), fmt.Sprintf("steps %q, writes %q", result.Steps(), writes))
	if msg := result.Text("msg"); result.Failed() {
		if len(writes) > 0 || strings.Contains(msg, "internal error") || !preview.Failed() && !strings.Contains(preview.Text("warnings"), "the preview assumes") {
			o.fault("failed after a write, or unforeseen: %s", msg)
		}
		return o.faults
	}
	for _, key := range []string{"failed", "steps", "diff", "status", "snapshots", "protected"} {
		if !reflect.DeepEqual(preview[key], result[key]) {
			o.fault("check mode's %s: %v, and the apply's: %v", key, preview[key], result[key])
		}
	}
	o.checkSnapshotsLost(asked, snapshots, w.SnapshotNames(liveID))
	o.checkBackupsLost(asked, backups, w.Backups("local"))
	if asked.Args["state"] == "rollback" {
		o.checkRollback(asked, result)
		return o.faults
	}
	if was, is := o.before.guests[liveID], o.after.guests[liveID]; was.Guest != is.Guest || !slices.Equal(o.before.volumes, o.after.volumes) {
		o.fault("the guest or a volume changed: %v, and then %v", o.before, o.after)
	}
	if again := w.Cluster.Run(asked, false); again.Failed() || again.Changed() || len(w.Writes()) > 0 {
		o.fault("second run: %q %s", w.Writes(), again.Text("msg"))
	}
	return o.faults
}

// checkSnapshotsLost lets a snapshot go only if it is the one to delete, or if enough of its series are newer.
func (o *outcome) checkSnapshotsLost(asked moduletest.Task, before []pvesim.Snapshot, left []string) {
	retain, _ := asked.Args["retain"].(map[string]any)
	inSeries := func(name string) bool { return retain != nil && strings.HasPrefix(name, "auto-") }
	keep, _ := retain["keep"].(int)
	for i, s := range before {
		isNamed, stays := s.Name == asked.Args["name"], slices.Contains(left, s.Name)
		newer := slices.DeleteFunc(slices.Clone(left), func(name string) bool {
			return !inSeries(name) || slices.ContainsFunc(before[:i+1], func(older pvesim.Snapshot) bool { return older.Name == name })
		})
		if goes := isNamed && asked.Args["state"] == "absent" || !isNamed && inSeries(s.Name) && len(newer) >= keep; goes == stays {
			o.fault("the snapshot %s should go: %t; these are left: %q", s.Name, goes, left)
		}
	}
}

// checkBackupsLost lets a backup go only if it is an unprotected one of the task's series, and enough of those are left.
func (o *outcome) checkBackupsLost(asked moduletest.Task, before, left []pvesim.Backup) {
	keep, _ := asked.Args["keep"].(int)
	notes, _ := asked.Args["notes"].(string)
	isOutside := func(b pvesim.Backup) bool { return b.VMID != liveID || b.Notes != notes || b.Protected }
	series := slices.DeleteFunc(slices.Clone(left), isOutside)
	for _, b := range before {
		if !slices.ContainsFunc(left, func(other pvesim.Backup) bool { return other.ID == b.ID }) && (keep == 0 || isOutside(b) || len(series) < keep) {
			o.fault("%v is gone, and these are left: %v", b, left)
		}
	}
	if keep > 0 && len(series) > keep {
		o.fault("more than %d are left: %v", keep, series)
	}
}

// checkRollback requires consent for what a rollback did, and a diff that names each volume which came back and invents no change.
func (o *outcome) checkRollback(asked moduletest.Task, result moduletest.Result) {
	was, is, allow := o.before.guests[liveID], o.after.guests[liveID], fmt.Sprint(asked.Args["allow"])
	if was.current["protection"] == "1" || was.Running && !strings.Contains(allow, "restart") || was.Running != is.Running {
		o.fault("rolled back %v to %v", was, is)
	}
	for _, v := range o.before.volumes {
		now := o.after.volume(v.ID)
		isOthers := owner(v) != liveID || o.before.guests[borrowerID].names(v)
		if now.ID == "" && !strings.HasSuffix(v.ID, "cloudinit") || now.Data != v.Data && isOthers && !strings.Contains(allow, "break_mounts") {
			o.fault("%v became %v", v, now)
		}
		if !(view{current: was.current}).names(v) && (view{current: is.current}).names(v) && !strings.Contains(result.Text("diff"), v.ID) {
			o.fault("the diff lacks %s: %s", v.ID, result.Text("diff"))
		}
	}
	unchanged := maps.Clone(is.current)
	unchanged["parent"], unchanged["vmgenid"] = was.current["parent"], was.current["vmgenid"]
	maps.DeleteFunc(unchanged, func(_, value string) bool { return value == "" })
	if showsChanges := strings.Count(strings.TrimSpace(result.Text("diff.prepared")), "\n") > 1; showsChanges && maps.Equal(unchanged, was.current) &&
		len(was.pending) == 0 && !strings.Contains(result.Text("diff"), "status: paused") {
		o.fault("the diff shows a change that did not happen: %s", result.Text("diff"))
	}
}
