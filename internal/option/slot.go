package option

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A SlotRange is a family of slots: Prefix followed by 0 to Count-1.
type SlotRange struct {
	Prefix string
	Count  int
	Key    string // PVE's prefix, if it differs: the slot net0 of ipconfig is the key ipconfig0
}

// SlotPrefix returns a slot's name without its number.
func SlotPrefix(slot string) string { return strings.TrimRight(slot, "0123456789") }

// Slot returns the collection's slot and PVE's key for either of the two, in any letter case.
func (o *Option) Slot(name string) (slot, key string, ok bool) {
	name = fold(name)
	prefix := SlotPrefix(name)
	digits := name[len(prefix):]
	for _, r := range o.Slots {
		if prefix != r.Prefix && prefix != cmp.Or(r.Key, r.Prefix) {
			continue
		}
		if n, err := strconv.Atoi(digits); err == nil && n < r.Count && strconv.Itoa(n) == digits {
			return r.Prefix + digits, cmp.Or(r.Key, r.Prefix) + digits, true
		}
	}
	return "", "", false
}

// SlotNames lists a collection's slots for people: "ide0-3, efidisk0".
func (o *Option) SlotNames() string {
	names := make([]string, len(o.Slots))
	for i, r := range o.Slots {
		names[i] = r.Prefix + "0"
		if r.Count > 1 {
			names[i] += fmt.Sprintf("-%d", r.Count-1)
		}
	}
	return strings.Join(names, ", ")
}
