package properties

import (
	"maps"
	"slices"
)

// age does to the guest what happens to one over time.
func (w *world) age() {
	if w.traits["has an unknown key"] = w.chance(3, "unknown key"); w.traits["has an unknown key"] {
		w.SetConfig(liveID, "future_key", "x=1,y")
		w.history = append(w.history, "SetConfig future_key")
	}
	if w.traits["has a snapshot"] = w.chance(6, "snapshot"); w.traits["has a snapshot"] {
		w.AddSnapshot(liveID, "old")
		w.history = append(w.history, "AddSnapshot old")
	}
	w.traits["runs"] = w.chance(2, "runs")
	switch {
	case w.traits["runs"]:
		w.must("POST", liveID, "status/start", nil)
		if w.chance(2, "edited while it runs") {
			w.edit(nil)
		}
		if w.kind.isVM() && w.chance(8, "paused") {
			w.must("POST", liveID, "status/suspend", nil)
			w.SendStatistics()
		}
	case w.kind.isVM() && w.chance(5, "a write failed half way"):
		w.edit(props{"virtio15": "local-lvm:1,format=qcow2"}) // which LVM cannot hold
	case !w.traits["borrows a volume"] && !w.traits["lends a volume"] && w.chance(3, "template"):
		w.traits["is a template"] = w.try("POST", liveID, "template", nil) == nil
	}
	if w.traits["is under HA"] = w.nodes > 1 && !w.traits["is a template"] && w.chance(2, "HA"); w.traits["is under HA"] {
		state := map[bool]string{true: "started", false: "stopped"}[w.traits["runs"]]
		w.Do("POST", "/cluster/ha/resources", "sid=100", "state="+state)
		w.history = append(w.history, "HA "+state)
	}
	w.traits["has pending changes"] = len(w.Pending(liveID)) > 0
	w.traits["has a pending replacement"] = slices.ContainsFunc(w.kind.slots, func(s setting) bool {
		inEffect, pending := w.volumeIn(liveID, s.key), w.kind.parse(s.key, w.Pending(liveID)[s.key])["volume"]
		return inEffect != "" && pending != "" && pending != inEffect
	})
	if w.traits["is protected"] = w.chance(8, "protected"); w.traits["is protected"] {
		w.SetConfig(liveID, "protection", "1") // a write would apply what is pending on a stopped VM
		w.history = append(w.history, "SetConfig protection")
	}
}

// edit changes the guest in a few requests, each with the given keys too. Some of it stays pending.
func (w *world) edit(along props) {
	requests := []func() props{func() props { return w.someSettings(props{}, 5) }}
	for range pick(w, "slot edits", 1, 2, 3) {
		requests = append(requests, w.slotEdit)
	}
	for _, draw := range requests {
		if params := draw(); len(params) > 0 {
			maps.Copy(params, along)
			_ = w.try(w.kind.editMethod(), liveID, "config", params)
		}
	}
}

func (k *kind) editMethod() string {
	if k.isVM() {
		return "POST"
	}
	return "PUT"
}

// slotEdit never has PVE destroy at once a volume that another guest uses.
func (w *world) slotEdit() props {
	if w.kind.isVM() && w.chance(6, "firmware") {
		slot := pick(w, "firmware", firmware...)
		return pick(w, "firmware edit", props{slot: "nfs:1"}, props{"delete": slot}, props{"delete": slot, "force": "1"})
	}
	s := pick(w, "edited slot", w.kind.slots...)
	volume, spare := w.volumeIn(liveID, s.key), w.Config(liveID)["unused0"]
	put := func(what string) props { return props{s.key: w.written(s, w.fields(s, true), what)} }
	switch action := pick(w, "slot edit", "options", "allocate", "reattach", "detach", "destroy"); {
	case action == "options" && volume != "":
		return put(volume)
	case s.key == "rootfs":
		return nil
	case action == "reattach" && spare != "":
		return put(spare)
	case action == "destroy" && w.kind.isVM() && (!w.traits["runs"] || volume != w.volumeIn(borrowerID, w.kind.slots[0].key)):
		return props{"delete": s.key, "force": "1"}
	case action == "detach" || action == "destroy":
		return props{"delete": s.key}
	}
	return put(pick(w, "storage", storages...) + ":2")
}
