package firewall

import "slices"

// A ruleList finds the edits from the rules that a guest has to those that a task wants. After each edit, any packet
// meets the verdict that it met before the edit, or the one that it will meet in the end. So what both lists allow
// is never stopped, and what both stop is never let through.
//
// The first rule that matches decides. So rules are put in force from the top down, each below all that go before it,
// and only then are the old ones taken out of the way, from the bottom up. The next edit depends on nothing but
// the two lists, since the plan is made anew after each step.
type ruleList struct {
	have, want []rule
	// inForce says that the firewall is on. If not, the order of the edits does not matter.
	inForce bool
	// policyWaits says that the policy is to change between the two halves.
	policyWaits bool

	partner []int  // for each wanted rule, the position of the one with its effect, or -1
	stays   []bool // for each wanted rule, whether its partner needs no move
}

type editKind int

const (
	insert editKind = iota // at the top, which is all that PVE can
	move
	replace
	remove
)

// An edit is one request.
type edit struct {
	kind   editKind
	at, to int  // the rule's position, and that of the one before which it is moved
	index  int  // of the wanted rule that the edit is for
	rule   rule // what is inserted, or put in the place of the one there
}

func (l *ruleList) apply(e edit) {
	switch e.kind {
	case insert:
		l.have = slices.Insert(l.have, 0, e.rule)
	case move:
		moved := l.have[e.at]
		l.have = slices.Insert(slices.Delete(l.have, e.at, e.at+1), e.destination(), moved)
	case replace:
		l.have[e.at] = e.rule
	case remove:
		l.have = slices.Delete(l.have, e.at, e.at+1)
	}
}

// destination is where a moved rule ends up.
func (e edit) destination() int {
	if e.to > e.at {
		return e.to - 1
	}
	return e.to
}

// next returns the next edit, if there is one. While the policy waits, that is none of the second half.
func (l *ruleList) next() (edit, bool) {
	l.partner, l.stays = align(l.have, l.want)
	if e, ok := l.nextToPutInForce(); ok || l.policyWaits {
		return e, ok
	}
	return l.nextToClear()
}

func (l *ruleList) nextToPutInForce() (edit, bool) {
	for i, want := range l.want {
		switch at := l.partner[i]; {
		case at < 0:
			return l.addition(i), true
		case l.have[at].isEnabled() && !want.isEnabled():
		case !l.stays[i] && (at > l.placeOf(i) || l.canPass(l.have[at], l.have[at+1:l.placeOf(i)])):
			return edit{kind: move, at: at, to: l.placeOf(i), index: i}, true
		case l.have[at].identity != want.identity:
			return edit{kind: replace, at: at, index: i, rule: want}, true
		}
	}
	return edit{}, false
}

func (l *ruleList) nextToClear() (edit, bool) {
	for at, have := range slices.Backward(l.have) {
		switch i := slices.Index(l.partner, at); {
		case i < 0:
			return edit{kind: remove, at: at}, true
		case have.identity != l.want[i].identity:
			return edit{kind: replace, at: at, index: i, rule: l.want[i]}, true
		case !l.stays[i]:
			return edit{kind: move, at: at, to: l.placeOf(i), index: i}, true
		}
	}
	return edit{}, false
}

// placeOf returns the position just below the last rule that goes before a wanted one and stays where it is.
func (l *ruleList) placeOf(i int) int {
	for i--; i >= 0; i-- {
		if l.stays[i] {
			return l.partner[i] + 1
		}
	}
	return 0
}

// addition returns the first edit for the first wanted rule that is missing.
func (l *ruleList) addition(i int) edit {
	place := l.placeOf(i)
	if l.canGiveWay(place, i) {
		return edit{kind: replace, at: place, index: i, rule: l.want[i]}
	}
	if !l.canPass(l.want[i], l.have[:place]) {
		return edit{kind: insert, index: i, rule: l.want[i].disabled()} // until it is in its place
	}
	last := i
	for place == 0 && last+1 < len(l.want) && l.partner[last+1] < 0 && l.canPass(l.want[last+1], l.want[i:last+1]) {
		last++ // rules for the top need no move if they are inserted backwards
	}
	return edit{kind: insert, index: last, rule: l.want[last]}
}

