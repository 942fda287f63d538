package guests

import (
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

const (
	appCT   = "ct 100 hostname=app unprivileged=1"
	appFile = "/etc/pve/nodes/pve1/lxc/100.conf"
	gpuLine = "lxc.cgroup2.devices.allow: c 226:128 rwm"
	gpuTask = `container: {vmid: 100, lxc: {cgroup2.devices.allow: "c 226:128 rwm"}`
)

func withRawLines(vmid int, raw ...string) func(*moduletest.Cluster) {
	return func(c *moduletest.Cluster) { c.SetRawLines(vmid, raw...) }
}

// hasRawLines requires those of container 100, and that the second run did without SSH.
func hasRawLines(raw ...string) func(*testing.T, *moduletest.Cluster, moduletest.Result) {
	return func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
		t.Helper()
		assert.Equal(t, raw, c.RawLines(100))
		assert.Empty(t, c.SSHRequests())
	}
}

func TestRawLines(t *testing.T) {
	running := lines{appCT, "start ct 100"}
	refused := func(lxc string, parts ...string) scenario {
		return scenario{given: lines{appCT}, task: `container: {vmid: 100, cores: 2, lxc: ` + lxc + `}`, refused: parts}
	}
	play(t, map[string]scenario{
		"a new container has them at its first start": {
			task:  gpuTask + `, ostemplate: $OS, rootfs: "local-lvm:1", state: started}`,
			steps: lines{"create", "update", "start"}, diff: lines{"+ " + gpuLine}, result: pairs{"pending": "[]", "lxc": "map[cgroup2.devices.allow:[c 226:128 rwm]]"},
			then: hasRawLines(gpuLine),
		},
		"only the named keys change": {
			given: lines{appCT}, setup: withRawLines(100, "lxc.cap.drop: a", gpuLine, "lxc.kmsg: 0", "lxc.group: g"),
			task:  `container: {vmid: 100, lxc: {lxc.cap.drop: ["", "b\r\n"], kmsg: [], prlimit.nofile: 4096}, unset: [lxc.group]}`,
			steps: lines{"update"}, writes: lines{"SSH lxc/100.conf"}, then: hasRawLines("lxc.cap.drop: ", "lxc.cap.drop: b", gpuLine, "lxc.prlimit.nofile: 4096"),
		},
		"a rule for all devices comes before the exceptions": {
			given: lines{appCT}, task: `container: {vmid: 100, lxc: {cgroup2.devices.allow: "c 226:128 rwm", cgroup2.devices.deny: a}}`,
			steps: lines{"update"}, then: hasRawLines("lxc.cgroup2.devices.deny: a", gpuLine),
		},
		"a snapshot and a pending change stay as they are": {
			given: with(running, "POST lxc/100/snapshot snapname=before", "PUT lxc/100/config nameserver=192.0.2.53"), task: gpuTask + `}`, steps: lines{"update"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				own, sections, _ := strings.Cut(c.ReadFile(appFile), "\n[")
				assert.Contains(t, own, gpuLine)
				assert.NotContains(t, sections, "lxc.")
				assert.Equal(t, lines{"before"}, c.SnapshotNames(100))
				assert.Equal(t, pairs{"nameserver": "192.0.2.53"}, c.Pending(100))
			},
		},
		"on a running container they are pending": {
			given: running, task: gpuTask + `}`, steps: lines{"update"}, result: pairs{"pending": "[lxc.cgroup2.devices.allow]"},
			warns: lines{"lxc.cgroup2.devices.allow"}, then: starts(1),
		},
		"or restart it":      {given: running, task: gpuTask + `, allow: [restart]}`, steps: lines{"stop", "update", "start"}, result: pairs{"pending": "[]"}, then: starts(2)},
		"or follow its stop": {given: running, task: gpuTask + `, state: stopped}`, steps: lines{"stop", "update"}, result: pairs{"pending": "[]"}},
		"also under HA": {
			given: with(running, `container: {vmid: 100, ha: true}`), task: gpuTask + `, allow: [restart]}`, steps: lines{"stop", "update", "start"}, then: starts(2),
		},
		"a clone has those of its source": {
			given: lines{"ct 900 hostname=base"}, setup: withRawLines(900, gpuLine), task: gpuTask + `, clone: base}`, steps: lines{"clone"}, then: hasRawLines(gpuLine),
		},
		"root restores them": {
			given: lines{"ct 900"}, setup: func(c *moduletest.Cluster) { c.SetRawLines(900, gpuLine); backUp("local")(c) }, root: true,
			task: gpuTask + `, restore: "` + ctArchive + `"}`, steps: lines{"restore"}, then: hasRawLines(gpuLine),
		},
		"a token writes them again": {
			given: lines{"ct 900"}, setup: func(c *moduletest.Cluster) { c.SetRawLines(900, gpuLine); backUp("local")(c) },
			task: gpuTask + `, restore: "` + ctArchive + `"}`, steps: lines{"restore", "update"}, then: hasRawLines(gpuLine),
		},
		"on the node that it migrates to": {
			sim: threeNodes, given: lines{appCT}, setup: func(c *moduletest.Cluster) { delete(c.Login, "PROXMOX_SSH_HOST") },
			task: gpuTask + `, node: pve2, migrate: true}`, steps: lines{"migrate", "update"}, then: hasRawLines(gpuLine),
		},
		"the lock of another node is of no use": {
			sim: threeNodes, given: lines{appCT}, task: gpuTask + `, node: pve2, migrate: true}`,
			missing: lines{"is node pve1, but the file belongs on pve2"},
		},
		"text beyond ASCII outlasts a write of PVE's": {
			given: lines{appCT, `container: {vmid: 100, lxc: {mount.entry: "/srv/Müsik/音 mnt none bind"}}`},
			task:  `container: {vmid: 100, description: "€", lxc: {mount.entry: "/srv/Müsik/音 mnt none bind"}}`, steps: lines{"update"},
			then: func(t *testing.T, c *moduletest.Cluster, _ moduletest.Result) {
				assert.Contains(t, c.ReadFile(appFile), "lxc.mount.entry: /srv/Müsik/音 mnt none bind\n")
			},
		},
		"a secret is masked": {
			given: lines{appCT}, setup: withRawLines(100, "lxc.environment: DB_PASSWORD=old-MARKED"),
			task: `container: {vmid: 100, lxc: {environment: [DB_PASSWORD=new-MARKED, TZ=UTC]}}`, steps: lines{"update"}, diff: lines{"TZ=UTC"},
			then: func(t *testing.T, _ *moduletest.Cluster, result moduletest.Result) {
				assert.NotContains(t, result.Text("diff")+result.Text("lxc"), "MARKED")
			},
		},
		"a map that moves root": {
			given: lines{appCT}, task: `container: {vmid: 100, lxc: {idmap: ["u 0 200000 65536", "g 0 200000 65536"]}}`,
			steps: lines{"update"}, warns: lines{"root becomes 200000:200000"},
		},
		"a line break":        refused(`{cap.drop: "a\n[snapshot]\nunprivileged: 0"}`, "lxc.cap.drop", "line break"),
		"a carriage return":   refused(`{cap.drop: ["a\rb"]}`, "line break"),
		"a section":           refused(`{cap.drop: "[pve:pending]"}`, "[section]"),
		"a section as a key":  refused(`{"[before]": a}`, "no key of a raw line"),
		"a capital":           refused(`{cgroup2.hugetlb.2MB.max: 0}`, "lower-case"),
		"a space in a key":    refused(`{"cgroup2.a b": 0}`, "no key of a raw line"),
		"a slip":              refused(`{mount.entyr: a}`, "did you mean mount.entry"),
		"a key of PVE's":      refused(`{environment.runtime: A=1}`, "use `env`"),
		"a key with no value": refused(`{cap.drop: }`, "lxc.cap.drop", `""`),
		"a key twice":         refused(`{cap.drop: a, lxc.cap.drop: b}`, "given twice"),
		"a broken ID map":     refused(`{idmap: "u 0 100000"}`, "lxc.idmap", "u 0 100000 65536"),
		"a key of PVE 9":      {sim: pvesim.Options{Version: "8.4"}, given: lines{appCT}, task: `container: {vmid: 100, lxc: {init.cwd: /a}}`, refused: lines{"needs PVE 9.0"}},
		"a mount entry borrows a volume": {
			given: lines{"vm 200 name=data scsi0=local-lvm:1", appCT}, setup: withRawLines(100, "lxc.mount.entry: /dev/pve/vm-200-disk-0 mnt ext4 defaults"),
			task: `vm: {name: data, state: absent}`, refused: lines{"break_mounts", "container app (100) as lxc.mount.entry"},
		},
	})
}

