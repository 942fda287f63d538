package backup

import (
	"errors"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/option"
)

// A planner plans one run of a request.
type planner struct {
	args option.Values
	now  time.Time // when the run began

	backup cluster.Backup // the task's, as the last plan leaves it
}

func (p *planner) plan(b *plan.Builder) {
	if p.backup = (cluster.Backup{}); b.RequireGuest() == nil {
		return
	}
	all, ok := p.list(b)
	if !ok {
		return
	}
	switch made := b.Done().Effects(model.TakeBackup); {
	case len(made) > 0:
		isNew := func(one cluster.Backup) bool { return !slices.Contains(made[0].Earlier, one.Volume) }
		if p.backup, ok = p.newest(b, all, isNew); !ok {
			b.Refuse("storage", "PVE reports success, but %s lists no new backup of %s with these notes; see the task's log", p.args.Str("storage"), b.Guest().Guest)
			return
		}
	case p.args.Bool("force") || p.args.Str("force") == option.Unknown:
		p.backup = p.take(b, all)
	default:
		if p.backup, ok = p.newest(b, all, p.isFresh); !ok {
			p.backup = p.take(b, all)
		}
	}
	p.planProtection(b, all)
	p.deleteOldest(b, all)
}

// isOfAnotherSeries reports whether a task without `notes` has found a backup that has some, such as that of a backup job.
func (p *planner) isOfAnotherSeries() bool { return !p.args.Has("notes") && p.backup.Notes != "" }

func (p *planner) planProtection(b *plan.Builder, all []cluster.Backup) {
	switch want := p.args.Str("protected"); {
	case want == "" || want == option.Unknown:
	case want == "0" && p.backup.Protected && p.isOfAnotherSeries():
		b.Warn("protected: %s stays protected, as it has notes that this task does not give; give its `notes` to lift that", p.backup.Volume)
	default:
		p.backup = protect(b, p.backup, all, want == "1")
	}
}

// list returns the guest's backups on the storage, oldest first.
func (p *planner) list(b *plan.Builder) ([]cluster.Backup, bool) {
	g, id := b.Guest(), p.args.Str("storage")
	if g.Assumed || g.VMID == 0 || id == option.Unknown {
		return nil, true
	}
	backups, err := cluster.BackupsOf(g.Guest, id).Ask(b.Answers)
	// If PVE refuses the list, a look at the storage may tell better why.
	if errors.Is(err, cluster.ErrUnanswered) || err != nil && !checkStorage(b, id) {
		return nil, false
	}
	// Proxmox Backup Server lists a backup while it is being written, and PVE then gives its size as 1.
	return slices.DeleteFunc(slices.Clone(backups), func(one cluster.Backup) bool { return one.Size == 1 }), b.Require("storage", err)
}

// newest returns the newest backup that passes a test and has the task's notes, if it gives any.
func (p *planner) newest(b *plan.Builder, all []cluster.Backup, test func(cluster.Backup) bool) (cluster.Backup, bool) {
	for _, one := range slices.Backward(all) {
		if test(one) && (!p.args.Has("notes") || p.hasNotes(b, one)) {
			return one, true
		}
	}
	return cluster.Backup{}, false
}

func (p *planner) isFresh(one cluster.Backup) bool {
	return !p.args.Has("max_age") || !one.IsRenamed() && p.now.Unix()-one.Time.Unix() <= int64(p.args.Int("max_age"))
}

// hasNotes reports whether a backup's notes are the task's. The list has only their first line, so a match there is read in full.
func (p *planner) hasNotes(b *plan.Builder, one cluster.Backup) bool {
	want := notesIn(p.args)
	if first, _, _ := strings.Cut(want, "\n"); strings.TrimSpace(first) != strings.TrimSpace(one.Notes) {
		return false
	}
	notes, err := cluster.NotesOf(b.Guest().Node, one.Volume).Ask(b.Answers)
	switch {
	case errors.Is(err, cluster.ErrUnanswered): // so that a search asks for no more than it needs
		return true
	case err != nil: // a rival may have just deleted it
		b.Warn("the notes of %s cannot be read, so it is passed over: %v", one.Volume, err)
		return false
	}
	return strings.TrimSpace(option.Text.Canon(nil, notes)) == want
}

// deleteOldest deletes the oldest of the unprotected backups with the task's notes, but never the task's own.
func (p *planner) deleteOldest(b *plan.Builder, all []cluster.Backup) {
	keep := p.args.Int("keep")
	if keep == 0 {
		return
	}
	others := slices.DeleteFunc(slices.Clone(all), func(one cluster.Backup) bool { return isSpared(one) || one.Volume == p.backup.Volume })
	if !isSpared(p.backup) && !p.isOfAnotherSeries() {
		keep--
	}
	if len(others) <= keep {
		return
	}
	others = slices.DeleteFunc(others, func(one cluster.Backup) bool { return !p.hasNotes(b, one) })
	for _, one := range others[:max(0, len(others)-keep)] {
		remove(b, "keep", one)
	}
}

// isSpared reports whether `keep` neither counts nor deletes a backup. PVE's own retention spares the same.
func isSpared(one cluster.Backup) bool {
	return one.Protected || one.Volume != option.Unknown && one.IsRenamed()
}
