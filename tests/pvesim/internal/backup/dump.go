package backup

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

var compressorExtensions = map[string]string{"1": ".lzo", "lzo": ".lzo", "gzip": ".gz", "zstd": ".zst"}

// Dump is the backup of one guest, within a job's task.
type Dump struct {
	*core.Request // Its only parameter is the guest's vmid.

	Mode     string        // snapshot, suspend or stop; a guest that does not run has stop
	StopWait time.Duration // how long the guest may take to shut down

	job   *job
	guest *core.Guest
	began time.Time
}

func (j *job) backUp(r *core.Request, vmid int) error {
	g := r.Guest(vmid)
	if g == nil {
		return core.Errorf("unable to find VM '%d'", vmid)
	}
	r.Params = schema.Values{"vmid": strconv.Itoa(vmid)}
	d := &Dump{
		Request: r, Mode: j.options.Or("mode", "snapshot"), StopWait: j.minutes("stopwait", defaultStopWait),
		job: j, guest: g, began: j.nextTime(g, j.target),
	}
	if d.Mode == "stop" && r.InHA(vmid) && r.HA[vmid].State() == "started" {
		return core.Errorf("Cannot execute a backup with stop mode on a HA managed and enabled Service. Use snapshot mode or disable the Service.")
	}
	if err := d.checkLimits(); err != nil {
		return err
	}
	status := "running"
	if !g.Running {
		status, d.Mode = "stopped", "stop"
	}
	d.Infof("Starting Backup of VM %d (%s)", vmid, g.Kind.Type)
	d.Infof("status = %s", status)
	if err := j.plugins[g.Kind].Dump(d); err != nil {
		return err
	}
	d.Infof("Finished Backup of VM %d (00:00:01)", vmid)
	return nil
}

// Infof logs a line as vzdump does.
func (d *Dump) Infof(format string, args ...any) { d.Logf("INFO: "+format, args...) }

func (d *Dump) existing() []storage.Backup {
	return d.job.store.BackupsOf(d.Node.Name, d.job.target, d.guest.Kind.Type, d.guest.VMID)
}

func (d *Dump) prunes() bool { return d.job.options.Or("remove", "1") == "1" && len(d.job.keep) > 0 }

// checkLimits refuses one protected backup too many, and without pruning, one more than the retention would keep.
func (d *Dump) checkLimits() error {
	if d.job.options.Bool("protected") {
		return d.job.store.CheckMayProtect(d.Request, d.job.target, d.guest.Kind.Type, d.guest.VMID)
	}
	unprotected := slices.DeleteFunc(d.existing(), func(b storage.Backup) bool { return b.Protected })
	if limit := d.job.keep.Limit(); limit > 0 && !d.prunes() && len(unprotected) >= limit {
		return core.Errorf("There is a max backup limit of %d enforced by the target storage or the vzdump parameters. "+
			"Either increase the limit or delete old backups.", limit)
	}
	return nil
}

// Save is where the task spends its time. It writes the archive, then its notes and protection, and then prunes.
func (d *Dump) Save(archive storage.Archive) error {
	store, target, options := d.job.store, d.job.target, d.job.options
	volid := target.BackupID(archive.Type, d.guest.VMID, d.began, compressorExtensions[options["compress"]])
	if name := strings.TrimPrefix(volid, target.ID+":backup/"); target.IsPBS() {
		d.Infof("creating Proxmox Backup Server archive '%s'", name)
	} else {
		d.Infof("creating vzdump archive '%s/%s'", target.BackupDir(), name)
	}
	if target.IsPBS() && slices.ContainsFunc(d.existing(), func(b storage.Backup) bool { return !b.Time.Before(d.began) }) {
		return core.Errorf("backup connect failed: command error: backup timestamp is older than last backup.")
	}
	archive.Firewall = d.Firewall(d.guest.VMID)
	d.waitIfHeld()
	if err := d.Work(); err != nil {
		return err
	}
	if err := store.WriteArchive(d.Node.Name, volid, archive); err != nil {
		return err
	}
	if options.Bool("notes-template") {
		d.Infof("adding notes to backup")
		if err := store.SetNotes(d.Node.Name, volid, expandNotes(options["notes-template"], d.Cluster, d.guest)); err != nil {
			d.Warnf("unable to add notes - %v", err)
		}
	}
	if options.Bool("protected") {
		d.Infof("marking backup as protected")
		if err := store.SetProtected(d.Request, volid, true); err != nil {
			return core.Errorf("unable to set protected flag - %v", err)
		}
	}
	return d.prune()
}

func (d *Dump) prune() error {
	if !d.prunes() {
		return nil
	}
	d.Infof("prune older backups with retention: %s", d.job.keep)
	removed, err := d.job.store.Prune(d.Node.Name, d.existing(), d.job.keep)
	for _, volid := range removed {
		d.Infof("removing backup '%s'", volid)
	}
	return err
}

// Linger spends the time of a step before or after Save, which is a quarter of the task time. No fault hits it.
func (d *Dump) Linger() error {
	d.waitIfHeld()
	d.Unlocked(func() {
		select {
		case <-time.After(d.TaskTime / 4):
		case <-d.Context().Done():
		}
	})
	return nil
}

// A Hold keeps a guest's next backup at the step in which its config has a certain lock.
type Hold struct {
	Lock     string
	Reached  chan struct{} // closed by the backup
	Released chan struct{} // closed by the test
}

// HoldAt sets up a Hold.
func (s *Service) HoldAt(vmid int, lock string) *Hold {
	s.holds[vmid] = &Hold{Lock: lock, Reached: make(chan struct{}), Released: make(chan struct{})}
	return s.holds[vmid]
}

func (d *Dump) waitIfHeld() {
	hold := d.job.holds[d.guest.VMID]
	if hold == nil || hold.Lock != d.guest.Conf.Values["lock"] {
		return
	}
	delete(d.job.holds, d.guest.VMID)
	close(hold.Reached)
	d.Unlocked(func() {
		select {
		case <-hold.Released:
		case <-d.Context().Done():
		}
	})
}
