package option

import "strings"

// MaskChange hides the secrets in the two sides of a change. A line in which only a secret changes would look
// untouched beside the lines that change visibly, so it gets a note.
func MaskChange(before, after string, hide func(string) string) (shownBefore, shownAfter string) {
	shownBefore, shownAfter = hide(before), hide(after)
	if shownBefore == shownAfter || shownAfter == after {
		return shownBefore, shownAfter
	}
	old, shownOld, changed := lineSet(before), lineSet(shownBefore), map[string]bool{}
	for line := range strings.SplitSeq(after, "\n") {
		if old[line] {
			continue
		}
		if shown := hide(line); shown != line && shownOld[shown] {
			changed[shown] = true
		}
	}
	lines := strings.Split(shownAfter, "\n")
	for i, line := range lines {
		if changed[line] {
			lines[i] += " (the secret changes)"
		}
	}
	return shownBefore, strings.Join(lines, "\n")
}

func lineSet(text string) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.SplitSeq(text, "\n") {
		lines[line] = true
	}
	return lines
}
