package guest

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// An edit is the change of one config key.
type edit struct {
	key     string
	path    string
	send    string // the request's value; "" deletes the key
	revert  bool   // drop the pending change instead
	result  string // the value afterwards, as far as it can be known
	hot     bool
	changes []idem.Change

	privilege string
	allocates bool
}

// update adds a step that makes the edits in one request, and predicts them.
func (p *planner) update(edits []edit, w write) {
	if len(edits) == 0 {
		return
	}
	step := idem.Step{Action: "update"}
	var paths []string
	for _, e := range edits {
		step.Changes = append(step.Changes, e.changes...)
		paths = append(paths, e.path)
	}
	if _, row := p.kind.locate(edits[0].key); len(edits) == 1 && (row.Type == option.Slots || p.kind.isSlot(edits[0].key)) {
		step.Slot = edits[0].path[strings.LastIndexByte(edits[0].path, '.')+1:]
	}
	step.Summary = "update " + strings.Join(paths, ", ")
	p.writeConfig(step, edits, nil, w)
}

// writeConfig adds a step that writes the config. The digest makes PVE refuse it if the config is
// no longer the one that we planned from, which also keeps a resent allocation from happening twice.
func (p *planner) writeConfig(step idem.Step, edits []edit, extra pve.Params, w write) {
	g := p.guest
	params, method := pve.Params{"digest": g.Digest}, http.MethodPut
	maps.Copy(params, extra)
	var keys []string
	for _, e := range edits {
		switch {
		case e.revert:
			params["revert"] = strings.TrimPrefix(params["revert"]+","+e.key, ",")
		case e.send == "":
			params["delete"] = strings.TrimPrefix(params["delete"]+","+e.key, ",")
		default:
			params[e.key] = g.Encode(e.key, e.send)
		}
		if p.kind.isVM() && p.kind.isSlot(e.key) {
			method = http.MethodPost // a task, as work on a storage may outlast a request
		}
		keys = append(keys, e.key)
		w.blame = append(w.blame, blame{e.path, e.privilege})
		w.password = w.password || e.key == passwordKey
	}
	flushes := p.kind.isVM() && !g.isUp() // any write to a stopped VM applies all that is pending
	if flushes {
		step.Hazards = append(step.Hazards, p.foreignPending(keys)...)
	}
	bootOrder := p.orderInEffect()
	for _, e := range edits {
		p.predict(e)
	}
	step.Changes = append(step.Changes, p.predictBoot(bootOrder, edits)...)
	if flushes {
		p.applyPending()
	}
	w.calls, w.keys = p.call(method, params, "config"), keys
	p.add(step, w)
}

func (p *planner) predict(e edit) {
	g := p.guest
	if e.revert {
		g.set(e.key, g.Current[e.key], true)
		return
	}
	if held := g.Pending[e.key]; p.kind.isVM() && e.result == "" && held != "" && g.Current[e.key] == "" {
		g.Current[e.key] = held // a disk that was never plugged in becomes unused at once
		g.remove(e.key)
	}
	g.set(e.key, e.result, e.hot)
	if v, _ := volume.Parse(e.result); p.kind.isSlot(e.key) && v.ID != "" && !v.IsFuture() {
		delete(g.Current, g.unusedSlot(v.ID))
	}
}

// applyPending predicts that PVE applies what is pending. It cannot destroy a volume of a snapshot, so that stays.
func (p *planner) applyPending() {
	g, stuck := p.guest, map[string]bool{}
	for key, forced := range g.Deletes {
		if forced && p.kind.isVM() && p.kind.isSlot(key) {
			if v := p.volumeIn(key); v.OwnedBy(g.VMID) && len(p.snapshotsOf(v.ID, p.ownSnapshots(p.subject))) > 0 {
				stuck[key] = true
				delete(g.Deletes, key)
			}
		}
	}
	g.applyPending()
	maps.Copy(g.Deletes, stuck)
}

// foreignPending is for a step that makes PVE apply all pending changes, but for the given keys. It warns of
// those that are somebody else's, and returns a hazard for each that destroys a volume.
func (p *planner) foreignPending(except []string) []idem.Hazard {
	var hazards []idem.Hazard
	for _, key := range p.guest.pendingKeys() {
		if slices.Contains(except, key) {
			continue
		}
		path, _ := p.kind.locate(key)
		switch {
		case p.guest.Deletes[key] && p.kind.isSlot(key) && (p.volumes[key].State != volume.Absent || p.leavesAlone(key)):
			hazards = append(hazards, idem.Hazard{Name: hazardPendingDeletes, Reason: path +
				": its deletion is pending, and this task would make PVE carry that out and destroy the volume; " +
				"list the slot to keep it, or revert the deletion in PVE"})
		case p.guest.Deletes[key] && p.kind.isSlot(key) && !p.wrote(func(w *write) bool { return slices.Contains(w.keys, key) }):
			if v := p.volumeIn(key); v.OwnedBy(p.guest.VMID) {
				hazards = append(hazards, p.breaks(path, v, "destroying it")...)
			}
		case !p.owns(key) && key != "boot":
			p.warn("%s has a pending change that this task did not ask for, which PVE applies along with ours", path)
		}
	}
	return hazards
}

