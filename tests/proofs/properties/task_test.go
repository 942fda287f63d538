package properties

import (
	"maps"
	"slices"
	"strings"

	"idem.pve/tests/moduletest"
)

// A slotWant is what a task asks of one volume slot.
type slotWant struct {
	state          string
	storage        string
	size           int // GiB
	image          string
	volume, cdrom  string
	from, takeFrom string // a slot of the lender
	lender         any    // its name or its VMID
	options        props
}

// A task is what is asked, apart from how it is spelt.
type task struct {
	kind     *kind
	vmid     int
	identity map[string]any // and other options that have one spelling
	slotTask bool           // for the disk module

	state    string
	settings map[string]props // by PVE's key; "" unsets a sub-key, and nil the whole key
	slots    map[string]slotWant
	prune    []string
	allow    []string
}

func (t task) allows(hazard string) bool { return slices.Contains(t.allow, hazard) }

func (w *world) drawTask() task {
	t := task{kind: w.kind, vmid: liveID, settings: map[string]props{}, slots: map[string]slotWant{}}
	t.identity = pick(w, "identity", map[string]any{"name": "web"}, map[string]any{"vmid": liveID}, map[string]any{"name": "web", "vmid": liveID})
	for _, hazard := range []string{"restart", "break_mounts", "pending_deletes"} {
		if w.chance(2, hazard) {
			t.allow = append(t.allow, hazard)
		}
	}
	if w.traits["is protected"] && w.chance(2, "says protection") || w.chance(16, "says protection") {
		t.settings["protection"] = props{"": pick(w, "protection", "0", "1")}
	}
	if w.traits["is protected"] && w.chance(4, "unsets protection") {
		t.settings["protection"] = nil
	}
	live := w.state().guests[liveID]
	switch {
	case w.chance(6, "a disk task"):
		t.slotTask, t.identity = true, map[string]any{"guest": pick[any](w, "guest", "web", liveID)}
		maps.DeleteFunc(t.settings, func(_ string, values props) bool { return values == nil }) // it unsets only in its slot
		w.drawSlot(&t, pick(w, "slot", w.kind.slots...), live)
		return t
	case w.chance(10, "a new guest"):
		t.vmid, t.identity, live = newID, map[string]any{"name": "new", "vmid": newID, "node": "pve1"}, view{}
		if !w.kind.isVM() {
			t.identity["ostemplate"] = moduletest.OSTemplate
		}
	case w.chance(10, "a clone") || w.traits["is a template"] && w.chance(2, "a clone"):
		how := pick(w, "how", map[string]any{}, map[string]any{"full": true}, map[string]any{"full": true, "storage": "nfs"})
		how["source"] = "web"
		t.vmid, t.identity = newID, map[string]any{"name": "new", "vmid": newID, "node": "pve1", "clone": how}
	case w.chance(12, "a restore"):
		how := pick(w, "how", map[string]any{}, map[string]any{"unique": true}, map[string]any{"storage": "nfs"})
		how["archive"] = w.AddBackup(liveID, "local", 0, "")
		t.vmid, t.identity = newID, map[string]any{"name": "new", "vmid": newID, "node": "pve1", "restore": how}
	case w.nodes > 1:
		t.identity["node"], t.identity["migrate"] = "pve2", true
	case w.chance(32, "a template"):
		t.identity["template"] = true
	}
	if w.chance(3, "a state") {
		t.state = pick(w, "state", "present", "started", "stopped", "restarted", "absent")
	}
	w.drawSettings(&t, live)
	w.drawSlots(&t, live)
	if w.kind.isVM() && w.chance(6, "a boot order") {
		w.drawBootOrder(&t, live)
	}
	if w.chance(8, "HA") {
		t.identity["ha"] = w.chance(2, "in HA") || !w.traits["is under HA"]
	}
	if w.chance(8, "a firewall") {
		t.identity["firewall"] = map[string]any{"enable": true, "rules": []any{props{"type": "in", "action": "ACCEPT", "macro": "SSH"}}}
	}
	return t
}

func (w *world) drawSettings(t *task, live view) {
	for _, s := range w.kind.settings {
		if !w.chance(6, s.key) && (s.key != "net0" || !w.chance(2, s.key)) {
			continue
		}
		if w.chance(5, "remove") && (!s.isScalar() || !s.fields[0].needed) {
			t.settings[s.key] = nil
			continue
		}
		values := w.fields(s, live.next()[s.key] == "" || t.vmid == newID)
		if f := pick(w, "unset", s.fields...); !f.needed && f.form != mac && values[f.key] == "" && w.chance(3, "unset") {
			values[f.key] = ""
		}
		if len(values) > 0 {
			t.settings[s.key] = values
		}
		if s.parent == "networks" && len(given(values)) > 0 && w.chance(5, "prune") && !slices.Contains(t.prune, s.parent) {
			t.prune = append(t.prune, s.parent)
		}
	}
	if w.kind.isVM() && w.chance(8, "a cloud-init drive") {
		t.identity["cloud_init"] = map[string]any{"storage": pick(w, "storage", storages...)}
	}
}

// drawBootOrder picks among the devices that the guest will have.
func (w *world) drawBootOrder(t *task, live view) {
	var order []string
	for _, key := range []string{"ide0", "scsi1", "net0", "scsi0"} {
		want, isSlot := t.slots[key]
		values, isSetting := t.settings[key]
		stays := !isSlot && !isSetting && live.next()[key] != "" && len(t.prune) == 0
		if (stays || isSlot && want.state == "" || len(given(values)) > 0) && w.chance(2, key) {
			order = append(order, key)
		}
	}
	if order != nil {
		t.settings["boot"] = props{"order": strings.Join(order, ";")}
	}
}

