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

// The actions of steps, as results show them.
const (
	actionUpload   = "upload"
	actionDownload = "download"
	actionDelete   = "delete"
)

// The kinds of Step.Do.
type (
	uploadStep   struct{ over *storedFile }    // the module sends the file, over the old one if there is one
	downloadStep struct{ volume pve.VolumeID } // the node fetches the source under a free name
	deleteStep   struct{ file storedFile }
)

// A comparison holds the stored file, if there is one, against the source.
type comparison struct {
	same       bool
	by         string
	unread     bool          // in check mode, the source is yet to be made
	size       int64         // of the source once unpacked; -1 if unknown
	have, want source.Digest // where known
	text       *idem.Change  // a snippet's edit, in diff mode
}

// state is all that a plan depends on beside the task.
//
// PVE neither downloads over a file nor renames one. So if only the node can fetch the source, a file is replaced by a swap:
// the node downloads a spare, which proves the source good, then the old file is deleted, downloaded anew, and the spare deleted.
type state struct {
	volume     pve.VolumeID
	file       *storedFile // nil if it is missing
	comparison comparison
	written    bool // this run has stored the file
	byNode     bool // the node fetches the source, rather than the module sending it

	spare           pve.VolumeID
	spareIncomplete bool // an earlier run has left a spare that is cut short
	originalIsGone  bool // the file that the task first saw has been replaced, perhaps by another task

	// unwanted are the files to remove in the end: the task's own if it says absent, and spares.
	unwanted []storedFile
	users    map[pve.VolumeID][]cluster.Use
}

// outdated reports whether the file must be stored anew. Under force, parallel tasks share one swap.
func (s state) outdated(t *task) bool {
	return s.file == nil || !s.comparison.same || t.force && !s.written && (!s.byNode || !s.originalIsGone)
}

func (s state) needsWrite(t *task) bool { return s.unwanted != nil || !t.absent && s.outdated(t) }

func (s state) needsSwap(t *task) bool { return s.byNode && s.file != nil && s.outdated(t) }

// maxSteps ends the repeated deletion of a spare that never goes.
const maxSteps = 20

func plan(t *task, s state, taken int) (steps []idem.Step) {
	unwanted := slices.Clone(s.unwanted)
	switch {
	case t.absent || !s.outdated(t):
	case !s.byNode:
		steps = append(steps, idem.Step{
			Action: actionUpload, Do: uploadStep{s.file}, Changes: s.uploadChanges(),
			Summary: fmt.Sprintf("upload %s from %s%s", s.volume, t.label(), s.uploadReason()),
		})
	case s.file == nil:
		steps = append(steps, download(t, s.volume, s.comparison.size))
	default:
		left := slices.IndexFunc(unwanted, func(file storedFile) bool { return file.volume == s.spare })
		if s.spareIncomplete {
			// It is made anew at once, so this step is no change by itself. The one that deletes it for good is.
			discard := s.deletion(unwanted[left])
			discard.Changes = nil
			steps, unwanted = append(steps, discard), slices.Delete(unwanted, left, left+1)
		}
		if left < 0 || s.spareIncomplete {
			steps = append(steps, download(t, s.spare, s.comparison.size))
			unwanted = append(unwanted, storedFile{s.spare, cache.Stamp{Size: s.comparison.size}})
		}
		steps = append(steps, s.deletion(*s.file), download(t, s.volume, s.comparison.size))
	}
	for _, file := range unwanted {
		step := s.deletion(file)
		step.Repeatable = file.volume == s.spare && taken < maxSteps // a task on another machine may start the same swap late
		steps = append(steps, step)
	}
	return steps
}

func download(t *task, volume pve.VolumeID, size int64) idem.Step {
	return idem.Step{
		Action: actionDownload, Do: downloadStep{volume},
		Summary: fmt.Sprintf("download %s from %s", volume, t.label()),
		Changes: []idem.Change{{Path: string(volume), After: describe(size, "")}},
	}
}

func (s state) deletion(file storedFile) idem.Step {
	step := idem.Step{
		Action: actionDelete, Do: deleteStep{file}, Summary: "delete " + string(file.volume),
		Changes: []idem.Change{{Path: string(file.volume), Before: describe(file.Size, "")}},
	}
	var users []string
	for _, use := range s.users[file.volume] {
		users = append(users, use.String())
	}
	if users != nil {
		step.Hazards = []idem.Hazard{{Name: breakMounts,
			Reason: fmt.Sprintf("%s is used by %s, which may not start without it", file.volume, strings.Join(users, " and "))}}
	}
	return step
}

func (s state) uploadReason() string {
	switch {
	case s.file == nil:
		return ""
	case s.comparison.same:
		return " again, as force is set"
	}
	return ", replacing the stored file"
}

func (s state) uploadChanges() []idem.Change {
	c := s.comparison
	change := idem.Change{Path: string(s.volume), After: describe(c.size, "")}
	switch {
	case c.same:
		return nil
	case c.text != nil:
		return []idem.Change{*c.text}
	case s.file != nil:
		change.Before, change.After = describe(s.file.Size, c.have), describe(c.size, c.want)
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
