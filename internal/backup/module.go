// Package backup is the module that keeps a backup of a VM or a container on a storage, or deletes one.
package backup

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"idem.pve/internal/container"
	"idem.pve/internal/guest"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/vm"
	"idem.pve/internal/volume"
)

var kinds = guest.Either{vm.Kind, container.Kind}

//go:embed examples.yml
var examples string

// Module is the `backup` module.
var Module = &module.Module{
	Name:    "backup",
	Summary: "Keep a backup of a Proxmox VE virtual machine or container",
	Description: []string{
		"Backs a guest up, unless the storage has a backup of it with these `notes` that is no older than `max_age`. " +
			"One of the two, or `force: true`, is required.",
		"It deletes nothing unless `keep` is given, whatever the storage's own retention says. `state: absent` deletes the backup in `volume`.",
	},
	Options: option.Table{
		kinds.Option(false),
		{Name: "state", Type: option.String, Default: task.Present, Enum: []string{task.Present, task.Absent},
			Doc: "`present` needs `guest` and `storage`. `absent` needs `volume`, and works also when the guest is gone."},
		{Name: "storage", Type: option.String, Pattern: volume.StorageID, Form: "the name of a storage",
			Doc: "The storage that has the backup or gets it, which may be a Proxmox Backup Server."},
		{Name: "notes", Key: "notes-template", Type: option.Text, Doc: "The backup's notes, by which a later run knows it."},
		{Name: "max_age", Type: ageType, Doc: "How old a backup may be and still count, such as 90m, 24h, 7d or 1d12h."},
		{Name: "force", Type: option.Bool, Doc: "Make a backup on every run."},
		{Name: "protected", Type: option.Bool,
			Doc: "Whether the backup is safe from pruning and deletion. With `state: absent`, only false lets a protected one go."},
		{Name: "keep", Type: option.Int, Range: "1..",
			Doc: "Once the backup exists, delete the guest's oldest unprotected backups with these `notes` until so many are left. " +
				"Without `notes`, only backups that have none are counted and deleted. Those of an earlier guest with the same VMID count too."},
		{Name: "mode", Type: option.String, CreateOnly: true, Enum: []string{"snapshot", "suspend", "stop"},
			Doc: "How a running guest is held still; by default `snapshot`, which leaves it running. `stop` shuts it down and starts it again."},
		{Name: "compress", Type: option.Choice, CreateOnly: true, Enum: []string{"zstd", "gzip", "lzo", "0"},
			Doc: "How the archive is compressed; `zstd` by default, and false is not at all."},
		{Name: "volume", Type: option.String, Pattern: volumePattern,
			Form: "a backup's volume ID such as local:backup/vzdump-qemu-100-2026_01_01-00_00_00.vma.zst or pbs:backup/vm/100/2026-01-01T00:00:00Z",
			Doc:  "With `state: absent`, the backup to delete."},
		guest.SteeringOption("node", "Which of several guests with one name is meant. With `state: absent`, the node whose storage has the backup."),
		guest.SteeringOption("allow", "The hazards to accept. `pending_deletes` lets PVE destroy a volume whose deletion is pending, "+
			"as it does in `mode: stop` and for a stopped VM."),
		{Name: "vmid", Aliases: []string{"name"}, Type: option.String, Refuse: "use `guest`, which takes a name or a VMID"},
		{Name: "description", Type: option.String, Refuse: "use `notes`"},
		{Name: "retention", Aliases: []string{"prune_backups", "maxfiles", "remove"}, Type: option.String, Refuse: "use `keep`"},
	},
	Returns: slices.Concat([]module.Return{
		{Name: "volume", Type: "str", Sample: "local:backup/vzdump-qemu-100-2026_01_01-00_00_00.vma.zst",
			Doc: "The ID of the backup that was made, found or deleted, fit for `restore.archive`."},
		{Name: "time", Type: "str", Doc: "When the backup began, in UTC.", Sample: "2026-01-01T00:00:00Z"},
		{Name: "size_bytes", Type: "int", Doc: "The backup's size in bytes.", Sample: 1 << 30},
		{Name: "protected", Type: "bool", Doc: "Whether the backup is protected.", Sample: false},
	}, guest.EitherReturns),
	Examples: examples,
	Prepare:  prepare,
}

func prepare(args option.Values) (module.Task, error) {
	var problems option.Problems
	if args.Str("state") == task.Absent {
		checkRemoval(args, &problems)
		return removal{args}, problems.Err()
	}
	for _, name := range []string{"guest", "storage"} {
		if !args.Has(name) {
			problems.Addf(name, "is required unless `state` is absent")
		}
	}
	switch {
	case args.Bool("force") && args.Has("max_age"):
		problems.Addf("max_age", "has no effect beside `force: true`, which makes a backup on every run; remove one of the two")
	case !args.Bool("force") && !args.Has("max_age") && !args.Has("notes"):
		problems.Addf("notes", "is required unless `max_age` or `force: true` is given, to tell whether the backup exists already")
	}
	if args.Has("volume") {
		problems.Addf("volume", "has no effect on a new backup, which PVE names; remove it, or add `state: absent`")
	}
	if args.Has("notes") {
		checkNotes(notesIn(args), &problems)
	}
	return request{args}, problems.Err()
}

func checkRemoval(args option.Values, problems *option.Problems) {
	if !args.Has("volume") {
		problems.Addf("volume", "is required with `state: absent`, to tell which backup is meant; a backup task returns it")
	}
	for _, name := range []string{"notes", "max_age", "force", "keep", "mode", "compress"} {
		if args.Has(name) && (name != "force" || args.Bool(name)) {
			problems.Addf(name, "has no effect with `state: absent`, which deletes just `volume`; remove it")
		}
	}
	given, own := task.Known(args.Str("storage")), volumeIn(args).Storage()
	if given != "" && own != "" && given != own {
		problems.Addf("storage", "is %s, but `volume` is on %s; correct it or leave it out", given, own)
	}
}

// maxTemplate is how many characters vzdump takes as a template for notes.
const maxTemplate = 1024

func checkNotes(notes string, problems *option.Problems) {
	switch variable := regexp.MustCompile(`\{\{[^\s{}]+\}\}`).FindString(notes); {
	case notes == "":
		problems.Addf("notes", "is empty; give a text, or leave it out")
	case variable != "":
		problems.Addf("notes", "PVE takes %s for a variable of its own, so no later run would find these notes; write out its value", variable)
	case len([]rune(notesTemplate(notes))) > maxTemplate:
		problems.Addf("notes", "must be at most %d characters long, where a line break or a backslash counts twice", maxTemplate)
	}
}

// notesIn returns the task's notes without the white space around them, which Proxmox Backup Server does not keep.
func notesIn(args option.Values) string { return strings.TrimSpace(args.Str("notes")) }

// notesTemplate returns what makes vzdump write the notes as they are.
func notesTemplate(notes string) string {
	if notes == "0" { // Perl takes that for no notes
		notes += "\n"
	}
	return strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(notes)
}
