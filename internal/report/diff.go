package report

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"

	"idem.pve/pkg/idem"
)

// A Kind tells what a line of a diff says, so that a terminal can colour it.
type Kind int

// The kinds of Line.
const (
	Context Kind = iota
	Heading
	Added
	Removed
	Altered
)

// A Line is one line of a diff, with its indent.
type Line struct {
	Kind Kind
	Text string
}

// Diff describes the steps for people: the subject, then each step with the values that it alters.
func (r Report) Diff() []Line {
	if !r.Changed() {
		return nil
	}
	lines := []Line{{Heading, Printable(r.Subject)}}
	for _, step := range r.Steps {
		lines = append(lines, Line{Context, "  " + Printable(step.Summary)})
		for _, change := range step.Changes {
			for _, line := range changeLines(change) {
				lines = append(lines, Line{line.Kind, "    " + Printable(line.Text)})
			}
		}
	}
	return lines
}

func changeLines(c idem.Change) []Line {
	switch {
	case c.Lines || strings.Contains(c.Before+c.After, "\n"):
		return textLines(c)
	case c.Before == "":
		return []Line{{Added, "+ " + c.Path + ": " + cmp.Or(c.After, "(none)")}}
	case c.After == "":
		return []Line{{Removed, "- " + c.String()}}
	}
	return []Line{{Altered, "~ " + c.String()}}
}

func textLines(c idem.Change) []Line {
	before, after := c.Before, c.After
	if !strings.HasSuffix(before, "\n") && !strings.HasSuffix(after, "\n") { // the last line's end is not at issue
		before, after = ended(before), ended(after)
	}
	lines := []Line{{Altered, "~ " + c.Path + ":"}}
	switch {
	case before == after && before != "":
		lines[0].Text += " a secret in it changes"
	case before == "":
		lines[0] = Line{Added, "+ " + c.Path + ":"}
	case after == "":
		lines[0] = Line{Removed, "- " + c.Path + ":"}
	}
	_, hunks, _ := strings.Cut(udiff.Unified("", "", before, after), "\n@@")
	_, hunks, _ = strings.Cut(hunks, "\n")
	for line := range strings.Lines(hunks) {
		mark, text := line[:1], strings.TrimSuffix(line[1:], "\n")
		switch mark {
		case "+":
			lines = append(lines, Line{Added, "    + " + text})
		case "-":
			lines = append(lines, Line{Removed, "    - " + text})
		case "@":
			lines = append(lines, Line{Context, "    ..."})
		case `\`:
			lines = append(lines, Line{Context, "      (no line break at the end)"})
		default:
			lines = append(lines, Line{Context, "      " + text})
		}
	}
	return lines
}

func ended(text string) string {
	if text == "" {
		return ""
	}
	return text + "\n"
}

// Printable spells out control characters, so that a guest's text cannot steer the terminal and a CR shows.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
