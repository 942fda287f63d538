package backup

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

const (
	defaultLockWait = 180 // minutes
	defaultStopWait = 10  // minutes
	nodeLock        = "/var/run/vzdump.lock"
)

var (
	flag, text, natural = schema.Bool(), schema.String(), schema.Int().Min(0)

	storageID    = schema.Format("pve-storage-id")
	fleecingKeys = schema.Object{"enabled": flag.DefaultKey(), "storage": storageID}

	jobParams = schema.Merge(storage.RetentionParams, schema.Object{
		"vmid": schema.Format("pve-vmid-list"), "all": flag, "exclude": schema.Format("pve-vmid-list"), "pool": text,
		"storage": storageID, "mode": schema.Enum("snapshot", "suspend", "stop"), "compress": schema.Enum("0", "1", "gzip", "lzo", "zstd"),
		"notes-template": text.MaxLen(1024).Requires("storage"), "protected": flag.Requires("storage"), "remove": flag,
		"lockwait": natural, "stopwait": natural, "stop": flag, "stdout": flag, "quiet": flag,
		"tmpdir": text, "dumpdir": text, "script": text, "job-id": schema.Pattern(`\S+`).MaxLen(50).Since(schema.V83),
		"stdexcludes": flag, "exclude-path": schema.Array(text), "pigz": schema.Int(), "zstd": schema.Int(),
		"bwlimit": natural, "ionice": schema.Int().Range(0, 8), "fleecing": schema.PropertyString(fleecingKeys).Since(schema.V82),
		"mailto": text, "mailnotification": schema.Enum("always", "failure"),
		"performance": schema.PropertyString(schema.Object{
			"max-workers": schema.Int().Range(1, 256), "pbs-entries-max": schema.Int().Min(1).Since(schema.V81),
		}),
		"notification-mode":         schema.Enum("auto", "legacy-sendmail", "notification-system").Since(schema.V81),
		"pbs-change-detection-mode": schema.Enum("legacy", "data", "metadata").Since(schema.V83),
	})
)

// A job is one call of vzdump.
type job struct {
	*Service
	options schema.Values
	vmids   []int
	target  storage.Storage
	keep    storage.Retention
}

