package properties

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim"
)

// An outcome is a task that succeeded, and the cluster around it. Its methods hold it to one promise each.
type outcome struct {
	task
	before, after state
	underHA       bool
	faults        []string
}

func (o *outcome) fault(format string, args ...any) {
	o.faults = append(o.faults, fmt.Sprintf(format, args...))
}

func (o *outcome) judge() []string {
	if o.state == "absent" && o.identity["migrate"] != nil && o.identity["vmid"] == nil && !o.underHA { // the name on another node is not this guest
		if !reflect.DeepEqual(o.before, o.after) {
			o.fault("state: absent touched a guest on another node")
		}
		return o.faults
	}
	o.checkData()
	o.checkOthers()
	if _, exists := o.after.guests[o.vmid]; exists == (o.state == "absent") {
		o.fault("state: the guest exists: %t", exists)
	} else if exists {
		o.checkNamed()
		o.checkSlots()
		o.checkPower()
		if o.vmid == liveID {
			o.checkUnnamed()
		}
	}
	return o.faults
}

func same(f field, a, b string) bool {
	a, b = cmp.Or(a, f.implied), cmp.Or(b, f.implied)
	if f.form == set {
		return slices.Equal(slices.Sorted(slices.Values(words(a))), slices.Sorted(slices.Values(words(b))))
	}
	return a == b
}

func (o *outcome) checkFields(key string, want props) {
	have := o.kind.parse(key, o.after.guests[o.vmid].next()[key])
	for sub, value := range want {
		if !same(o.kind.setting(key).field(sub), value, have[sub]) {
			o.fault("ignored: %s %s is %q, not %q", key, sub, have[sub], value)
		}
	}
}

// checkNamed is promise 4: what the task names has its value, now or pending.
func (o *outcome) checkNamed() {
	guest := o.after.guests[o.vmid]
	for key, want := range o.settings {
		o.checkFields(key, want)
		s := o.kind.setting(key)
		if want == nil && s.entry && guest.next()[key] != "" {
			o.fault("ignored: %s is still there", key)
		}
		for sub, value := range o.kind.parse(key, guest.next()[key]) {
			if want == nil && !same(s.field(sub), value, "") {
				o.fault("ignored: %s is still set", key)
			}
		}
		if _, held := guest.pending[key]; held && !guest.Running {
			o.fault("ignored: %s is pending on a stopped guest", key)
		}
	}
	for key := range guest.next() {
		if _, named := o.settings[key]; prefix(key) == "net" && !named && slices.Contains(o.prune, "networks") {
			o.fault("ignored: %s was not pruned", key)
		}
	}
}

// held returns the volume in a slot, even if it is on its way in or out.
func (o *outcome) held(s state, vmid int, slot string) pvesim.Volume {
	return s.volume(o.kind.parse(slot, cmp.Or(s.guests[vmid].pending[slot], s.guests[vmid].current[slot]))["volume"])
}

// isRequest reports whether a slot holds somebody's request for 2 GiB, which a running container allocates only when it stops.
func isRequest(id string) bool { return strings.HasSuffix(id, ":2") }

func (o *outcome) checkSlots() {
	config := o.after.guests[o.vmid].next()
	for slot, want := range o.slots {
		id := o.kind.parse(slot, config[slot])["volume"]
		old, now := o.held(o.before, o.vmid, slot), o.after.volume(id)
		if was := o.before.guests[o.vmid]; want.state == "" && slices.Contains(words(was.pending["delete"]), slot) {
			old = o.before.volume(o.kind.parse(slot, was.current[slot])["volume"]) // a slot that is saved from deletion keeps what is in effect
		}
		if isRequest(id) {
			now.Size = 2 << 30
		}
		o.checkFields(slot, want.options)
		switch {
		case want.state != "":
			if id != "" && (prefix(slot) != "unused" || id == old.ID) && (want.from == "" || id == o.held(o.before, lenderID, want.from).ID) {
				o.fault("ignored: %s still holds %s", slot, id)
			}
		case id == "":
			o.fault("ignored: %s is empty", slot)
		case want.cdrom+want.volume != "" && id != want.cdrom+want.volume,
			want.storage != "" && !strings.HasPrefix(id, want.storage+":"),
			want.size != 0 && now.Size != int64(want.size)<<30,
			want.from != "" && id != o.held(o.before, lenderID, want.from).ID,
			want.takeFrom != "" && now.Data != o.held(o.before, lenderID, want.takeFrom).Data:
			o.fault("ignored: %s holds %+v, and the task wants %+v", slot, now, want)
		case old.ID != "" && now.Data != old.Data:
			o.fault("replaced: %s held %+v, and holds %+v", slot, old, now)
		}
	}
}