func TestRawLinesNeedSSHOnlyToChange(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, appCT)
	c.SetRawLines(100, gpuLine)
	c.Login = maps.Clone(c.Login)
	c.Login["PROXMOX_SSH_USER"] = "nobody"
	c.Settled(task(gpuTask + `}`))
	change := task(`container: {vmid: 100, cores: 2, lxc: {kmsg: 0}}`)
	assert.Contains(t, c.Preview(change).Text("warnings"), "refused the SSH login")
	c.Refused(change, false, "lxc: ", "refused the SSH login")
}

func TestRawLinesSurviveAFaultAtEverySSHRequest(t *testing.T) {
	t.Parallel()
	for _, operation := range (lines{"Flock", "Get", "Put", "Setstat", "Rename"}) {
		for _, fault := range []pvesim.Fault{pvesim.Refuse, pvesim.LoseReply, pvesim.LockTimeout} {
			c := cluster(t, pvesim.Options{}, appCT)
			var struck atomic.Bool
			c.InterceptSSH(func(r pvesim.SSHRequest) pvesim.Fault {
				if r.Operation == operation && !struck.Swap(true) {
					return fault
				}
				return pvesim.None
			})
			result := c.Run(task(gpuTask+`}`), false)
			require.False(t, result.Failed(), "%s, fault %d: %s", operation, fault, result.Text("msg"))
			assert.True(t, struck.Load(), operation)
			assert.Equal(t, lines{"update"}, result.Steps(), operation)
			assert.Equal(t, lines{gpuLine}, c.RawLines(100), operation)
		}
	}
}

