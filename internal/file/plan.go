package file

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/file/cache"
	"idem.pve/internal/file/source"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// How far a stored file could be compared with its source.
const (
	byChecksum = "checksum"
	bySize     = "size"
	byName     = "name"
)

// stored is a file as PVE lists it.
type stored struct {
	volume pve.VolumeID
	cache.Stamp
}

// A verdict compares the stored file, if there is one, with the source.
type verdict struct {
	same       bool
	by         string
	size       int64         // of the source once unpacked; -1 if unknown
	have, want source.Digest // where known
	text       *idem.Change  // a snippet's edit, in diff mode
}

// live is all that a plan depends on beside the task.
type live struct {
	volume  pve.VolumeID
	file    *stored // nil if it is missing
	verdict verdict
	written bool // this run has stored the file
	renewed bool // or a parallel one has, since this one began its swap

	byNode bool         // the node fetches the source, rather than the module sending it
	spare  pve.VolumeID // where the node can put a second copy
	// spareIncomplete says that an earlier run has left a spare which proves nothing.
	spareIncomplete bool
	// unwanted are the files to remove in the end: the task's own if it says absent, and spares.
	unwanted []stored
	users    map[pve.VolumeID][]cluster.Use
	warnings []string
}

// outdated reports whether the file must be stored anew.
func (l live) outdated(t *task) bool {
	return l.file == nil || !l.verdict.same || t.force && !l.written && !l.renewed
}

// The kinds of Step.Do.
type (
	send   struct{}                      // the module uploads the file, over the old one
	fetch  struct{ volume pve.VolumeID } // the node downloads the source under a free name
	remove struct{ stored }
)

func plan(t *task, l live) idem.Plan {
	var steps []idem.Step
	unwanted := l.unwanted
	switch {
	case t.absent || !l.outdated(t):
	case !l.byNode:
		steps = append(steps, idem.Step{
			Action: "upload", Do: send{}, Changes: l.changes(),
			Summary: fmt.Sprintf("upload %s from %s%s", l.volume, t.label(), l.reason()),
		})
	case l.file == nil:
		steps = append(steps, download(t, l.volume, l.verdict.size))
	default:
		// PVE neither downloads over a file nor renames one, so a spare proves the source good before the old file goes.
		left := slices.IndexFunc(unwanted, func(s stored) bool { return s.volume == l.spare })
		if l.spareIncomplete {
			discard := l.deletion(unwanted[left])
			discard.Changes[0].Path += " (incomplete)" // or the loop would take the spare's last deletion for a repeat
			steps, unwanted = append(steps, discard), slices.Delete(slices.Clone(unwanted), left, left+1)
		}
		if left < 0 || l.spareIncomplete {
			steps = append(steps, download(t, l.spare, l.verdict.size))
			unwanted = append(slices.Clone(unwanted), stored{l.spare, cache.Stamp{Size: l.verdict.size}})
		}
		steps = append(steps, l.deletion(*l.file), download(t, l.volume, l.verdict.size))
	}
	for _, file := range unwanted {
		steps = append(steps, l.deletion(file))
	}
	return idem.Plan{Steps: steps, Warnings: l.warnings}
}

func download(t *task, volume pve.VolumeID, size int64) idem.Step {
	return idem.Step{
		Action: "download", Do: fetch{volume},
		Summary: fmt.Sprintf("download %s from %s", volume, t.label()),
		Changes: []idem.Change{{Path: string(volume), After: describe(size, "")}},
	}
}

func (l live) deletion(file stored) idem.Step {
	step := idem.Step{
		Action: "delete", Do: remove{file}, Summary: "delete " + string(file.volume),
		Changes: []idem.Change{{Path: string(file.volume), Before: describe(file.Size, "")}},
	}
	var users []string
	for _, use := range l.users[file.volume] {
		users = append(users, use.String())
	}
	if users != nil {
		step.Hazards = []idem.Hazard{{Name: breakMounts,
			Reason: fmt.Sprintf("%s is used by %s, which may not start without it", file.volume, strings.Join(users, " and "))}}
	}
	return step
}

func (l live) reason() string {
	switch {
	case l.file == nil:
		return ""
	case l.verdict.same:
		return " again, as force is set"
	}
	return ", replacing the stored file"
}

func (l live) changes() []idem.Change {
	v := l.verdict
	change := idem.Change{Path: string(l.volume), After: describe(v.size, "")}
	switch {
	case v.same:
		return nil
	case v.text != nil:
		return []idem.Change{*v.text}
	case l.file != nil:
		change.Before, change.After = describe(l.file.Size, v.have), describe(v.size, v.want)
		if change.Before == change.After {
			change.After += ", other content"
		}
	}
	return []idem.Change{change}
}

// describe says what is known of a file's content.
func describe(size int64, digest source.Digest) string {
	var parts []string
	if size >= 0 {
		parts = append(parts, fmt.Sprintf("%d bytes", size))
	}
	if digest != "" {
		parts = append(parts, fmt.Sprintf("%s:%.12s...", digest.Algorithm(), digest.Hex()))
	}
	return cmp.Or(strings.Join(parts, ", "), "new content")
}
