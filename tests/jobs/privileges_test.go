package jobs

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

// A role is privileges by ACL path.
type role map[string]lines

func privilegesPage(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(locate.Root(), "docs", "privileges.md"))
	require.NoError(t, err)
	return string(text)
}

// roles reads each job's role from the manual.
func roles(t *testing.T, version string) map[string]role {
	t.Helper()
	page := privilegesPage(t)
	if semver.MustParse(version).Major() < 9 {
		require.Contains(t, page, "`VM.Monitor` instead of `VM.GuestAgent.Audit`")
		page = strings.ReplaceAll(page, "VM.GuestAgent.Audit", "VM.Monitor")
	}
	all, job := map[string]role{}, ""
	for _, row := range regexp.MustCompile("(?m)^\\| (\\d\\d-\\S+)? ?\\| `(/.*?)` \\| (.*) \\|$").FindAllStringSubmatch(page, -1) {
		if row[1] != "" {
			job, all[row[1]] = row[1], role{}
		}
		all[job][row[2]] = strings.Fields(strings.ReplaceAll(row[3], "`", ""))
	}
	require.Len(t, all, 13, "every job but the one for root@pam")
	return all
}

func (r role) without(path, privilege string) role {
	less := maps.Clone(r)
	less[path] = slices.DeleteFunc(slices.Clone(r[path]), func(p string) bool { return p == privilege })
	return less
}

func (r role) login(c *moduletest.Cluster) *moduletest.Cluster {
	grants := pairs{}
	for path, privileges := range r {
		if len(privileges) > 0 {
			grants[path] = strings.Join(privileges, ",")
		}
	}
	return c.AsToken("small", grants)
}

// stagesOf returns a job's stages. Jobs 2 and 3 are given a template, since building one is job 1.
func stagesOf(job string) []examples.Playbook {
	return slices.DeleteFunc(examples.Jobs(), func(p examples.Playbook) bool {
		return p.Job() != job || p.Name == "02-fleet" || p.Name == "03-first-boot"
	})
}

func TestEachRoleIsEnough(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for _, version := range versions {
		for job, r := range roles(t, version) {
			for _, p := range stagesOf(job) {
				if !p.RunsOn(version) || !sampled(p.Name, version) {
					continue
				}
				run(p.Name+"/"+version, func(t *testing.T) {
					c := r.login(p.Cluster(t, pvesim.Options{Version: version}))
					_, apply := converge(t, c, p)
					assertWarnsOnlyOfPending(t, apply.all("warnings"))
					for name, keys := range expectations[p.Name].configs {
						like(t, config(c, name), keys, name)
					}
				})
			}
		}
	}
}

func TestEachPrivilegeIsNeeded(t *testing.T) {
	run, wait := wide(t)
	defer wait()
	for job, r := range roles(t, "9.2") {
		for path, privileges := range r {
			for _, privilege := range privileges {
				if name := job + path + "/" + privilege; tier.OneIn(4, name) {
					run(name, func(t *testing.T) { checkNeeded(t, job, r.without(path, privilege), path, privilege) })
				}
			}
		}
	}
}

// blames are the options that a refusal must name, where the privilege alone settles that.
var blames = pairs{
	"Sys.Console": "ha", "Sys.Modify": "startup", "Mapping.Use": "hostpci.hostpci0", "Pool.Allocate": "pool", "VM.Clone": "clone", "VM.Migrate": "migrate",
	"VM.PowerMgmt": "state", "VM.GuestAgent.Audit": "wait_for_ip", "Datastore.Audit": "(storage|ostemplate)", "VM.Allocate": "(name|clone|pool)",
}

func checkNeeded(t *testing.T, job string, less role, path, privilege string) {
	t.Helper()
	for _, p := range stagesOf(job) {
		apply := playOnce(less.login(p.Cluster(t, pvesim.Options{})), p, false)
		if privilege == "Pool.Audit" {
			require.Contains(t, privilegesPage(t), "Without `Pool.Audit` a task warns and goes on")
			require.NoError(t, apply.err)
			assert.Contains(t, apply.last().Text("warnings"), "pool: without Pool.Audit on "+path)
			return
		}
		if apply.err == nil {
			continue
		}
		failure, ok := errors.AsType[*examples.Failure](apply.err)
		require.True(t, ok, apply.err)
		message := failure.Error()
		assert.Regexp(t, `^(\d problems:\n- )?`+cmp.Or(blames[privilege], `[\w.]+(, [\w.]+)*`)+": ", message, "the option")
		assert.Contains(t, message, privilege)
		if privilege == "VM.Audit" { // PVE hides the guest, so there may be no path to name
			assert.Empty(t, slices.DeleteFunc(routes(apply.writes), func(w string) bool { return strings.Contains(w, "storage/") }),
				"a guest was made that the next run would not find")
			return
		}
		assert.Contains(t, message, " on "+path)
		assert.Regexp(t, "grant|it can use", message, "the way round")
		return
	}
	t.Errorf("%s works without %s on %s", job, privilege, path)
}

func TestTheCommandsGrantTheFirstRole(t *testing.T) {
	granted := role{}
	pair := regexp.MustCompile(`role add (\w+) --privs (\S+)\npveum acl modify (\S+) --users ansible@pve --roles (\w+)`)
	for _, command := range pair.FindAllStringSubmatch(privilegesPage(t), -1) {
		assert.Equal(t, command[1], command[4])
		granted[command[3]] = strings.Split(command[2], ",")
	}
	assert.Equal(t, roles(t, "9.2")["01-template"], granted)
}

func TestAFleetConfinedToItsPool(t *testing.T) {
	t.Parallel()
	r := roles(t, "9.2")["02-fleet"]
	r["/pool/web"], r["/vms"], r["/vms/900"] = slices.Concat(r["/pool/web"], r["/vms"]), nil, lines{"VM.Audit", "VM.Clone"}
	p := stage("02-fleet/own-template")
	c := r.login(p.Cluster(t, pvesim.Options{}))
	_, apply := converge(t, c, p)
	fleetIsReady(t, c, snapshot{}, apply)
}

func TestTheMediaContainerNeedsRootOnce(t *testing.T) {
	t.Parallel()
	p := stage("06-media-container")
	root := p.Cluster(t, pvesim.Options{})
	token := &moduletest.Cluster{Sim: root.Sim, T: t, Login: root.Env()}
	for _, check := range []bool{true, false} {
		err := playOnce(token, p, check).err
		for _, part := range (lines{"dev.dev0", "features", "no API token counts as root@pam", "api_password"}) {
			assert.ErrorContains(t, err, part)
		}
	}
	assert.Empty(t, root.Guests())

	require.NoError(t, playOnce(root, p, false).err)
	root.SetConfig(guest(root, "media").VMID, "cores", "1")
	_, apply := converge(t, token, p)
	assert.Equal(t, lines{editCT}, routes(apply.writes))
}