// beforeTheLock has somebody else act once, between the task's reading and its lock.
func beforeTheLock(c *moduletest.Cluster, act func()) {
	var acted atomic.Bool
	c.InterceptSSH(func(r pvesim.SSHRequest) pvesim.Fault {
		if r.Operation == "Flock" && !acted.Swap(true) {
			act()
		}
		return pvesim.None
	})
}

func TestRawLinesArePlannedAgainAfterAnothersEdit(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, appCT)
	beforeTheLock(c, func() { c.SetRawLines(100, gpuLine) })
	result := c.Run(task(gpuTask+`}`), false)
	require.False(t, result.Failed(), result.Text("msg"))
	assert.False(t, result.Changed(), "the other's edit was all that it took")
}

func TestRawLinesDoNotBringADestroyedContainerBack(t *testing.T) {
	t.Parallel()
	c := cluster(t, pvesim.Options{}, appCT)
	beforeTheLock(c, func() { c.Do("DELETE", "/nodes/pve1/lxc/100"); c.Idle() })
	c.FailsCleanly(task(gpuTask+`, create: false}`), "there is no container 100")
	assert.Empty(t, c.Guests())
}

func TestAPreviewGivesRawLinesToTheCloneOfASnapshotThatIsYetToBeTaken(t *testing.T) {
	play(t, map[string]scenario{
		"container": {
			given: lines{appCT}, task: `container: {name: copy, clone: {source: app, snapname: base}, lxc: {kmsg: 0}}`, missing: lines{"has no snapshot base"},
		},
	})
}
