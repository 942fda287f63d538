package pvesim_test

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	// A generated value differs from the recorded one, but must stay and change where that does.
	generated = regexp.MustCompile(`UPID:[\w-]+:[0-9A-F:]{26,27}|\b[0-9a-f]{40}\b|(?i:\bBC:24:11(:[0-9A-F]{2}){3})|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b` +
		`|vzdump-\w+-\d+-` + backupTime.String() + `|state-suspend-\d{4}-\d\d-\d\d`)
	backupTime = regexp.MustCompile(`\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d`)
	// Of noise, only the form counts.
	noise = regexp.MustCompile(`(ctime=|\.tmp_dwnl\.|\.tmp\.|\.pm line |vzdumptmp)\d+|(pveupload-)\w+|(\$5\$)[^$\s]+\$[\w./]{43}|\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4}`)
	// Of times, measurements and the recording host's own facts, only the type counts.
	measured = strings.Fields(`ctime snaptime timestamp pid pstart starttime endtime uptime ssl_fingerprint ip ticket CSRFPreventionToken cap
		used avail used_fraction mem memhost freemem disk diskread diskwrite netin netout`)
	// These are measurements too, in the row of a node or a storage.
	capacities = []string{"total", "maxmem", "maxdisk"}
	// These are the recording host's own, in the row of an interface.
	addresses = []string{"address", "netmask", "cidr", "gateway"}
)

// matcher compares recorded replies with the simulator's, and learns which generated value stands for which.
type matcher struct {
	fixed        []string // pairs of a recorded text and ours
	ours, theirs map[string]string
}

func newMatcher() *matcher { return &matcher{ours: map[string]string{}, theirs: map[string]string{}} }

func (m *matcher) substitute(recorded, ours string) { m.fixed = append(m.fixed, recorded, ours) }

// outgoing turns a recorded request into ours. A value that no reply has shown was chosen by the client, and must come back as it is.
func (m *matcher) outgoing(text string) string {
	return generated.ReplaceAllStringFunc(strings.NewReplacer(m.fixed...).Replace(text), func(recorded string) string {
		if m.ours[recorded] == "" {
			m.ours[recorded], m.theirs[recorded] = recorded, recorded
		}
		return m.ours[recorded]
	})
}

func (m *matcher) compare(want, got any) []string {
	return m.walk("", settle(want, strings.NewReplacer(m.fixed...)), settle(got, strings.NewReplacer()))
}

// settle removes noise, measurements and hash order.
func settle(value any, fixed *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return noise.ReplaceAllString(fixed.Replace(value), "$1$2$3*")
	case []any:
		if len(value) > 0 && reflect.TypeOf(value[0]) == reflect.TypeFor[[]any]() {
			return value // A container's raw lines, as pairs.
		}
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = settle(item, fixed)
		}
		if !slices.ContainsFunc(list, isRule) {
			// Backups that differ only in their time sort by it.
			slices.SortFunc(list, func(a, b any) int {
				return cmp.Or(strings.Compare(masked(a), masked(b)), strings.Compare(fmt.Sprint(a), fmt.Sprint(b)))
			})
		}
		return list
	case map[string]any:
		_, ofStorage := value["content"]
		object := map[string]any{}
		for key, item := range value {
			text, isText := item.(string)
			switch {
			case value["families"] != nil && (key == "active" || key == "exists"): // The recording host had no devices.
			case key == "blockstat" || key == "proxmox-support": // The stand-in for QEMU answers these differently in each set of recordings.
			case value["families"] != nil && slices.Contains(addresses, key), key == "cpu" && value["type"] == "node", slices.Contains(measured, key),
				slices.Contains(capacities, key) && (ofStorage || value["type"] == "node"),
				key == "size" && (value["content"] == "backup" || value["protected"] != nil):
				object[key] = fmt.Sprintf("some %T", item)
			case key == "content" && isText:
				object[key] = strings.Join(slices.Sorted(strings.SplitSeq(text, ",")), ",")
			default:
				object[key] = settle(item, fixed)
			}
		}
		return object
	default:
		return value
	}
}

// isRule reports whether a row is a rule of the firewall or of HA, whose order counts.
func isRule(row any) bool {
	object, _ := row.(map[string]any)
	return object["pos"] != nil || object["rule"] != nil
}

func masked(value any) string {
	return generated.ReplaceAllString(backupTime.ReplaceAllString(fmt.Sprint(value), "*"), "*")
}

func (m *matcher) walk(path string, want, got any) (differences []string) {
	wantObject, _ := want.(map[string]any)
	gotObject, _ := got.(map[string]any)
	wantList, _ := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case wantObject != nil && gotObject != nil:
		both := maps.Clone(wantObject)
		maps.Copy(both, gotObject)
		for _, key := range slices.Sorted(maps.Keys(both)) {
			differences = append(differences, m.walk(path+"."+key, wantObject[key], gotObject[key])...)
		}
	case len(wantList) > 0 && len(wantList) == len(gotList):
		for i := range wantList {
			differences = append(differences, m.walk(fmt.Sprintf("%s[%d]", path, i), wantList[i], gotList[i])...)
		}
	case reflect.TypeOf(want) != reflect.TypeOf(got) || masked(want) != masked(got):
		differences = append(differences, fmt.Sprintf("%s:\n   PVE %#v\n   sim %#v", path, want, got))
	default:
		ours := generated.FindAllString(fmt.Sprint(got), -1)
		for i, recorded := range generated.FindAllString(fmt.Sprint(want), -1) {
			if !m.bind(recorded, ours[i]) {
				differences = append(differences, fmt.Sprintf("%s: %q is new in only one of PVE and the simulator", path, want))
			}
		}
	}
	return differences
}

func (m *matcher) bind(recorded, ours string) (consistent bool) {
	consistent = m.ours[recorded] == ours || (m.ours[recorded] == "" && m.theirs[ours] == "")
	m.ours[recorded], m.theirs[ours] = ours, recorded
	return consistent
}

func TestMatcherSeesDifferences(t *testing.T) {
	nic := func(mac string) any { return map[string]any{"net0": "virtio=BC:24:11:00:00:" + mac} }
	m := newMatcher()
	assert.Empty(t, m.compare(nic("01"), nic("A1")))
	assert.NotEmpty(t, m.compare(nic("01"), nic("A2")), "PVE kept the MAC")
	assert.NotEmpty(t, m.compare(nic("02"), nic("A2")), "PVE made a new MAC")
	assert.NotEmpty(t, m.compare(map[string]any{"cores": 2.0}, map[string]any{"cores": "2"}))
	assert.NotEmpty(t, m.compare(map[string]any{}, map[string]any{"cores": 2.0}))
	assert.NotEmpty(t, m.compare([]any{"a"}, []any{"a", "b"}))
	assert.Empty(t, m.compare([]any{"b", "a"}, []any{"a", "b"}))
	assert.NotEmpty(t, m.compare([]any{[]any{"a"}, []any{"b"}}, []any{[]any{"b"}, []any{"a"}}), "raw lines have an order")
	assert.Empty(t, m.compare("vzdump-lxc-200-2026_01_01-00_00_00.tar", "vzdump-lxc-200-2027_01_01-00_00_00.tar"))
	assert.NotEmpty(t, m.compare("vzdump-lxc-201-2026_01_01-00_00_00.tar", "vzdump-lxc-202-2026_01_01-00_00_00.tar"))
}
