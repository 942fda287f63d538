package backup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"idem.pve/tests/pvesim/internal/core"
)

var (
	escape   = regexp.MustCompile(`\\(.)`)
	variable = regexp.MustCompile(`\{\{([^\s{}]+)\}\}`)
)

// checkNotesTemplate names the unknown escapes and variables, at the positions that PVE reports for them.
func checkNotesTemplate(template string) error {
	if strings.Contains(template, "\n") {
		return core.BadParam("notes-template", "contains a line feed\n")
	}
	var unknown []string
	for _, at := range escape.FindAllStringIndex(template, -1) {
		if found := template[at[0]:at[1]]; found != `\n` && found != `\\` {
			unknown = append(unknown, fmt.Sprintf("escape sequence '%s' at char %d", found, utf8.RuneCountInString(template[:at[0]])))
		}
	}
	for _, at := range variable.FindAllStringSubmatchIndex(template, -1) {
		if name := template[at[2]:at[3]]; !slices.Contains([]string{"cluster", "guestname", "node", "vmid"}, name) {
			unknown = append(unknown, fmt.Sprintf("variable '%s' at char %d", name, utf8.RuneCountInString(template[:at[2]])+len("}}")))
		}
	}
	if len(unknown) > 0 {
		return core.BadParam("notes-template", "found unknown: %s\n", strings.Join(unknown, ", "))
	}
	return nil
}

func expandNotes(template string, c *core.Cluster, g *core.Guest) string {
	cluster, vmid, unnamed := "standalone node", strconv.Itoa(g.VMID), "VM "
	if len(c.Nodes) > 1 {
		cluster = core.ClusterName
	}
	if g.Kind == core.CT {
		unnamed = "CT"
	}
	return strings.NewReplacer(`\\`, `\`, `\n`, "\n",
		"{{cluster}}", cluster, "{{guestname}}", cmp.Or(g.Name(), unnamed+vmid), "{{node}}", g.Node.Name, "{{vmid}}", vmid).Replace(template)
}
