package idem

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Keys returns the keys of all the given maps, once each, in natural order: scsi2 before scsi10.
func Keys[M ~map[string]V, V any](collections ...M) []string {
	var keys []string
	for _, m := range collections {
		keys = slices.AppendSeq(slices.Grow(keys, len(m)), maps.Keys(m))
	}
	slices.SortFunc(keys, func(a, b string) int {
		stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
		return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	return slices.Compact(keys)
}

// Diff returns, in natural order, the keys whose values differ between two keyed collections.
// A key that one side lacks has the zero value there.
func Diff[M ~map[string]V, V any](before, after M, equal func(key string, before, after V) bool) []string {
	return slices.DeleteFunc(Keys(before, after), func(key string) bool { return equal(key, before[key], after[key]) })
}
