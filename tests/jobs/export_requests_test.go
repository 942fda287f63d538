package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestExportReadsWhatGuestsShareOnlyOnce(t *testing.T) {
	t.Parallel()
	const each = 6
	c := moduletest.New(t, pvesim.Options{})
	for i := range each {
		vm, container := fmt.Sprint(100+i), fmt.Sprint(200+i)
		c.Do("POST", "/nodes/pve1/qemu", "vmid="+vm, "scsi0=nfs:1")
		c.Do("POST", "/nodes/pve1/qemu/"+vm+"/firewall/rules", "type=in", "action=DROP", "enable=1")
		c.Do("POST", "/cluster/ha/resources", "sid=vm:"+vm, "state=stopped", "max_restart=3")
		c.Do("POST", "/nodes/pve1/lxc", "vmid="+container, "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:1")
		c.SetRawLines(200+i, "lxc.cgroup2.devices.allow: c 226:128 rwm")
	}
	c.Idle()
	c.ResetRequests()
	site, _ := idemPVE(t, c, "", "export")
	for _, text := range (lines{"action: DROP", "max_restart: 3", "cgroup2.devices.allow: "}) {
		assert.Equal(t, each, strings.Count(site, text), text)
	}
	// The cluster, the node's two lists, the login's privileges and HA. Then a config, a volume and four parts of a firewall for each guest,
	// and a container's raw lines.
	assert.Len(t, c.Requests(), 5+6*each+7*each)
}
