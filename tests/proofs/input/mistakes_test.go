package input

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/job"
	"idem.pve/internal/option"
	"idem.pve/tests/moduletest"
)

// Each message has the option, the cause and the remedy. The rest of each task would change something.
func TestMistakesAreToldBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	for text, parts := range map[string][]string{
		`vm: {cores: many}`:         {"cores: ", `"many"`, "whole number"},
		`vm: {croes: 1}`:            {"croes: ", "unknown", "did you mean cores?"},
		`vm: {memory: 2 gigs}`:      {"memory: ", "2 gigs", "such as"},
		`vm: {name: ../web}`:        {"name: ", "../web", "such as web-1"},
		`vm: {name: "web; reboot"}`: {"name: ", "web; reboot", "such as web-1"},
		`vm: {name: ""}`:            {"name: ", "empty", "give a value"},
		`vm: {vmid: 99}`:            {"vmid: ", `"99"`, "from 100"},
		`vm: {node: ../pve1}`:       {"node: ", "../pve1", "name of a node"},
		`vm: {networks: {net0: {bridge: "vmbr0,tag=5"}}}`:       {"networks.net0.bridge: ", "tag=5", "such as vmbr0"},
		`vm: {networks: {net0: {bridge: "vmbr0\nargs: x"}}}`:    {"networks.net0.bridge: ", "one line", "remove"},
		`vm: {cpu: {cputype: "host,hidden=1"}}`:                 {"cpu.cputype: ", "comma", "remove it"},
		`vm: {disks: {scsi1: {storage: local-lvm, size: big}}}`: {"disks.scsi1.size: ", "big", "such as"},
		`vm: {disks: {scsi1: {storage: "a,b", size: 1}}}`:       {"disks.scsi1.storage: ", "a,b", "name of a storage"},
		`vm: {disks: {scsi99: "local-lvm:1"}}`:                  {"disks.scsi99: ", "no slot", "scsi0-30"},
		`vm: {disks: {scsi1: {storage: lvm, size: 1}}}`:         {"disks.scsi1.storage: ", "lvm", "local-lvm"},
		`vm: {cloud_init: {user: "ann\nargs: x"}}`:              {"cloud_init.user: ", "one line", "remove"},
		`vm: {extra: {scsi0: "local-lvm:1"}}`:                   {"extra.scsi0: ", "known option", "disks.scsi0"},
		`vm: {extra: {"a b": c}}`:                               {"extra.a b: ", "no config key", "lower-case"},
		`vm: {unset: [disks.scsi0]}`:                            {"unset: ", "would remove a volume", "state: detached"},
		`vm: {unset: [networks.net0.model]}`:                    {"unset: ", "cannot be removed", "another value"},
		`vm: {disks: {scsi1: "nfs:100/../../x"}}`:               {"disks.scsi1.volume: ", "has .. in it", "as PVE lists it"},
		`vm: {name: null, vmid: first}`:                         {"vmid: ", "first", "from 100"},
		`vm: {start: true}`:                                     {"start: ", "no option", "state: started"},
		`vm: {vmid: "(known after apply)"}`:                     {"vmid: ", "check mode", "for real"},
		`container: {name: "$(reboot)"}`:                        {"name: ", "$(reboot)", "such as web-1"},
		`container: {mounts: {mp0: {path: "/a,backup=1"}}}`:     {"mounts.mp0.path: ", "comma", "remove it"},
		`container: {mounts: {mp0: {path: /a/../../etc}}}`:      {"mounts.mp0.path: ", "/a/../../etc", "no . or .."},
		`container: {rootfs: {size: [1]}}`:                      {"rootfs.size: ", "single value", "not a list"},
		`container: {features: {nesting: perhaps}}`:             {"features.nesting: ", "perhaps", "true or false"},
		`container: {env: {A: "1\nB=2"}}`:                       {"env: ", "line break", "remove it"},
		`container: {networks: {net0: {ip: 192.0.2.5}}}`:        {"networks.net0.ip: ", "192.0.2.5", "prefix length"},
		`disk: {slot: ../scsi0}`:                                {"slot: ", "no slot", "scsi0-30"},
		`disk: {guest: ../100}`:                                 {"guest: ", "../100"},
		`disk: {serial: "a,backup=0"}`:                          {"serial: ", "a,backup=0", "URL-encoded"},
		`disk: {size: -1G}`:                                     {"size: ", "-1G", "give the total size"},
		`disk: {size: 512M}`:                                    {"size: ", "shrink", "at least"},
		`file: {name: ../../a.iso}`:                             {"name: ", "without a folder", "such as a.iso"},
		`file: {storage: "local/../x"}`:                         {"storage: ", "local/../x", "such as local"},
		`file: {force: sure}`:                                   {"force: ", "sure", "true or false"},
		`file: {api_port: https}`:                               {"api_port: ", "https", "whole number"},
	} {
		task := moduletest.Parse(text)
		for name, apply := range frontEnds {
			t.Run(name+"/"+text, func(t *testing.T) {
				c.ResetRequests()
				requireClear(t, apply(t, c.Login, task.Module, asJSON(with(validTasks[task.Module], task.Args))), parts...)
				assert.Empty(t, c.Writes())
			})
		}
	}
}

