package collection

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/examples"
	"idem.pve/tests/locate"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// withFirstToken logs in with the token that the manual's page on connecting makes.
func withFirstToken(t *testing.T, c *moduletest.Cluster) *moduletest.Cluster {
	t.Helper()
	page := readFile(t, filepath.Join(locate.Root(), "docs", "connecting.md"))
	command := regexp.MustCompile(`pveum acl modify (\S+) --users ansible@pve --roles (\S+)`).FindStringSubmatch(page)
	require.NotNil(t, command)
	token := c.AsToken("ansible", nil)
	c.Do("PUT", "/access/acl", "path="+command[1], "roles="+command[2], "users=ansible@pve")
	return token
}

func TestTheThreeBuiltInRolesRunEveryExampleButForTheNamedExceptions(t *testing.T) {
	t.Parallel()
	lacks := map[string]string{
		"06-media-container":      "root@pam",
		"08-adopt":                "startup: needs Sys.Modify",
		"09-change-running/large": "needs Mapping.Use",
		"13-web-server":           "ha: ",
		"13-web-server/edited":    "ha: ",
	}
	for _, p := range examples.All() {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			c := withFirstToken(t, p.Cluster(t, pvesim.Options{}))
			err := p.Play(c, func(task moduletest.Task) moduletest.Result { return c.Run(task, false) })
			if reason, needsMore := lacks[p.Name]; needsMore {
				require.ErrorContains(t, err, reason)
			} else {
				require.NoError(t, err)
			}
		})
	}
}
