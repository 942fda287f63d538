package cluster

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"idem.pve/pkg/pve"
)

// A Backup is one entry of a storage's list of backups.
type Backup struct {
	Volume    pve.VolumeID
	Time      time.Time // when it began
	Size      pve.Size
	Notes     string // only their first line; see NotesOf
	Protected bool
}

var ownBackupName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^backup/(vzdump-[a-z]+-\d+-\d{4}(_\d\d){2}-\d\d(_\d\d){2}\.(tgz|tar|vma)(\.\w+)?$|vm/|ct/)`)
})

// IsRenamed reports whether somebody has given an archive another name than PVE's. PVE then never prunes it,
// and its Time is only that of the file.
func (b Backup) IsRenamed() bool { return !ownBackupName().MatchString(b.Volume.Name()) }

// BackupsOf is a guest's backups on a storage as the guest's node sees it, oldest first. Backups outlive their guest, so
// they include those of an earlier guest with the same VMID and type. A list that the login may not read is a pve.Denied error.
func BackupsOf(g Guest, storage string) Fact[[]Backup] {
	return Fact[[]Backup]{"backups " + g.Path() + " " + storage, Activity, func(ctx context.Context, r *Reader) ([]Backup, error) {
		query := pve.Params{"content": "backup"}
		if !r.Bulk { // for many guests, one list of the whole storage serves
			query["vmid"] = strconv.Itoa(g.VMID)
		}
		all, err := backupsByOwner(g.Node, storage, query).Read(ctx, r)
		backups := all[backupOwner{g.Type, g.VMID}]
		if err == nil && len(backups) == 0 {
			err = r.checkSeesBackups(ctx, g, storage)
		}
		return backups, err
	}}
}

type backupOwner struct {
	guestType string
	vmid      int
}

func backupsByOwner(node, storage string, query pve.Params) Fact[map[backupOwner][]Backup] {
	path := pve.Path("nodes", node, "storage", storage, "content")
	return Fact[map[backupOwner][]Backup]{fmt.Sprint("backups ", path, query), Activity, func(ctx context.Context, r *Reader) (map[backupOwner][]Backup, error) {
		rows, err := get[[]struct{ VolID, VMID, Subtype, CTime, Size, Notes, Protected pve.Text }](ctx, r.Client, path, query)
		all := map[backupOwner][]Backup{}
		for _, row := range rows {
			owner := backupOwner{string(row.Subtype), row.VMID.Int()}
			all[owner] = append(all[owner], Backup{
				Volume: pve.VolumeID(row.VolID), Time: time.Unix(row.CTime.Int64(), 0).UTC(), Size: pve.Size(row.Size.Int64()),
				Notes: string(row.Notes), Protected: row.Protected.Bool(),
			})
		}
		for _, backups := range all {
			slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Volume, b.Volume)) })
		}
		return all, err
	}}
}

// checkSeesBackups tells an empty list from a hidden one, as PVE silently leaves out the backups that the login may not use.
func (r *Reader) checkSeesBackups(ctx context.Context, g Guest, storage string) error {
	storagePath, guestPath := "/storage/"+storage, GuestACL(g.VMID)
	onStorage, err := PrivilegesOn(storagePath).Read(ctx, r)
	if err != nil || onStorage.Has("Datastore.Allocate") {
		return err
	}
	if mayBackUp, err := r.HasPrivilege(ctx, guestPath, "VM.Backup"); err != nil || mayBackUp && onStorage.Has("Datastore.AllocateSpace") {
		return err
	}
	return &pve.Error{Kind: pve.Denied, Message: fmt.Sprintf(
		"PVE hides the backups of %s on %s from this login; grant it VM.Backup on %s and Datastore.AllocateSpace on %s", g, storage, guestPath, storagePath)}
}

// NotesOf is all lines of a backup's notes.
func NotesOf(node string, id pve.VolumeID) Fact[string] {
	path := pve.Path("nodes", node, "storage", id.Storage(), "content", string(id))
	return Fact[string]{"notes " + path, AboutVolume(id), func(ctx context.Context, r *Reader) (string, error) {
		info, err := get[struct{ Notes pve.Text }](ctx, r.Client, path, nil)
		return string(info.Notes), err
	}}
}
