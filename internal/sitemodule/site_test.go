package sitemodule_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func site(entries ...string) moduletest.Task {
	return moduletest.Parse("site: {entries: [" + strings.Join(entries, ", ") + "]}")
}

func entries(result moduletest.Result) (each []moduletest.Result) {
	list, _ := result["entries"].([]any)
	for _, item := range list {
		fields, _ := item.(map[string]any)
		each = append(each, fields)
	}
	return each
}

func column(result moduletest.Result, key string) (values []string) {
	for _, entry := range entries(result) {
		values = append(values, entry.Text(key))
	}
	return values
}

func TestEntriesRunByNeedAndReturnInTheOrderGiven(t *testing.T) {
	t.Setenv("IDEM_PVE_CACHE_DIR", t.TempDir())
	c := moduletest.New(t, pvesim.Options{})
	task := site(
		"disk: {guest: web, slot: scsi1, storage: local-lvm, size: 1G}",
		"idem.pve.vm: {name: web, vmid: 100, disks: {ide2: {cdrom: 'local:iso/a.iso'}}}",
		"container: {name: db, vmid: 200, rootfs: 'local-lvm:1', ostemplate: '"+moduletest.OSTemplate+"'}",
		"file: {storage: local, name: a.iso, content: one}",
	)
	assert.True(t, c.Preview(task).Changed())

	result := c.Run(task, false)
	require.False(t, result.Failed(), result.Text("msg"))
	assert.True(t, result.Changed())
	assert.Len(t, c.Writes(), 4)
	assert.Len(t, result.Steps(), 4)
	assert.Equal(t, []string{"disk", "vm", "container", "file"}, column(result, "module"))
	assert.Equal(t, []string{"100", "100", "200", ""}, column(result, "vmid"))
	assert.Contains(t, c.Config(100)["ide2"], "local:iso/a.iso")
	assert.Contains(t, c.Config(100)["scsi1"], "size=1G")
	assert.Equal(t, []string{"false", "false", "false", "false"}, column(c.Settled(task), "changed"))
}

func TestTheDiffAndTheWarningsNameEachEntry(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(site("vm: {name: a, vmid: 100, cores: 1}"))
	result := c.Preview(site("vm: {name: a, cores: 2}", "disk: {guest: gone, slot: scsi1, state: absent}"))
	assert.Equal(t, "VM a (100)\n  update cores\n    ~ cores: 1 -> 2\n\nPlan: 1 to change, 1 unchanged.\n", result.Text("diff.prepared"))
	require.Len(t, result.Warnings(), 1)
	assert.Regexp(t, "^VM gone.*: there is no VM gone", result.Warnings()[0])
}

func TestAFailureNamesItsEntryWhileTheOthersFinish(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method == http.MethodPost && r.Params.Get("vmid") == "300" {
			return pvesim.FailTask
		}
		return pvesim.None
	})
	result := c.Run(site("disk: {guest: bad, slot: scsi1, storage: local-lvm, size: 1G}", "vm: {name: bad, vmid: 300}", "vm: {name: fine, vmid: 301}"), false)
	assert.True(t, result.Failed())
	assert.True(t, result.Changed())
	assert.Contains(t, result.Text("msg"), "1 changed, 0 unchanged, 1 failed, 1 skipped.\nentry 2: VM bad (300): ")
	assert.Contains(t, result.Text("msg"), "skipped disk bad/scsi1: it waits for vm bad (entry 2)")
	assert.Equal(t, []string{"true", "", ""}, column(result, "skipped"))
	assert.Equal(t, []string{"", "true", ""}, column(result, "failed"))
	assert.Equal(t, "fine", c.Config(301)["name"])
}

func TestMistakesAreRefusedBeforeAnyWrite(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(site("vm: {name: web, disks: {scsi0: 'local-lvm:2'}}"))
	c.Refused(site("vm: {name: new}", "vm: {name: a, corse: 2}", "lxc: {name: b}", "site: {entries: []}", "vm: text", "null", "vm: {name: new}",
		"file: {storage: local, src: missing.iso}", "vm: {name: c, api_port: none}"), false,
		"entry 2: corse: unknown option; did you mean cores?", "entry 3: an entry has one key", "entry 4: an entry has one key",
		"entry 5: must be a mapping", "entry 6: an entry has one key", "entry 7: vm new manages the same thing as vm new (entry 1)",
		"entry 8: src: cannot read", "entry 9: api_port: ")
	c.Refused(site("vm: {name: new}", "vm: {name: web, disks: {scsi0: {size: 1G}}}"), false, "entry 2: disks.scsi0.size: ", "skipped vm new")
	for task, message := range map[string]string{
		"site: {}":                          "entries: is required",
		"site: {entries: {vm: {name: a}}}":  "entries: must be a list",
		"site: {entries: [], parallel: 0}":  "parallel: must be at least 1",
		"site: {entries: [], parallels: 2}": "did you mean parallel?",
	} {
		assert.Equal(t, []any{}, c.Refused(moduletest.Parse(task), false, message)["entries"])
	}
}

