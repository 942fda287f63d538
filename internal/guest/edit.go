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
	force   bool   // the deletion destroys the volume, so no unusedN comes of it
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
		step.Hazards = append(step.Hazards, p.beforeFlush(keys)...)
	}
	bootOrder := p.orderInEffect()
	for _, e := range edits {
		p.predict(e)
	}
	step.Changes = append(step.Changes, p.predictBoot(bootOrder, edits)...)
	if flushes {
		p.applyPending(p.guest)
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
	if e.force && (!g.isUp() || e.hot) {
		delete(g.Current, e.key)
	}
	if _, replaced := g.replaced(e.key); p.kind.isSlot(e.key) && replaced && e.result != "" && !g.isUp() {
		g.remove(e.key)
	}
	g.set(e.key, e.result, e.hot)
	if v, _ := volume.Parse(e.result); p.kind.isSlot(e.key) && v.ID != "" && !v.IsFuture() {
		delete(g.Current, g.unusedSlot(v.ID))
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