// Ansible reads 52:54:00:12:34:56 as a number in base 60, and 0660 as octal. A spec file keeps the text.
func TestWhatYAMLMadeANumber(t *testing.T) {
	t.Parallel()
	c := furnished(t).AsRoot()
	for _, module := range []string{"vm", "container"} {
		c.Refused(moduletest.Parse(module+`: {name: x, networks: {net0: {mac: 41135085296}}}`), false, "networks.net0.mac: ", "quote it")
	}
	c.Refused(moduletest.Parse(`container: {name: app, dev: {dev0: {path: /dev/fuse, mode: 432}}}`), false, "dev.dev0.mode: ", "quote it")

	out := program(t, c.Login, "name: app\nnetworks:\n  net0: {mac: 52:54:00:12:34:56}\ndev:\n  dev0: {path: /dev/fuse, mode: 0660}", "container", "apply", "-f", "-")
	require.Zero(t, out.status, out.all())
	assert.Contains(t, c.Config(200)["net0"], "hwaddr=52:54:00:12:34:56")
	assert.Contains(t, c.Config(200)["dev0"], "mode=0660")
}

// Jinja's arithmetic yields 100.0, as a number or as text.
func TestAVMIDThatWasComputed(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	for module, tasks := range map[string][]string{
		"vm":   {`{"vmid": 100.0}`, `{"vmid": "100.0"}`, `{"vmid": 101, "clone": {"source": 100.0}}`},
		"disk": {`{"guest": 100.0, "slot": "scsi0"}`, `{"guest": 200, "slot": "mp1", "path": "/a", "from": {"guest": 100.0, "slot": "scsi0"}}`},
	} {
		for _, args := range tasks {
			out := program(t, c.Login, args, module, "-")
			assert.Zero(t, out.status, "%s: %s", args, out.all())
		}
	}
	assert.Len(t, c.Guests(), 3)
}

func repeated(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func TestInputPastTheLimitsIsRefused(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for name, tc := range map[string]struct{ member, want string }{
		"size":                   {`"description": "` + strings.Repeat("x", job.MaxBytes) + `"`, "16 MiB"},
		"depth":                  {`"tags": ` + nested(job.MaxDepth+2), "more than 64 deep"},
		"great depth":            {`"tags": ` + nested(1_000_000), "more than 64 deep"},
		"values":                 {`"tags": [` + repeated("%d", 2*job.MaxValues) + "]", "10000 values"},
		"a long property string": {`"cpu": "` + repeated("k%d=1", option.MaxPacked/4) + `"`, "64 KiB"},
		"depth inside a text":    {`"networks": "` + nested(1_000_000) + `"`, "64 KiB"},
		"words inside a list":    {`"tags": ["` + repeated("t%d", 20_000) + `"]`, "10000 items"},
	} {
		for end, apply := range frontEnds {
			t.Run(end+"/"+name, func(t *testing.T) {
				requireClear(t, apply(t, c.Login, "vm", `{"name": "web", `+tc.member+"}"), tc.want, "the limit")
			})
		}
	}
	t.Run("thousands of mistakes", func(t *testing.T) {
		for _, apply := range frontEnds {
			message := apply(t, c.Login, "vm", "{"+repeated(`"nonsense%d": 1`, 9000)+"}")
			assert.Less(t, strings.Count(message, "\n"), 60)
			assert.Contains(t, message, "correct these first")
		}
	})
	t.Run("an alias bomb in a site", func(t *testing.T) {
		site := []string{"- vm: {name: a, tags: &a0 [x]}"}
		for i := 1; i < 40; i++ {
			site = append(site, fmt.Sprintf("- vm: {name: a%d, tags: &a%[1]d [%s]}", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9)))
		}
		out := program(t, c.Login, strings.Join(site, "\n"), "apply", "-f", "-")
		assert.Equal(t, 1, out.status)
		assert.Contains(t, out.stderr, "with its aliases expanded")
	})
	assert.Empty(t, c.Requests())
}

// The limits are far above real use: a guest with every slot filled is well within them.
func TestTheLargestGuestIsWithinTheLimits(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	mounts := repeated(`"mp%d": {"storage": "nfs", "size": "1G", "path": "/srv/volume-%[1]d", "backup": true, "mountoptions": ["noatime", "nodev"]}`, 256)
	for _, form := range []string{"{" + mounts + "}", asJSON("{" + mounts + "}")} {
		out := program(t, c.Login, `{"name": "big", "ostemplate": "`+moduletest.OSTemplate+`", "rootfs": "nfs:1", "mounts": `+form+"}", "container", "plan", "-f", "-")
		assert.Zero(t, out.status, out.stderr)
		assert.Contains(t, out.stdout, "mounts.mp255.path: /srv/volume-255")
	}
}