// owns reports whether the pending change of a key is one that the task asks for.
func (p *planner) owns(key string) bool {
	g := p.guest
	_, row := p.kind.locate(key)
	before, after := g.Current[key], g.Value(key)
	var named pve.Props
	if s := p.settings[key]; s != nil {
		named = s.fields
	} else if w, ok := p.volumes[key]; ok {
		if p.leavesAlone(key) {
			return false
		}
		named = w.Options
	} else if before == "" && p.args.Sub("cloud_init").Has("storage") && p.kind.isSlot(key) {
		return p.volumeIn(key).ID.IsCloudInit()
	} else {
		return after == "" && slices.Contains(p.args.List("prune"), row.Name)
	}
	if before == "" || after == "" || row.Fields == nil {
		return true
	}
	return slices.ContainsFunc(differing(row, p.fieldsOf(key, before), p.fieldsOf(key, after)), func(field string) bool {
		_, ok := named[field]
		return ok
	})
}

// fieldsOf parses the property string of any config key.
func (p *planner) fieldsOf(key, text string) pve.Props {
	path, row := p.kind.locate(key)
	props, err := p.kind.parse(key, row, text)
	if err != nil {
		p.refuse(path, "cannot read its value in PVE: %v; correct it there", err)
	}
	return props
}

func (k *Kind) parse(key string, row *option.Option, text string) (pve.Props, error) {
	if text == "" {
		return pve.Props{}, nil
	}
	if !k.isSlot(key) {
		return row.ParseProps(text)
	}
	v, err := volume.Parse(text)
	return v.With("volume", string(v.ID)).With("size", "").Props, err
}

// fieldRow returns the row of a sub-key, or one for plain text if we do not know the key.
func fieldRow(row *option.Option, key string) *option.Option {
	if field := row.Fields.Find(key); field != nil {
		return field
	}
	return &option.Option{Name: key, Type: option.String}
}

// differing returns the sub-keys whose values differ.
func differing(row *option.Option, before, after pve.Props) []string {
	return idem.Diff(before, after, func(key, before, after string) bool { return fieldRow(row, key).Equal(after, before) })
}

// fieldChanges describes how a property string changes, field by field.
func fieldChanges(path string, row *option.Option, before, after pve.Props) []idem.Change {
	var changes []idem.Change
	for _, key := range differing(row, before, after) {
		field, was := fieldRow(row, key), before[key]
		if len(before) > 0 {
			was = cmp.Or(was, field.Implied)
		}
		changes = append(changes, field.Change(option.Join(path, field.Name), was, after[key]))
	}
	return changes
}

// merge returns have with the wanted fields put in. One that is already right keeps its spelling, or its absence.
func merge(row *option.Option, have, want pve.Props) pve.Props {
	merged := pve.Props{}
	maps.Copy(merged, have)
	for key, text := range want {
		switch {
		case fieldRow(row, key).Equal(text, have[key]):
		case text == "":
			delete(merged, key)
		default:
			merged[key] = text
		}
	}
	return merged
}

// checkFields refuses a property string whose fields are incomplete or at odds, or that changes one that is fixed.
func (p *planner) checkFields(path, slot string, row *option.Option, have, merged pve.Props) {
	for i := range row.Fields {
		field := &row.Fields[i]
		at, key := option.Join(path, field.Name), field.PVEKey()
		switch isSet := !field.Equal(merged[key], ""); {
		case isSet && field.Needs != "" && fieldRow(row, field.Needs).Equal(merged[field.Needs], "") && !p.guest.phantom:
			p.refuse(at, "has no effect without `%s`, so PVE refuses it; give both or neither", field.Needs)
		case isSet && field.Excludes != "" && !fieldRow(row, field.Excludes).Equal(merged[field.Excludes], ""):
			p.refuse(at, "cannot stand beside `%s`; keep one, and `unset` the other", field.Excludes)
		case field.Required && merged[key] == "" && field.In(slot) && !p.guest.phantom:
			p.refuse(at, "is required here. %s", field.Doc)
		case field.Fixed && len(have) > 0 && !field.Equal(merged[key], have[key]) && !p.guest.phantom:
			p.refuse(at, "is %s, and cannot change once the volume exists; give that value, or detach the volume for a new one",
				cmp.Or(field.Show(cmp.Or(have[key], field.Implied)), "not set"))
		}
	}
}

// isHot reports whether a running guest takes on a change with the given Hot value.
func (p *planner) isHot(word string) bool {
	hotplug := p.guest.Current["hotplug"]
	if hotplug == "" || hotplug == "1" {
		hotplug = "network,disk,usb"
	}
	return word == option.Always || p.kind.isVM() && slices.Contains(option.Words(hotplug), word)
}

// fieldsHot reports whether a running guest takes on a change of each of the fields.
func (p *planner) fieldsHot(row *option.Option, fields []string) bool {
	return !slices.ContainsFunc(fields, func(key string) bool {
		return !p.isHot(cmp.Or(fieldRow(row, key).Hot, row.Hot))
	})
}