// start answers "OK" and starts no task if all the guests are on other nodes.
func (s *Service) start(r *core.Request) (any, error) {
	j := &job{Service: s, options: r.Params.Clone()}
	if err := j.checkPrivileges(r); err != nil {
		return nil, err
	}
	if err := j.checkOptions(); err != nil {
		return nil, err
	}
	if err := j.selectGuests(r); err != nil {
		return nil, err
	}
	if j.options.Bool("stop") {
		if err := stopRunningJob(r); err != nil {
			return nil, err
		}
	}
	if len(j.vmids) == 0 && !j.options.Bool("all") {
		return "OK", nil
	}
	if err := r.Check(storage.ACLPath(j.storageID()), "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	id := ""
	if len(j.vmids) == 1 {
		id = strconv.Itoa(j.vmids[0])
	}
	return r.Fork("vzdump", id, j.run)
}

func (j *job) storageID() string { return j.options.Or("storage", "local") }

func (j *job) minutes(key string, fallback int) time.Duration {
	if j.options.Has(key) {
		fallback = j.options.Int(key)
	}
	return time.Duration(fallback) * time.Minute
}

func (j *job) checkPrivileges(r *core.Request) error {
	if j.options.Bool("stdout") {
		return core.BadParam("stdout", "option is only allowed on the command line interface.")
	}
	for _, key := range []string{"tmpdir", "dumpdir", "script", "job-id"} {
		if j.options.Has(key) && !r.IsRoot() {
			return core.BadParam(key, "Only root may set this option.")
		}
	}
	var checks []func(*core.Request) error
	if slices.ContainsFunc([]string{"bwlimit", "ionice", "performance"}, j.options.Has) {
		checks = append(checks, core.Needs("/", "Sys.Modify"))
	}
	if fleecing, _ := fleecingKeys.Split(r.Version, j.options["fleecing"]); fleecing.Has("storage") {
		checks = append(checks, core.Needs(storage.ACLPath(fleecing["storage"]), "Datastore.AllocateSpace"))
	}
	if storage.RetentionIn(j.options) != nil {
		checks = append(checks, core.Needs(storage.ACLPath(j.storageID()), "Datastore.Allocate"))
	}
	return core.AllOf(checks...)(r)
}

func (j *job) checkOptions() error {
	for _, key := range []string{"all", "exclude", "pool"} {
		if j.options.Bool(key) && j.options.Bool("vmid") {
			return core.BadParam(key, "option conflicts with option 'vmid'")
		}
	}
	if err := checkNotesTemplate(j.options["notes-template"]); err != nil {
		return err
	}
	if j.options.Has("exclude") && !j.options.Bool("pool") {
		j.options["all"] = "1"
	}
	switch {
	case !slices.ContainsFunc([]string{"vmid", "all", "pool", "stop"}, j.options.Bool):
		return core.BadParam("vmid", "property is missing")
	case j.options.Has("dumpdir"), j.options.Has("script"):
		return core.Errorf("the simulator has no dumpdir and runs no script")
	}
	return nil
}

// selectGuests leaves out the guests of other nodes, but not a VMID that no guest has.
func (j *job) selectGuests(r *core.Request) error {
	pool, excluded := j.options["pool"], schema.SplitList(j.options["exclude"])
	if pool != "" && r.Pools[pool] == nil {
		return core.Errorf("pool '%s' does not exist", pool)
	}
	for _, g := range r.Guests() {
		if pool != "" && g.Pool == pool || pool == "" && j.options.Bool("all") && !slices.Contains(excluded, strconv.Itoa(g.VMID)) {
			j.vmids = append(j.vmids, g.VMID)
		}
	}
	for _, id := range schema.SplitList(j.options["vmid"]) {
		vmid, _ := strconv.Atoi(id) // validated
		j.vmids = append(j.vmids, vmid)
	}
	slices.Sort(j.vmids)
	j.vmids = slices.DeleteFunc(j.vmids, func(vmid int) bool { return r.Guest(vmid) != nil && r.Guest(vmid).Node != r.Node })
	return nil
}

func stopRunningJob(r *core.Request) error {
	if err := r.Check("/nodes/"+r.Node.Name, "Sys.Modify"); err != nil && r.Version >= schema.V92 {
		return err
	}
	for _, t := range r.Tasks() {
		if t.Type == "vzdump" && t.Node == r.Node.Name && t.Running() {
			t.Stop()
			r.Await(t.UPID, 15*time.Second)
			break // The others are waiting for the node's lock.
		}
	}
	return nil
}

// run is the task. Only one at a time gets past the node's lock.
func (j *job) run(r *core.Request) error {
	if err := j.openStorage(r); err != nil {
		return err
	}
	began := false
	err := r.NodeLocked(nodeLock, j.minutes("lockwait", defaultLockWait), func() error {
		began = true
		return j.backUpAll(r)
	})
	if !began {
		r.Logf("ERROR: %v", err)
		return errors.New("unexpected status") // PVE's worker exits without a result.
	}
	return err
}

func (j *job) openStorage(r *core.Request) (err error) {
	var problems []string
	id := j.storageID()
	if _, err := j.store.Enabled(r.Node.Name, id); err != nil {
		problems = append(problems, "could not activate storage '"+id+"': "+err.Error())
	}
	if j.target, err = j.backupStorage(id); err != nil {
		problems = append(problems, "could not get storage information for '"+id+"': "+err.Error())
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "\n"))
	}
	if j.keep = storage.RetentionIn(j.options); j.keep == nil {
		j.keep = storage.RetentionIn(j.target.Options)
	}
	return nil
}

// backUpAll goes on after a guest fails. The task then says only "job errors", and its log has the cause.
func (j *job) backUpAll(r *core.Request) error {
	r.Logf("INFO: starting new backup job: %s", j.commandLine())
	var permitted []int
	for _, vmid := range j.vmids {
		switch err := r.Check(core.VMPath(vmid), "VM.Backup"); {
		case err == nil || r.Guest(vmid) == nil:
			permitted = append(permitted, vmid)
		case !j.options.Bool("all"):
			return err
		}
	}
	failed := false
	for _, vmid := range permitted {
		if err := j.backUp(r, vmid); err != nil {
			r.Logf("ERROR: Backup of VM %d failed - %v", vmid, err)
			r.Logf("INFO: Failed at %s", time.Now().UTC().Format(time.DateTime))
			failed = true
		}
		if r.Context().Err() != nil {
			return errors.New("interrupted by signal")
		}
	}
	if failed {
		r.Logf("INFO: Backup job finished with errors")
		return errors.New("job errors")
	}
	r.Logf("INFO: Backup job finished successfully")
	return nil
}

func (j *job) commandLine() string {
	words := append([]string{"vzdump"}, schema.SplitList(j.options["vmid"])...)
	for _, key := range j.options.Keys() {
		if key != "vmid" {
			words = append(words, "--"+key, j.options[key])
		}
	}
	return strings.Join(words, " ")
}