func (o *outcome) checkPower() {
	was, is := o.before.guests[o.vmid], o.after.guests[o.vmid]
	runs := map[string]bool{"started": true, "restarted": true, "present": was.Running, "": was.Running}[o.state]
	if is.Running != runs && o.identity["template"] == nil {
		o.fault("power: the guest runs: %t", is.Running)
	}
	if was.Running && is.Starts != was.Starts && o.state != "restarted" && !o.allows("restart") {
		o.fault("power: the guest was restarted unasked")
	}
	if is.Starts > was.Starts+1 && o.identity["migrate"] == nil { // moving a container is a restart of its own
		o.fault("power: the guest booted %d times", is.Starts-was.Starts)
	}
}

// checkUnnamed is promise 5: all else stays as it is, also inside a property string.
func (o *outcome) checkUnnamed() {
	was, is := o.before.guests[liveID], o.after.guests[liveID]
	keys := maps.Clone(was.next())
	maps.Copy(keys, is.next())
	for key := range keys {
		s := o.kind.setting(key)
		named, isNamed := o.settings[key]
		want, isSlotNamed := o.slots[key]
		old, now := was.next()[key], is.next()[key]
		switch {
		case isNamed && named == nil, want.state != "", o.followsFromPVE(key):
			continue
		case (isNamed || isSlotNamed) && old == "", // new, or its removal was pending
			isSlotNamed && slices.Contains(words(was.pending["delete"]), key):
			old = was.current[key]
			if old == "" || now == "" {
				continue
			}
		case (now == "" || now == was.current[key] && o.borrows(now)) && slices.Contains(o.prune, s.parent) && o.prunes(key):
			continue
		}
		before, after := o.kind.parse(key, old), o.kind.parse(key, now)
		subs := maps.Clone(before)
		maps.Copy(subs, after)
		for sub := range subs {
			_, set := named[sub]
			_, optionSet := want.options[sub]
			switch {
			case set || optionSet, isRequest(before["volume"]) && (sub == "volume" || sub == "size"):
			case isSlot(key) && now != "" && slices.Contains([]string{"volume", "size", "format"}, sub):
				if was, is := o.held(o.before, liveID, key), o.held(o.after, liveID, key); !isSlotNamed && (was.Data != is.Data || was.Size != is.Size) ||
					want.storage+want.cdrom == "" && sub == "volume" && before[sub] != after[sub] && o.identity["template"] == nil && o.identity["migrate"] == nil {
					o.fault("unnamed: %s went from %q to %q", key, old, now)
				}
			case !same(s.field(sub), before[sub], after[sub]):
				o.fault("unnamed: %s %s went from %q to %q", key, sub, before[sub], after[sub])
			}
		}
	}
}

// followsFromPVE reports whether PVE itself edits a key along with what the task names.
func (o *outcome) followsFromPVE(key string) bool {
	was, is := o.before.guests[liveID], o.after.guests[liveID]
	switch {
	case key == "boot" && o.settings[key] == nil: // it drops what is removed, and appends a CD drive
		devices := func(v view) []string {
			return slices.DeleteFunc(words(strings.TrimPrefix(v.next()[key], "order=")), func(device string) bool {
				rescued := was.current[device] != "" && was.next()[device] == "" // it gets its place back
				return is.next()[device] == "" || rescued || strings.HasPrefix(device, "ide")
			})
		}
		edited := was // the order in effect, over one that is pending
		edited.pending = maps.Clone(was.pending)
		delete(edited.pending, "boot")
		return slices.Equal(devices(was), devices(is)) || slices.Equal(devices(edited), devices(is))
	case key == "template":
		return o.identity["template"] != nil
	case strings.Contains(is.next()[key], "cloudinit"):
		return o.identity["cloud_init"] != nil
	}
	return prefix(key) == "unused" // checkData sees to those
}

func (o *outcome) prunes(key string) bool {
	value := o.before.guests[liveID].next()[key]
	return !slices.Contains(firmware, key) && !strings.Contains(value, "cloudinit") && !o.borrows(value)
}

