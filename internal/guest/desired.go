package guest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// Desired is a valid task for one guest.
type Desired struct {
	kind *Kind
	args option.Values

	name      string
	vmid      int
	nextID    bool
	idRange   [2]int
	unknownID bool // check mode: the guest is named by a value that only the apply can know
	node      string
	state     string
	clone     option.Values
	pool      string
	setsPool  bool

	settings map[string]*setting    // by PVE's key
	volumes  map[string]volume.Want // by slot
	password *password

	// subject is the option that names the guest, for errors.
	subject string
}

// A setting is what a task wants of one config key that holds no volume.
type setting struct {
	key    string
	path   string
	row    *option.Option
	text   string    // a scalar; "" removes the key
	fields pve.Props // of a property string, by PVE's key; "" removes one
	remove bool      // the whole key
}

// Read checks the decoded arguments of a vm or container task.
func (k *Kind) Read(args option.Values) (*Desired, error) {
	var problems option.Problems
	d := k.desire(args, "name")
	d.readIdentity(&problems)
	d.readSettings(k.Config, args)
	d.readVolumes(&problems)
	d.readExtra(&problems)
	d.readUnset(args.List("unset"), &problems)
	d.readPassword(&problems)
	d.checkCombinations(&problems)
	return d, problems.Err()
}

// ReadSlot checks the decoded arguments of a task for one slot of an existing guest.
// entry holds the slot's own options, and args the guest, its protection and the Steering.
func (k *Kind) ReadSlot(args option.Values, slot string, entry option.Values) (*Desired, error) {
	var problems option.Problems
	d := k.desire(args, "guest")
	d.state = statePresent
	d.name, d.vmid = splitRef(args.Str("guest"))
	d.unknownID = d.name == option.Unknown
	path, row := k.Volumes.Locate(slot)
	d.volumes[slot] = volume.Read(row.Fields, "", slot, entry, &problems)
	d.readSettings(k.Config, option.Values{"protection": args["protection"]})
	var unset []string
	for _, name := range args.List("unset") {
		unset = append(unset, option.Join(path, strings.TrimPrefix(name, path+".")))
	}
	d.readUnset(unset, &problems)
	return d, problems.Err()
}

func (k *Kind) desire(args option.Values, subject string) *Desired {
	return &Desired{
		kind: k, args: args, subject: subject, node: known(args.Str("node")), state: args.Str("state"),
		clone: args.Sub("clone"), pool: args.Str("pool"), setsPool: args.Has("pool"),
		settings: map[string]*setting{}, volumes: map[string]volume.Want{},
	}
}

func known(value string) string {
	if value == option.Unknown {
		return ""
	}
	return value
}

// splitRef reads a reference to a guest, which is a VMID if it is a number.
func splitRef(ref string) (name string, vmid int) {
	if vmid, err := strconv.Atoi(ref); err == nil && vmid > 0 {
		return "", vmid
	}
	return ref, 0
}

func (d *Desired) isSlotTask() bool { return d.subject == "guest" }

func (d *Desired) allows(hazard string) bool { return slices.Contains(d.args.List("allow"), hazard) }

func (d *Desired) readIdentity(problems *option.Problems) {
	vmid := d.args.Str("vmid")
	d.name, d.vmid, d.nextID = d.args.Str("name"), d.args.Int("vmid"), strings.EqualFold(vmid, "next")
	d.unknownID = d.vmid == 0 && (vmid == option.Unknown || d.name == option.Unknown)
	d.idRange = [2]int{10000, 99999}
	if low, high, ok := strings.Cut(d.args.Str("vmid_range"), "-"); ok {
		d.idRange[0], _ = strconv.Atoi(strings.TrimSpace(low))
		d.idRange[1], _ = strconv.Atoi(strings.TrimSpace(high))
	}
	switch {
	case d.name == "" && vmid == "":
		problems.Addf("name", "is required unless `vmid` is given, to tell which %s is meant", d.kind.noun())
	case d.name == "" && d.nextID:
		problems.Addf("name", "is required with `vmid: next`, or every run would make another %s", d.kind.noun())
	case d.idRange[0] > d.idRange[1]:
		problems.Addf("vmid_range", "ends before it starts; write it as %d-%d", d.idRange[1], d.idRange[0])
	}
}