func (w *world) drawSlots(t *task, live view) {
	for _, s := range w.kind.slots {
		if w.chance(3, s.key) || s.key == "rootfs" && live.VMID == 0 {
			w.drawSlot(t, s, live)
		}
	}
	if w.kind.isVM() && w.chance(6, "a CD") {
		t.slots["ide0"] = pick(w, "CD", slotWant{cdrom: "none"}, slotWant{cdrom: iso}, slotWant{state: "absent"})
	}
	if slot := pick(w, "firmware", firmware...); live.current[slot] != "" && w.chance(3, "firmware") {
		t.slots[slot] = pick(w, "firmware", slotWant{storage: "nfs"}, slotWant{storage: "local-lvm"}, slotWant{state: "detached"}, slotWant{state: "absent"})
	}
	// An empty unusedN may get what this very task detaches, which must not be destroyed.
	for _, slot := range []string{"unused0", "unused1"} {
		if id := live.current[slot]; w.chance(12, "drop "+slot) || id != "" && w.chance(4, "drop "+slot) {
			t.slots[slot] = slotWant{state: "absent", volume: pick(w, slot, id, "")}
		}
	}
	if len(t.slots) > 1 && w.chance(6, "prune") {
		t.prune = append(t.prune, w.kind.collection)
	}
}

func (w *world) drawSlot(t *task, s setting, live view) {
	held := w.kind.parse(s.key, live.next()[s.key])["volume"]
	want := slotWant{options: w.fields(s, held == ""), lender: pick[any](w, "lender", "lender", lenderID)}
	storage := pick(w, "storage", storages...)
	action := pick(w, "with a volume", "options", "same", "grow", "grow", "move", "unset", "detached", "absent", "absent", "rash")
	if held == "" {
		action = pick(w, "with none", "allocate", "allocate", "allocate", "import", "from", "take", "reattach", "absent")
	}
	if action == "rash" {
		action = pick(w, "rash", "shrink", "from", "take", "reattach")
	}
	if s.key == "rootfs" && slices.Contains([]string{"detached", "absent", "from", "take", "reattach"}, action) {
		action = "allocate"
	}
	switch action {
	case "same":
		want.storage, _, _ = strings.Cut(held, ":")
		want.size = 2
	case "grow":
		want.size = 3
	case "shrink":
		want.size = 1
	case "move":
		want.storage = storage
	case "unset":
		if f := pick(w, "unset", s.fields...); !f.needed {
			want.options[f.key] = ""
		}
	case "detached", "absent":
		if want.state, want.options = action, nil; w.chance(4, "only if it is the lender's") {
			want.from = w.kind.slots[0].key
		}
	case "from":
		want.from = w.kind.slots[0].key
	case "take":
		want.takeFrom = w.kind.slots[1].key
	case "reattach":
		if want.volume = live.current["unused0"]; want.volume != "" {
			break
		}
		fallthrough
	default:
		want.storage, want.size = storage, 3
		if action == "import" && w.kind.isVM() {
			want.image = image
		}
	}
	t.slots[s.key] = want
}

// given returns the sub-keys that get a value.
func given(values props) props {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// spell writes the task out as a module's arguments.
func (t task) spell(s speller) moduletest.Task {
	args, module := map[string]any{}, t.kind.module
	var unset []string
	unsets := func(of setting, values props, path string) {
		for _, f := range of.fields {
			if value, named := values[f.key]; named && value == "" {
				unset = append(unset, strings.TrimPrefix(path+"."+s.name(f.name, f.key), "."))
			}
		}
	}
	for name, value := range t.identity {
		if fields, ok := value.(map[string]any); ok {
			value = maps.Clone(fields)
		}
		args[name] = value
	}
	for _, key := range slices.Sorted(maps.Keys(t.settings)) {
		of, values := t.kind.setting(key), t.settings[key]
		unsets(of, values, of.path())
		switch {
		case values == nil && of.entry && (len(t.prune) > 0 || choose(s, true, false)):
			under(args, of.parent)[of.name] = map[string]any{"state": "absent"}
		case values == nil:
			unset = append(unset, of.path())
		case len(given(values)) > 0 && of.entry:
			under(args, of.parent)[of.name] = s.setting(of, given(values))
		case len(given(values)) > 0:
			under(args, of.parent)[s.name(of.name, key)] = s.setting(of, given(values))
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(t.slots)) {
		of, want := t.kind.setting(slot), t.slots[slot]
		options := want.options
		want.options = given(options)
		if fields, _ := s.slot(of, want, true).(map[string]any); t.slotTask {
			maps.Copy(args, fields)
			args["slot"], module = choose(s, slot, strings.ToUpper(slot)), "disk"
			unsets(of, options, "")
		} else {
			under(args, of.parent)[slot] = s.slot(of, want, false)
			unsets(of, options, of.path())
		}
	}
	for _, name := range []string{"networks", t.kind.collection} {
		if bySlot, ok := args[name].(map[string]any); ok {
			args[name] = s.collection(bySlot)
		}
	}
	for _, steering := range []struct {
		name  string
		items []string
	}{{"unset", unset}, {"prune", t.prune}, {"allow", t.allow}} {
		if len(steering.items) > 0 {
			args[steering.name] = s.value(set, strings.Join(steering.items, ","), false)
		}
	}
	if t.state != "" {
		args["state"] = s.value(word, t.state, false)
	}
	if choose(s, false, false, false, true) {
		s.adHoc(args)
	}
	return moduletest.Task{Module: module, Args: args}
}

// under returns the mapping at a dotted path, making it if need be.
func under(args map[string]any, path string) map[string]any {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		sub, ok := args[name].(map[string]any)
		if !ok {
			sub = map[string]any{}
			args[name] = sub
		}
		args = sub
	}
	return args
}