func TestEntriesMayBeEmptyOrText(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	c.Settled(site())
	c.Converge(moduletest.Parse(`site: {entries: '[{"vm": {"name": "a", "vmid": 100}}]'}`))
	assert.Equal(t, "a", c.Config(100)["name"])
}

func TestTheTasksConnectionAppliesUnlessAnEntryHasItsOwn(t *testing.T) {
	c, other := moduletest.New(t, pvesim.Options{}), moduletest.New(t, pvesim.Options{})
	connect := func(args map[string]any, login map[string]string) map[string]any {
		for name, variable := range map[string]string{"api_host": "HOST", "api_port": "PORT", "api_user": "USER",
			"api_token_id": "TOKEN_ID", "api_token_secret": "TOKEN_SECRET", "ca_path": "CA_PATH"} {
			args[name] = login["PROXMOX_"+variable]
		}
		return args
	}
	here := map[string]any{"vm": map[string]any{"name": "here", "vmid": 100}}
	there := map[string]any{"vm": connect(map[string]any{"name": "there", "vmid": 100}, other.Login)}
	for _, args := range []map[string]any{{"entries": []any{there}}, connect(map[string]any{"entries": []any{here, there}}, c.Login)} {
		result := moduletest.Run(t.Context(), nil, moduletest.Task{Module: "site", Args: args}, false)
		require.False(t, result.Failed(), result.Text("msg"))
	}
	assert.Equal(t, "here", c.Config(100)["name"])
	assert.Equal(t, "there", other.Config(100)["name"])
}

func TestNoEntrysSecretIsShown(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	c.Login["IDEM_PVE_DEBUG"] = "1"
	good := "vm: {name: a, description: 'it is MARKED-one', cloud_init: {storage: local-lvm, password: MARKED-one}}"
	for _, task := range []moduletest.Task{
		site(good, "container: {name: b, password: MARKED-two, description: 'MARKED-two and MARKED-one', rootfs: 'local-lvm:1', ostemplate: '"+moduletest.OSTemplate+"'}"),
		site(good, "vm: {name: c, cores: MARKED-two, sockets: MARKED-one, cloud_init: {password: MARKED-two}}", "'password: MARKED-3'"),
		moduletest.Parse("site: {entries: [], api_password: MARKED-four, parallel: MARKED-four}"),
		moduletest.Parse("site: {entries: 'vm: {cloud_init: {password: MARKED-five}}'}"),
	} {
		for _, check := range []bool{true, false} {
			text, err := json.Marshal(c.Run(task, check))
			require.NoError(t, err)
			assert.NotContains(t, string(text), "MARKED")
			assert.NotContains(t, string(text), c.Login["PROXMOX_TOKEN_SECRET"])
		}
	}
	assert.Len(t, c.Guests(), 2)
}

func TestASiteMayHoldMoreValuesThanOneTask(t *testing.T) {
	tags := strings.Repeat("a, ", 6000)
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(site("vm: {name: a, vmid: 100, tags: ["+tags+"]}", "vm: {name: b, vmid: 101, tags: ["+tags+"]}"))
}

func TestRequestsInFlightAreLimitedAcrossConnections(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	var vms []string
	for i := range 16 { // a timeout of its own gives each entry a client of its own
		vms = append(vms, fmt.Sprintf("vm: {name: vm%d, vmid: %d, timeout: %[2]d}", i, 100+i))
	}
	var inFlight atomic.Int32
	var passed atomic.Bool
	c.Intercept(func(pvesim.Request) pvesim.Fault {
		if inFlight.Add(1) > 8 {
			passed.Store(true)
		}
		time.Sleep(5 * time.Millisecond)
		inFlight.Add(-1)
		return pvesim.None
	})
	result := c.Run(site(vms...), false)
	require.False(t, result.Failed(), result.Text("msg"))
	assert.Len(t, c.Guests(), 16)
	assert.False(t, passed.Load(), "more than 8 requests were in flight")
}

func TestParallelOneTakesTheEntriesInTurn(t *testing.T) {
	c := moduletest.New(t, pvesim.Options{})
	task := site("vm: {name: a, vmid: 100, state: started}", "vm: {name: b, vmid: 101, state: started}")
	task.Args["parallel"] = 1
	c.Run(task, false)
	assert.Regexp(t, `vmid=100\n.*100/status/start.*\n.*vmid=101\n.*101/status/start`, strings.Join(c.Writes(), "\n"))
}