// setting returns the setting for a config key, making it if need be.
func (d *Desired) setting(key string) *setting {
	if d.settings[key] == nil {
		path, row := d.kind.locate(key)
		d.settings[key] = &setting{key: key, path: path, row: row, fields: pve.Props{}}
	}
	return d.settings[key]
}

func (d *Desired) readSettings(table option.Table, values option.Values) {
	for i := range table {
		row := &table[i]
		if !values.Has(row.Name) || row.Local {
			continue
		}
		sub := values.Sub(row.Name)
		switch {
		case row.Type == option.Group:
			d.readSettings(row.Fields, sub)
		case row.Type == option.Slots:
			for slot := range sub {
				_, key, _ := row.Slot(slot)
				d.setting(key).take(sub.Sub(slot))
			}
		case row.Type == option.Props:
			d.setting(row.PVEKey()).take(sub)
		case row.Within != "":
			d.setting(row.Within).take(option.Values{row.Name: values[row.Name]})
		default:
			d.setting(row.PVEKey()).text = row.Text(values[row.Name])
		}
	}
}

func (s *setting) take(values option.Values) {
	s.remove = values.Str("state") == stateAbsent
	for name, value := range values {
		if field := s.row.Fields.Find(name); !field.Local {
			s.fields[field.PVEKey()] = field.Text(value)
		}
	}
}

func (d *Desired) readVolumes(problems *option.Problems) {
	for _, row := range d.kind.Volumes {
		entries := d.args.Sub(row.Name)
		if row.Type == option.Props && entries != nil {
			entries = option.Values{row.Name: entries}
		}
		for _, slot := range idem.Keys(entries) {
			path, _ := d.kind.locate(slot)
			d.volumes[slot] = volume.Read(row.Fields, path, slot, entries.Sub(slot), problems)
		}
	}
	claimed := map[string]string{}
	for _, slot := range idem.Keys(d.volumes) {
		w := d.volumes[slot]
		source := known(string(w.Volume))
		for _, ref := range []*volume.Ref{w.From, w.TakeFrom} {
			if ref != nil && known(ref.Guest) != "" {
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

// internalKeys are keys of a config or of a request that are PVE's own business.
var internalKeys = []string{
	"meta", "lxc", "parent", "snaptime", "snapstate", "vmstate", "runningcpu", "runningmachine", "running-nets-host-mtu",
	"pending", "snapshots", "background_delay", "archive", "restore", "live-restore", "unique", "import-working-storage",
	"digest", "lock", "template",
}

// isExtra reports whether a key is one that `extra` may write.
func (k *Kind) isExtra(key string) bool {
	_, row := k.locate(key)
	prefix := option.SlotPrefix(key) + "0"
	return row == &extraRow && !k.isSlot(prefix) && !slices.Contains(internalKeys, key) &&
		k.taskOptions().Find(key) == nil && Steering.Find(key) == nil && refused.Find(key) == nil && k.Config.Find(key) == nil
}

func (d *Desired) readExtra(problems *option.Problems) {
	extra := d.args.Sub("extra")
	for _, key := range idem.Keys(extra) {
		if s := d.extra(key, "extra."+key, problems); s != nil {
			s.text = extra.Str(key)
		}
	}
}

func (d *Desired) extra(key, at string, problems *option.Problems) *setting {
	path, row := d.kind.locate(key)
	switch {
	case key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "":
		problems.Addf(at, "%q is no config key; those have only lower-case letters, digits, _ and -", key)
	case row != &extraRow:
		problems.Addf(at, "%s is a known option; give it as %s", key, path)
	case !d.kind.isExtra(key):
		problems.Addf(at, "%s is no key that `extra` may write, as it is an option, a volume slot or PVE's own; remove it", key)
	default:
		return d.setting(key)
	}
	return nil
}

func (d *Desired) checkCombinations(problems *option.Problems) {
	args, runs := d.args, d.state == stateStarted || d.state == stateRestarted
	if d.state == stateAbsent {
		return // flipping the state of a whole task is how people remove a guest
	}
	if args.Bool("template") && runs {
		problems.Addf("state", "a template cannot run; leave `state` out, or drop `template`")
	}
	if args.Bool("wait_for_ip") && (d.state == stateStopped || args.Bool("template")) {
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
	if d.clone == nil {
		return
	}
	for _, key := range idem.Keys(d.settings) {
		if s := d.settings[key]; s.row.CreateOnly {
			problems.Addf(s.path, "has no effect on a clone, which gets its files from its source; remove it or `clone`")
		}
	}
}
