package report

import (
	"cmp"
	"slices"
	"strings"

	"idem.pve/internal/option"
)

// ShareSecrets makes each task of a site hide the secrets of the others too, as when one entry's snippet holds
// another's password. It leaves out those that are short or plain enough to be an everyday word elsewhere.
func ShareSecrets(tasks []*Secrets) {
	var values, pairs []string
	for _, s := range tasks {
		values = append(values, s.values...)
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, value := range slices.Compact(values) {
		if distinctive(value) {
			pairs = append(pairs, value, option.Mask)
		}
	}
	// A Replacer makes one pass over a text, however many secrets there are.
	shared := strings.NewReplacer(pairs...)
	for _, s := range tasks {
		s.shared = shared
	}
}