// canGiveWay reports whether an old rule can be overwritten with a missing one, which does both halves at once.
// What the old rule matched then falls to those below it, so they must be as they will be in the end, or agree with it.
func (l *ruleList) canGiveWay(at, missing int) bool {
	if at == len(l.have) || slices.Contains(l.partner, at) {
		return false
	}
	old := l.have[at]
	if !l.inForce || !old.isEnabled() {
		return true
	}
	for i := missing + 1; i < len(l.want); i++ {
		if !l.isDone(i) && canMeet(old, l.want[i]) {
			return false
		}
	}
	for below := at + 1; below < len(l.have); below++ {
		if i := slices.Index(l.partner, below); (i < 0 || !l.isDone(i)) && !l.canPass(old, l.have[below:below+1]) {
			return false
		}
	}
	return !l.policyWaits
}

// isDone reports whether a wanted rule is in its place and acts as it should.
func (l *ruleList) isDone(i int) bool {
	return l.stays[i] && l.have[l.partner[i]].isEnabled() == l.want[i].isEnabled()
}

// canPass reports whether it makes no difference to any packet if a rule is above or below some others.
func (l *ruleList) canPass(r rule, others []rule) bool {
	return !l.inForce || !slices.ContainsFunc(others, func(other rule) bool {
		return canMeet(r, other) && (r.isGroup() || other.isGroup() || r.fields["action"] != other.fields["action"])
	})
}

// canMeet reports whether two rules may match the same packet.
func canMeet(a, b rule) bool {
	return a.isEnabled() && b.isEnabled() && (a.isGroup() || b.isGroup() || a.fields["type"] == b.fields["type"])
}

// align pairs equal rules, and an unwanted one with a missing one that has its effect. As many as can stay where they are.
func align(have, want []rule) (partner []int, stays []bool) {
	partner, stays = slices.Repeat([]int{-1}, len(want)), make([]bool, len(want))
	taken := make([]bool, len(have))
	pair := func(at, i int, inPlace bool) { partner[i], stays[i], taken[at] = at, inPlace, true }

	h, w := len(have), len(want)
	for ; h > 0 && w > 0 && have[h-1].identity == want[w-1].identity; h, w = h-1, w-1 {
		pair(h-1, w-1, true)
	}
	surplus := map[string]int{}
	for _, r := range have {
		surplus[r.identity]++
	}
	for _, r := range want {
		surplus[r.identity]--
	}
	fits := func(a, b rule) bool {
		return a.identity == b.identity || a.effect == b.effect && surplus[a.identity] > 0 && surplus[b.identity] < 0
	}
	best := commonRuns(have[:h], want[:w], fits)
	for at, i := 0, 0; at < h && i < w; {
		switch best[at][i] {
		case best[at+1][i]: // in a tie the upper rule moves, as it may be the one just inserted
			at++
		case best[at][i+1]:
			i++
		default:
			pair(at, i, true)
			at, i = at+1, i+1
		}
	}
	for i := range w {
		for at := 0; at < h && partner[i] < 0; at++ {
			if !taken[at] && fits(have[at], want[i]) {
				pair(at, i, false)
			}
		}
	}
	return partner, stays
}

// commonRuns is the table of the longest common subsequence: its length for each two tails of the lists.
func commonRuns(have, want []rule, fits func(a, b rule) bool) [][]int {
	best := make([][]int, len(have)+1)
	best[len(have)] = make([]int, len(want)+1)
	for at, a := range slices.Backward(have) {
		best[at] = make([]int, len(want)+1)
		for i, b := range slices.Backward(want) {
			paired := 0
			if fits(a, b) {
				paired = best[at+1][i+1] + 1
			}
			best[at][i] = max(paired, best[at+1][i], best[at][i+1])
		}
	}
	return best
}
