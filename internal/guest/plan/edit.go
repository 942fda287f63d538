package plan

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// An Edit is the change of one config key. The request is made from its effect, so the two cannot disagree.
type Edit struct {
	model.Effect        // its Value is the key's value afterwards, as far as that can be known
	Send         string // the value in the request; "" deletes the key
	Changes      []idem.Change
	Privilege    string
	Allocates    bool
	Params       pve.Params // what the request must say beside the key
	NeedsStop    string     // what a running guest must be stopped for, if the edit cannot wait as pending
}

// Deletes reports whether the edit deletes its key.
func (e Edit) Deletes() bool { return e.Send == "" && e.Kind != model.Revert }

// SetTo returns the edit that gives a key a value which PVE stores as it is sent.
func SetTo(key, value string) Edit {
	return Edit{Effect: model.Effect{Key: key, Value: value}, Send: value}
}

// revert returns the edit that drops a key's pending change.
func revert(key, privilege string, change idem.Change) Edit {
	return Edit{Effect: model.Effect{Kind: model.Revert, Key: key}, Privilege: privilege, Changes: []idem.Change{change}}
}

// update adds a step that makes the edits in one request, if there are any.
func (b *Builder) update(edits ...Edit) {
	if len(edits) == 0 {
		return
	}
	op := model.Op{Action: model.ActionUpdate}
	var paths []string
	for _, e := range edits {
		if paths = append(paths, b.Task.Path(e.Key)); e.NeedsStop != "" {
			b.planAgainStopped(b.Task.Path(e.Key), e.NeedsStop)
		}
	}
	if _, row := b.Task.Locate(edits[0].Key); len(edits) == 1 && (row.Type == option.Slots || volume.IsSlot(edits[0].Key)) {
		op.Slot = paths[0][strings.LastIndexByte(paths[0], '.')+1:]
	}
	op.Summary = "update " + strings.Join(paths, ", ")
	b.writeConfig(op, edits...)
}

// writeConfig adds a step that writes the config. The digest makes PVE refuse it if the config is
// no longer the one that we planned from, which also keeps a resent allocation from happening twice.
func (b *Builder) writeConfig(op model.Op, edits ...Edit) {
	g := b.Guest()
	params, method := pve.Params{"digest": g.Digest}, http.MethodPut
	list := func(param, key string) { params[param] = strings.TrimPrefix(params[param]+","+key, ",") }
	for _, e := range edits {
		switch {
		case e.Kind == model.Revert:
			list("revert", e.Key)
		case e.Deletes():
			list("delete", e.Key)
		default:
			params[e.Key] = g.Encode(e.Key, e.Send)
		}
		maps.Copy(params, e.Params)
		if e.Kind == model.Destroy && !volume.IsUnused(e.Key) {
			params["force"] = "1" // one request, so that no killed run leaves the volume behind
		}
		if g.Traits.WritesVolumesInTask && volume.IsSlot(e.Key) {
			method = http.MethodPost // work on a storage may outlast a request
		}
		op.Needs = append(op.Needs, b.editNeeds(e, false)...)
	}
	if sideEffects := b.in.Rules.SideEffects; sideEffects != nil {
		edits = slices.Concat(edits, sideEffects(b, edits))
	}
	for _, e := range edits {
		op.Effects, op.Changes = append(op.Effects, e.Effect), append(op.Changes, e.Changes...)
	}
	op.Calls = b.call(method, params, "config")
	b.Add(op)
}

// planUpdates writes the volumes' entries and the settings, in one request as far as PVE takes that well.
func (b *Builder) planUpdates() {
	traits, volumes := b.Task.Traits, b.volumeEdits()
	if traits.ProtectionBlocksEdits && len(volumes) > 0 {
		b.liftProtection(b.Task.Path(volumes[0].Key), "changing a mount point")
	}
	var edits []Edit
	for _, e := range volumes {
		if e.Allocates && traits.AllocatesOneByOne {
			b.update(e)
		} else {
			edits = append(edits, e)
		}
	}
	edits = append(edits, b.settingEdits()...)
	if laterKeys := b.in.Rules.LaterKeys; laterKeys != nil {
		if keys := laterKeys(b, edits); len(keys) > 0 {
			b.update(slices.DeleteFunc(edits, func(e Edit) bool { return slices.Contains(keys, e.Key) })...)
			edits = b.settingEdits()
		}
	}
	b.update(edits...)
}

// liftProtection makes way for an edit that PVE blocks on a protected guest, if the task names `protection`.
// For `protection: true` the next update puts it back.
func (b *Builder) liftProtection(path, blocked string) {
	s := b.Task.Settings["protection"]
	switch {
	case !b.Guest().IsProtected():
	case s == nil:
		b.Refuse(path, "%s is protected, and PVE then blocks %s; "+
			"add `protection: true` to lift the protection for this edit and put it back", b.Guest().Guest, blocked)
	default:
		e := SetTo(s.Key, "0")
		e.Hot, e.Temporary, e.Privilege, e.Changes = true, s.Text == "1", s.Row.Privilege, []idem.Change{s.Row.Change(s.Path, "1", "0")}
		b.update(e)
	}
}

// liftProtectionToDestroy is liftProtection before data goes. Without the task's consent the gate refuses that step.
func (b *Builder) liftProtectionToDestroy() {
	if b.Task.Unprotects() {
		b.liftProtection("", "")
	}
}

// isHot reports whether a running guest takes on a change to a row with the given Hot value.
func (b *Builder) isHot(word string) bool {
	hotplug := b.Guest().Current["hotplug"]
	if hotplug == "" || hotplug == "1" {
		hotplug = "network,disk,usb"
	}
	return word == option.Always || slices.Contains(option.Words(hotplug), word)
}

// fieldsAreHot reports whether a running guest takes on a change of each of the fields.
func (b *Builder) fieldsAreHot(row *option.Option, fields []string) bool {
	return !slices.ContainsFunc(fields, func(key string) bool { return !b.isHot(cmp.Or(row.Field(key).Hot, row.Hot)) })
}

// checkFields refuses a property string whose fields are incomplete or at odds, or that changes one that is fixed.
func (b *Builder) checkFields(path, slot string, row *option.Option, have, merged pve.Props) {
	if len(have) > 0 && maps.Equal(have, merged) { // what is in effect is never refused
		return
	}
	isKnown := !b.Guest().Assumed
	for i := range row.Fields {
		field := &row.Fields[i]
		at, key := option.Join(path, field.Name), field.PVEKey()
		switch isSet := !field.Equal(merged[key], ""); {
		case isKnown && isSet && field.Needs != "" && row.Field(field.Needs).Equal(merged[field.Needs], ""):
			b.Refuse(at, "has no effect without `%s`, so PVE refuses it; give both or neither", field.Needs)
		case isSet && field.Excludes != "" && !row.Field(field.Excludes).Equal(merged[field.Excludes], ""):
			b.Refuse(at, "cannot stand beside `%s`; keep one, and `unset` the other", field.Excludes)
		case isKnown && field.Required && merged[key] == "" && field.In(slot):
			b.Refuse(at, "is required here. %s", field.Doc)
		case isKnown && field.Fixed && len(have) > 0 && !field.Equal(merged[key], have[key]):
			b.Refuse(at, "is %s, and cannot change once the volume exists; give that value, or detach the volume for a new one",
				cmp.Or(field.Show(cmp.Or(have[key], field.Implied)), "not set"))
		}
	}
}
