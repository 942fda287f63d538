package task

import (
	"fmt"
	"strconv"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Read checks the decoded arguments of a vm or container task. It returns the task even beside an error.
func (s *Schema) Read(args option.Values) (*Task, error) {
	var problems option.Problems
	t := s.NewTask(args)
	t.readIdentity(&problems)
	t.readSettings(s.Config, args)
	t.readVolumes(&problems)
	t.readExtra(&problems)
	t.readUnset(args.List("unset"), &problems)
	t.checkCombinations(&problems)
	return t, problems.Err()
}

// ForExisting returns a task that asks nothing yet of the guest which the option `guest` names.
func (s *Schema) ForExisting(args option.Values) *Task {
	t := s.NewTask(args)
	t.State, t.GuestOption = Present, "guest"
	t.Name, t.VMID = cluster.ParseRef(args.Str("guest"))
	t.UnknownGuest = t.Name == option.Unknown
	return t
}

// ReadSlot checks the decoded arguments of a task for one slot of an existing guest.
// entry holds the slot's own options, and args the guest, its protection and the Steering.
func (s *Schema) ReadSlot(args option.Values, slot string, entry option.Values) (*Task, error) {
	var problems option.Problems
	t := s.ForExisting(args)
	path, row := s.VolumeOptions.Locate(slot)
	t.Slot, t.Volumes[slot] = slot, t.readVolume(row.Fields, "", slot, entry, &problems)
	t.readSettings(s.Config, option.Values{"protection": args["protection"]})
	var unset []string
	for _, name := range args.List("unset") {
		unset = append(unset, option.Join(path, strings.TrimPrefix(name, path+".")))
	}
	t.readUnset(unset, &problems)
	return t, problems.Err()
}

func (t *Task) readIdentity(problems *option.Problems) {
	vmid := t.Args.Str("vmid")
	t.Name, t.VMID, t.NextVMID = t.Args.Str("name"), t.Args.Int("vmid"), strings.EqualFold(vmid, "next")
	t.UnknownGuest = t.VMID == 0 && (vmid == option.Unknown || t.Name == option.Unknown)
	t.VMIDRange = [2]int{10000, 99999}
	if low, high, ok := strings.Cut(t.Args.Str("vmid_range"), "-"); ok {
		t.VMIDRange[0], _ = strconv.Atoi(strings.TrimSpace(low))
		t.VMIDRange[1], _ = strconv.Atoi(strings.TrimSpace(high))
	}
	switch {
	case t.Name == "" && vmid == "":
		problems.Addf("name", "is required unless `vmid` is given, to tell which %s is meant", t.Noun())
	case t.Name == "" && t.NextVMID:
		problems.Addf("name", "is required with `vmid: next`, or every run would make another %s", t.Noun())
	case t.VMIDRange[0] > t.VMIDRange[1]:
		problems.Addf("vmid_range", "ends before it starts; write it as %d-%d", t.VMIDRange[1], t.VMIDRange[0])
	}
}

// setting returns the setting for a config key, making it if need be.
func (t *Task) setting(key string) *Setting {
	if t.Settings[key] == nil {
		path, row := t.Locate(key)
		t.Settings[key] = &Setting{Key: key, Path: path, Row: row, Fields: pve.Props{}}
	}
	return t.Settings[key]
}

func (t *Task) readSettings(table option.Table, values option.Values) {
	for i := range table {
		row := &table[i]
		if !values.Has(row.Name) || row.Local {
			continue
		}
		sub := values.Sub(row.Name)
		switch {
		case row.Type == option.Group:
			t.readSettings(row.Fields, sub)
		case row.Type == option.Slots:
			for slot := range sub {
				_, key, _ := row.Slot(slot)
				t.setting(key).take(sub.Sub(slot))
			}
		case row.Type == option.Props:
			t.setting(row.PVEKey()).take(sub)
		case row.Within != "":
			t.setting(row.Within).take(option.Values{row.Name: values[row.Name]})
		default:
			t.setting(row.PVEKey()).Text = row.Text(values[row.Name])
		}
	}
}

func (s *Setting) take(values option.Values) {
	s.Remove = values.Str("state") == Absent
	for name, value := range values {
		if field := s.Row.Fields.Find(name); !field.Local {
			s.Fields[field.PVEKey()] = field.Text(value)
		}
	}
}

func (t *Task) readVolumes(problems *option.Problems) {
	for _, row := range t.VolumeOptions {
		entries := t.Args.Sub(row.Name)
		if row.Type == option.Props && entries != nil {
			entries = option.Values{row.Name: entries}
		}
		for _, slot := range idem.Keys(entries) {
			path, _ := t.Locate(slot)
			t.Volumes[slot] = t.readVolume(row.Fields, path, slot, entries.Sub(slot), problems)
		}
	}
	claimed := map[string]string{}
	for _, slot := range idem.Keys(t.Volumes) {
		w := t.Volumes[slot]
		source := Known(string(w.Volume))
		for _, ref := range []*volume.Ref{w.From, w.TakeFrom} {
			if ref != nil && Known(ref.Guest) != "" {
				source = fmt.Sprintf("%s of %s", ref.Slot, ref.Guest)
			}
		}
		if source == "" || w.State != volume.Present || strings.HasPrefix(source, "/") {
			continue
		}
		if other := claimed[source]; other != "" {
			problems.Addf(w.Path, "asks for %s, and so does %s; keep one of them", source, other)
		}
		claimed[source] = slot
	}
}

func (t *Task) readExtra(problems *option.Problems) {
	extra := t.Args.Sub("extra")
	for _, key := range idem.Keys(extra) {
		if s := t.extra(key, "extra."+key, problems); s != nil {
			s.Text = extra.Str(key)
		}
	}
}

func (t *Task) extra(key, at string, problems *option.Problems) *Setting {
	path, row := t.Locate(key)
	switch {
	case key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "":
		problems.Addf(at, "%q is no config key; those have only lower-case letters, digits, _ and -", key)
	case row != &extraRow:
		problems.Addf(at, "%s is a known option; give it as %s", key, path)
	case !t.IsExtra(key):
		problems.Addf(at, "%s is no key that `extra` may write, as it is an option, a volume slot or PVE's own; remove it", key)
	default:
		return t.setting(key)
	}
	return nil
}

func (t *Task) checkCombinations(problems *option.Problems) {
	args := t.Args
	if t.State == Absent {
		return // flipping the state of a whole task is how people remove a guest
	}
	if args.Bool("template") && t.WantsRunning() {
		problems.Addf("state", "a template cannot run; leave `state` out, or drop `template`")
	}
	if args.Bool("wait_for_ip") && (t.State == Stopped || args.Bool("template")) {
		problems.Addf("wait_for_ip", "a guest that does not run gets no address; use `state: started`, or remove it")
	}
	if args.Sub("migrate").Bool("enabled") && !args.Has("node") {
		problems.Addf("node", "is required with `migrate`, to say where to")
	}
	for _, name := range args.List("prune") {
		if len(args.Sub(name)) == 0 {
			problems.Addf("prune", "would remove every entry of %s, which this task leaves empty; list those to keep", name)
		}
	}
	if t.Clone != nil && t.Restore != nil {
		problems.Addf("restore", "cannot stand beside `clone`, as each makes the guest; keep one of the two")
	}
	for _, key := range idem.Keys(t.Settings) {
		switch s := t.Settings[key]; {
		case s.Row.CreateOnly && t.Restore != nil:
			problems.Addf(s.Path, "has no effect on a restored guest, which gets its files from the backup; remove it or `restore`")
		case s.Row.CreateOnly && t.Clone != nil:
			problems.Addf(s.Path, "has no effect on a clone, which gets its files from its source; remove it or `clone`")
		}
	}
}
