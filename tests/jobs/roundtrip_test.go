package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

var buildProgram = sync.OnceValue(func() error {
	return inCheckout("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(shared, "idem-pve"), "./modules/all")
})

// idemPVE runs the real program, which must succeed, and returns what it printed on stdout and on stderr.
func idemPVE(t *testing.T, c *moduletest.Cluster, input string, args ...string) (stdout, stderr string) {
	t.Helper()
	require.NoError(t, buildProgram())
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), filepath.Join(shared, "idem-pve"), args...)
	for name, value := range c.Login {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	require.NoError(t, cmd.Run(), "idem-pve %s\n%s%s\ngiven:\n%s", args, &out, &errs, input)
	return out.String(), errs.String()
}

var todo = regexp.MustCompile(`# TODO (\S+): .*`)

// fillIn does what a user must before a site makes new guests.
func fillIn(site string) string {
	return todo.ReplaceAllStringFunc(site, func(line string) string {
		return pairs{"ostemplate": "ostemplate: " + moduletest.OSTemplate, "rootfs": "rootfs: local-lvm:1"}[todo.FindStringSubmatch(line)[1]]
	})
}

// roundTrip exports a cluster. The site must plan to nothing there, and make equivalent guests on an empty cluster.
func roundTrip(t *testing.T, c *moduletest.Cluster, options pvesim.Options) (site string) {
	t.Helper()
	c.ResetRequests()
	site, _ = idemPVE(t, c, "", "export")
	idemPVE(t, c, site, "plan", "--exit-code", "-f", "-")
	require.Empty(t, c.Writes())
	for _, g := range c.Guests() {
		if c.Config(g.VMID)["cipassword"] != "" {
			assert.NotRegexp(t, `password|\$[56]\$`, fillIn(site))
			assert.Contains(t, site, "# TODO cloud_init.password")
		}
	}

	empty := moduletest.New(t, options).AsRoot()
	provide(t, c, empty)
	idemPVE(t, empty, fillIn(site), "apply", "-f", "-")
	want, have := describe(c), describe(empty)
	for _, g := range c.Guests() {
		for _, key := range unexportable(c, g) {
			assert.Regexp(t, `# TODO (\w+\.)?`+key+": left out because", site)
			delete(want, fmt.Sprint(g.VMID, " ", key))
			delete(have, fmt.Sprint(g.VMID, " ", key))
		}
	}
	assert.Equal(t, want, have, site)
	return site
}

var (
	storedFile   = regexp.MustCompile(`\blocal:(iso|snippets)/([^,]+)`)
	guestsVolume = regexp.MustCompile(`([\w-]+):(?:[^,]*/)?(?:vm|base|subvol)-(\d+)-([\w-]+)(\.\w+)?`)
)

// provide gives the empty cluster what guests refer to and an export does not cover: pools, mappings, files, and
// volumes that no guest has as its own.
func provide(t *testing.T, from, to *moduletest.Cluster) {
	t.Helper()
	to.Do("POST", "/cluster/mapping/pci", "id=gpu", "map=node=pve1,id=10de:2204,path=0000:01:00.0")
	for _, name := range (lines{"web", "production"}) {
		to.Do("POST", "/pools", "poolid="+name)
	}
	for _, g := range from.Guests() {
		for _, file := range storedFile.FindAllStringSubmatch(strings.Join(slices.Collect(maps.Values(wanted(from, g.VMID))), ","), -1) {
			at := path.Join("/var/lib/vz", strings.Replace(file[1], "iso", "template/iso", 1), file[2])
			if data, err := os.ReadFile(from.HostPath(g.Node, at)); err == nil {
				require.NoError(t, os.WriteFile(to.HostPath(g.Node, at), data, 0o700))
			}
		}
	}
	for _, v := range from.Volumes() {
		parts := guestsVolume.FindStringSubmatch(v.ID)
		if owner, _ := strconv.Atoi(parts[2]); from.Config(owner) == nil {
			to.Do("POST", "/nodes/"+cmp.Or(v.Node, "pve1")+"/storage/"+parts[1]+"/content", "vmid="+parts[2],
				"filename="+path.Base(strings.TrimPrefix(v.ID, parts[1]+":")), fmt.Sprint("size=", v.Size>>10))
		}
	}
}
