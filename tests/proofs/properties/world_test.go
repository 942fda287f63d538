package properties

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	liveID     = 100 // the guest that most tasks are about
	newID      = 101 // the one that the others create, clone or restore
	lenderID   = 200
	borrowerID = 300
	iso        = "local:iso/debian-12.iso"
	image      = "local:import/debian-12.qcow2"
)

// props are the sub-keys of a config key, by PVE's names.
type props = map[string]string

// A world is a cluster with a guest that somebody made by hand.
type world struct {
	*moduletest.Cluster
	*rapid.T
	kind    *kind
	nodes   int
	history []string        // how it came about, to reproduce a failure
	traits  map[string]bool // what is interesting about the case
}

// chance is true in about one of n draws, and shrinks to false.
func (w *world) chance(n int, label string) bool {
	// rapid favours the ends of a range, so the odds come from single bits.
	bits := 0
	for range 6 {
		if bits *= 2; rapid.Bool().Draw(w.T, label) {
			bits++
		}
	}
	return bits >= 64-64/n
}

func pick[T any](w *world, label string, choices ...T) T {
	for i, choice := range choices[1:] {
		if w.chance(len(choices)-i, label) {
			return choice
		}
	}
	return choices[0]
}

// try makes a request by hand. PVE may refuse it, as it may a person's.
func (w *world) try(method string, vmid int, path string, params props) error {
	full := strings.TrimSuffix(fmt.Sprintf("/nodes/pve1/%s/%d/%s", w.kind.api, vmid, path), "/")
	if path == "create" {
		full, params["vmid"] = "/nodes/pve1/"+w.kind.api, strconv.Itoa(vmid)
	}
	_, err := w.Call(method, full, params)
	w.Idle()
	w.history = append(w.history, fmt.Sprintf("%s %s %s -> %v", method, full, asJSON(params), err))
	return err
}

func (w *world) must(method string, vmid int, path string, params props) {
	if err := w.try(method, vmid, path, params); err != nil {
		w.Fatalf("cannot make the world: %s", strings.Join(w.history, "\n"))
	}
}

// fields draws some sub-keys, and for a new property string those that it needs.
func (w *world) fields(s setting, fresh bool) props {
	values := props{}
	for _, f := range s.fields {
		if len(f.values) > 0 && (s.isScalar() || f.needed && fresh || w.chance(3, f.key)) {
			values[f.key] = pick(w, s.key+"."+f.key, f.values...)
		}
	}
	return values
}

// written returns a key's value as somebody would send it to PVE.
func (w *world) written(s setting, values props, first ...string) string {
	if s.isScalar() {
		return values[""]
	}
	if !w.kind.isVM() && prefix(s.key) == "net" {
		values["name"] = "eth" + strings.TrimPrefix(s.key, "net")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		first = append(first, key+"="+values[key])
	}
	return strings.Join(first, ",")
}

func (w *world) someSettings(params props, oneIn int) props {
	for _, s := range w.kind.settings {
		if w.chance(oneIn, s.key) || s.key == "net0" && w.chance(oneIn/2+1, s.key) {
			if value := w.written(s, w.fields(s, true)); value != "" {
				params[s.key] = value
			}
		}
	}
	return params
}

func (w *world) create(vmid int, name string, params props) {
	params[w.kind.nameKey] = name
	if !w.kind.isVM() {
		params["ostemplate"], params["unprivileged"], params["rootfs"] = moduletest.OSTemplate, "1", cmp.Or(params["rootfs"], "local-lvm:1")
	}
	w.must("POST", vmid, "create", params)
}

// attach is the value that puts a volume, or a request for one, into a slot of another guest.
func (w *world) attach(volume string) string {
	if w.kind.isVM() {
		return volume
	}
	return volume + ",mp=/shared"
}

func (w *world) volumeIn(vmid int, slot string) string {
	return w.kind.parse(slot, w.Config(vmid)[slot])["volume"]
}

func (w *world) populate() {
	slots := w.kind.slots
	w.create(lenderID, "lender", props{slots[0].key: w.attach("local-lvm:1"), slots[1].key: w.attach("nfs:1")})
	params := w.someSettings(props{}, 3)
	for _, s := range slots {
		if s.key == "rootfs" || w.chance(2, s.key) {
			params[s.key] = w.written(s, w.fields(s, true), pick(w, "storage", storages...)+":2")
		}
	}
	if w.kind.isVM() {
		for _, part := range [][2]string{{"ide0", iso + ",media=cdrom"}, {"ide2", "local-lvm:cloudinit"}, {"efidisk0", "nfs:1"}, {"tpmstate0", "local-lvm:1"}} {
			if w.chance(3, part[0]) {
				params[part[0]] = part[1]
			}
		}
	}
	if w.traits["borrows a volume"] = w.chance(4, "borrows"); w.traits["borrows a volume"] {
		params[slots[2].key] = w.attach(w.volumeIn(lenderID, slots[0].key))
	}
	w.create(liveID, "web", params)
	if own := w.volumeIn(liveID, slots[0].key); own != "" && w.chance(3, "lends") {
		w.traits["lends a volume"] = true
		w.create(borrowerID, "borrower", props{slots[0].key: w.attach(own)})
	}
	if params[slots[1].key] != "" && w.chance(3, "unused") {
		w.must("PUT", liveID, "config", props{"delete": slots[1].key})
	}
	w.age()
}

// parse reads a config value without the product's parser.
func (k *kind) parse(key, value string) props {
	s, values := k.setting(key), props{}
	if value == "" || key == "boot" && value == " " { // which is how PVE writes an empty order
		return values
	}
	if s.isScalar() {
		return props{"": strings.TrimRight(value, "\n")}
	}
	for part := range strings.SplitSeq(value, ",") {
		switch name, text, keyed := strings.Cut(part, "="); {
		case !keyed:
			values[s.bare] = part
		case s.bare == "model" && slices.Contains(s.field("model").values, name):
			values["model"], values["macaddr"] = name, text
		default:
			values[name] = text
		}
	}
	return values
}

// A view is one guest as the simulator has it.
type view struct {
	pvesim.Guest
	current, pending props
}

// next returns the config that the guest has once its pending changes are applied.
func (v view) next() props {
	config := props{}
	maps.Copy(config, v.current)
	for _, key := range words(v.pending["delete"]) {
		delete(config, strings.TrimPrefix(key, "!"))
	}
	maps.Copy(config, v.pending) // a container may hold both, and then the value wins
	delete(config, "delete")
	return config
}

// A state is everything that a task could change.
type state struct {
	guests  map[int]view
	volumes []pvesim.Volume
}

func (w *world) state() state {
	w.Idle()
	s := state{guests: map[int]view{}, volumes: w.Volumes()}
	slices.SortFunc(s.volumes, func(a, b pvesim.Volume) int { return cmp.Compare(a.ID, b.ID) })
	for _, g := range w.Guests() {
		s.guests[g.VMID] = view{g, w.Config(g.VMID), w.Pending(g.VMID)}
	}
	return s
}

func (s state) volume(id string) pvesim.Volume {
	if i := slices.IndexFunc(s.volumes, func(v pvesim.Volume) bool { return v.ID == id }); i >= 0 {
		return s.volumes[i]
	}
	return pvesim.Volume{}
}
