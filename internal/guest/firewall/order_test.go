package firewall

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
	"idem.pve/tests/tier"
)

// A packet has a direction and a port of one digit.
type packet struct{ direction, port string }

func randomRule(random *rand.Rand) rule {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	fields := map[string]string{
		"type": pick("in", "in", "in", "out"), "action": pick("ACCEPT", "ACCEPT", "DROP"), "dport": pick("", "1", "2", "3", "1,2", "2,3"),
		"enable": pick("1", "1", "1", "0"), "comment": pick("", "", "", "note"),
	}
	if random.IntN(12) == 0 {
		fields = map[string]string{"type": groupRule, "action": "mixed"}
	}
	return newRule(func(field *option.Option) string { return fields[field.Name] })
}

// verdict is what a list does to a packet. The security group accepts port 1 and drops port 2.
func verdict(rules []rule, policy string, p packet) string {
	for _, r := range rules {
		switch inGroup := map[string]string{"1": "ACCEPT", "2": "DROP"}[p.port]; {
		case !r.isEnabled():
		case r.isGroup() && inGroup != "":
			return inGroup
		case r.fields["type"] == p.direction && strings.Contains(cmp.Or(r.fields["dport"], p.port), p.port):
			return r.fields["action"]
		}
	}
	return policy
}

// randomLists returns two lists that have some rules in common.
func randomLists(random *rand.Rand) (have, want []rule) {
	for range random.IntN(8) {
		r := randomRule(random)
		if random.IntN(4) > 0 {
			have = append(have, r)
		}
		if random.IntN(4) > 0 {
			want = append(want, r)
		}
	}
	if random.IntN(2) == 0 {
		random.Shuffle(len(want), func(i, j int) { want[i], want[j] = want[j], want[i] })
	}
	return have, want
}

func TestNoEditChangesAVerdictOnWhichBothListsAgree(t *testing.T) {
	seeds := uint64(3_000)
	if tier.Soak() {
		seeds = 100_000
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 0))
		have, want := randomLists(random)
		oldPolicy, newPolicy := verdicts[random.IntN(2)], verdicts[random.IntN(2)]
		list := &ruleList{have: slices.Clone(have), want: want, inForce: true, policyWaits: oldPolicy != newPolicy}
		policy, written := oldPolicy, map[string]bool{}
		for edits := 0; ; edits++ {
			e, ok := list.next()
			if !ok && !list.policyWaits {
				break
			}
			if ok && (e.kind == insert || e.kind == replace) {
				write := rulePath(e.index) + ": " + e.rule.String()
				if written[write] && !list.repeats(e.rule) {
					t.Fatalf("from %q to %q, %s comes twice, which would be taken for a write that did not hold", have, want, write)
				}
				written[write] = true
			}
			if ok {
				list.apply(e)
			} else {
				policy, list.policyWaits = newPolicy, false
			}
			if edits > 3*len(want)+len(have) {
				t.Fatalf("from %q to %q takes too many edits", have, want)
			}
			for _, p := range []packet{{"in", "1"}, {"in", "2"}, {"in", "3"}, {"in", "4"}, {"out", "1"}, {"out", "2"}, {"out", "3"}, {"out", "4"}} {
				if now := verdict(list.have, policy, p); now != verdict(have, oldPolicy, p) && now != verdict(want, newPolicy, p) {
					t.Fatalf("from %q and %s to %q and %s, the list %q has the verdict %s for %v", have, oldPolicy, want, newPolicy, list.have, now, p)
				}
			}
		}
		require.Equal(t, fmt.Sprint(want), fmt.Sprint(list.have))
	}
}