func (*outcome) borrows(value string) bool {
	id, _, _ := strings.Cut(value, ",")
	return owner(pvesim.Volume{ID: id}) == lenderID
}

// checkData is promise 3: a volume's data goes only when the task says so. Nor is a volume shrunk, or left with no guest.
func (o *outcome) checkData() {
	for _, old := range o.before.volumes {
		survives := slices.ContainsFunc(o.after.volumes, func(v pvesim.Volume) bool {
			return v.Data == old.Data && v.Size >= old.Size && (o.identity["clone"] == nil || owner(v) != newID || owner(old) == lenderID)
		})
		if !survives && !o.mayDestroy(old) && !strings.Contains(old.ID, "cloudinit") {
			o.fault("lost: %+v", old)
		}
	}
	for _, v := range o.after.volumes {
		guest := o.after.guests[owner(v)]
		if o.identity["template"] != nil && o.allows("break_mounts") && strings.Contains(v.ID, "base") {
			guest = o.after.guests[o.vmid] // PVE renames a borrowed volume too
		}
		wasLoose := o.before.volume(v.ID).Data == v.Data && !o.before.guests[owner(v)].names(v)
		if !guest.names(v) && !wasLoose && !strings.Contains(v.ID, "cloudinit") &&
			(guest.current["parent"] == "" || o.before.volume(v.ID).ID == "") {
			o.fault("leaked: %+v", v)
		}
	}
}

func (v view) names(volume pvesim.Volume) bool {
	return strings.Contains(asJSON([]props{v.current, v.pending}), volume.ID)
}

// ownerInName matches the names that PVE gives, and those of LINSTOR's plugin.
var ownerInName = regexp.MustCompile(`(?:[:/](?:vm|base|subvol|basevol)-(\d+)-[^/]*|:pm-\w+_(\d+))$`)

func owner(v pvesim.Volume) (vmid int) {
	if match := ownerInName.FindStringSubmatch(v.ID); match != nil {
		vmid, _ = strconv.Atoi(match[1] + match[2])
	}
	return vmid
}

func (o *outcome) mayDestroy(v pvesim.Volume) bool {
	guest := o.before.guests[o.vmid]
	if owner(v) != o.vmid || guest.current["protection"] == "1" && o.settings["protection"][""] != "0" {
		return false
	}
	if strings.Contains(asJSON(o.before.guests[borrowerID].current), v.ID) && !o.allows("break_mounts") {
		return false
	}
	for slot, want := range o.slots {
		inEffect := !o.kind.isVM() && o.kind.parse(slot, guest.current[slot])["volume"] == v.ID // a container's pending change is dropped
		if want.state == "absent" && want.from == "" && (o.held(o.before, o.vmid, slot) == v || inEffect) {
			return true
		}
	}
	for _, key := range words(guest.pending["delete"]) {
		slot, forced := strings.CutPrefix(key, "!")
		want, named := o.slots[slot]
		leftAlone := want.state != "" && want.from != "" // the entry is for a loan, and the slot holds none
		if forced && (!named || leftAlone) && o.allows("pending_deletes") && o.held(o.before, o.vmid, slot) == v {
			return true
		}
	}
	return o.state == "absent"
}

// checkOthers requires that no other guest changes, but for the slot that a volume is taken from,
// and that none loses a volume that it uses unless the task allows that.
func (o *outcome) checkOthers() {
	for vmid, was := range o.before.guests {
		config, is := maps.Clone(was.current), o.after.guests[vmid]
		for _, want := range o.slots {
			if vmid == lenderID && want.takeFrom != "" && o.state != "absent" {
				delete(config, want.takeFrom)
				config["boot"] = is.current["boot"]
			}
		}
		if vmid != o.vmid && (!maps.Equal(given(config), is.current) || !maps.Equal(was.pending, is.pending) || was.Guest != is.Guest) {
			o.fault("other guest: %+v became %+v", was, is)
		}
		for slot := range is.current {
			old := o.held(o.before, vmid, slot) // it is empty if the slot names a volume that was gone already
			if vmid != o.vmid && old.ID != "" && o.held(o.after, vmid, slot).Data != old.Data && !o.allows("break_mounts") {
				o.fault("other guest: %s of %d no longer has %+v", slot, vmid, old)
			}
		}
	}
}
