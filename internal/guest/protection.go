package guest

import (
	"slices"

	"idem.pve/pkg/idem"
)

// checkProtection reports whether the task may destroy data, and refuses if not.
// A protection that this run has lifted for another edit still counts.
func (p *planner) checkProtection(path, what string) bool {
	protected := p.guest.Current["protection"] == "1" || p.wrote(func(w *write) bool { return slices.Contains(w.keys, "protection") })
	if s := p.settings["protection"]; protected && (s == nil || s.text != "0") {
		p.refuse(path, "%s is protected against %s; if that is what you want, say `protection: false`", p.guest.Guest, what)
		return false
	}
	return true
}

// unprotect makes way for an edit that PVE blocks under protection. What is lifted for a task
// that says `protection: true` comes back with the next update.
func (p *planner) unprotect(path, what string, destroys bool) {
	if destroys && !p.checkProtection(path, what) || p.guest.Current["protection"] != "1" {
		return
	}
	s := p.settings["protection"]
	if s == nil {
		p.refuse(path, "%s is protected, and PVE then blocks %s; "+
			"add `protection: true` to lift the protection for this edit and put it back", p.guest.Guest, what)
		return
	}
	p.update([]edit{{
		key: s.key, path: s.path, send: "0", result: "0", hot: true, privilege: s.row.Privilege,
		changes: []idem.Change{s.row.Change(s.path, "1", "0")},
	}}, write{lifts: s.text == "1"})
}
