package ansible_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/ansible"
	"idem.pve/internal/job"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/tests/pvesim"
)

type task func(context.Context, *module.Env) (module.Result, error)

func (t task) Run(ctx context.Context, env *module.Env) (module.Result, error) { return t(ctx, env) }
func (t task) Links() module.Links                                             { return module.Links{Label: "thing"} }

func modules(do task) []*module.Module {
	return []*module.Module{{
		Name: "thing",
		Options: option.Table{
			{Name: "name", Type: option.String},
			{Name: "tags", Type: option.List},
			{Name: "_idem_src_name", Type: option.String, Hidden: true},
		},
		Returns: []module.Return{{Name: "id", Type: "int"}, {Name: "tags", Type: "list"}, {Name: "parts", Type: "dict"}},
		Prepare: func(option.Values) (module.Task, error) { return do, nil },
	}}
}

func run(t *testing.T, args string, do task) ansible.Response {
	env := map[string]string{"PROXMOX_HOST": "127.0.0.1", "PROXMOX_TOKEN_ID": "root@pam!t", "PROXMOX_TOKEN_SECRET": "MARKED-token"}
	return ansible.Run(t.Context(), modules(do), []byte(args), func(name string) string { return env[name] }, nil)
}

func TestArguments(t *testing.T) {
	const args = `{"name": "__omit_place_holder__1f", "tags": ["a", "__omit_place_holder__1f"], "_idem_src_name": "x.yml",
		"_idem_module": "thing", "_ansible_check_mode": "yes", "_ansible_diff": true, "_ansible_future": {}}`
	for name, text := range map[string]string{
		"flat": args, "wrapped": `{"ANSIBLE_MODULE_ARGS": ` + args + "}", "marked": "\ufeff" + args + "\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			var got module.Env
			response := run(t, text, func(_ context.Context, env *module.Env) (module.Result, error) {
				got = *env
				return module.Result{}, nil
			})
			require.NotContains(t, response, "msg")
			assert.True(t, got.Check && got.Diff)
			assert.False(t, got.Args.Has("name"))
			assert.Equal(t, []string{"a"}, got.Args.List("tags"))
			assert.Equal(t, "x.yml", got.Args.Str("_idem_src_name"))
		})
	}
}

func TestBadArgumentsGetAFullResult(t *testing.T) {
	for want, args := range map[string]string{
		"not valid JSON (line 2":    "{\n\"api_password\": MARKED}",
		"one complete JSON object":  `{} {}`,
		"must hold one":             `["MARKED"]`,
		"not UTF-8":                 "{\"name\": \"\xe9\"}",
		"larger than 16 MiB":        `{"name": "` + strings.Repeat("a", job.MaxBytes) + `"}`,
		"nested more than 64":       `{"name": ` + strings.Repeat("[", 70) + strings.Repeat("]", 70) + "}",
		"is refused: lists":         `{"name": ` + strings.Repeat("[", 20000),
		"more than 10000 values":    `{"tags": [` + strings.Repeat("1,", job.MaxValues) + "1]}",
		"_ansible_check_mode: must": `{"_ansible_check_mode": "perhaps"}`,
		"_idem_module: must":        `{"_idem_module": "other"}`,
		"did you mean name?":        `{"names": "x"}`,
		`(got "********")`:          `{"api_port": "MARKED-token"}`,
	} {
		t.Run(want, func(t *testing.T) {
			response := run(t, args, nil)
			assert.Contains(t, response["msg"], want)
			assert.NotContains(t, response["msg"], "MARKED")
			delete(response, "msg")
			assert.Equal(t, ansible.Response{
				"changed": false, "failed": true, "steps": []any{}, "warnings": []any{}, "id": 0.0, "tags": []any{}, "parts": map[string]any{},
			}, response)
		})
	}
}

func TestFailureKeepsTheStepsAndHidesSecrets(t *testing.T) {
	response := run(t, `{"_ansible_diff": true}`, func(context.Context, *module.Env) (module.Result, error) {
		return module.Result{
			Subject: "thing 7", Warnings: []string{"saw MARKED-token"}, Facts: map[string]any{"id": 7, "tags": []string(nil)},
			Steps: []idem.Step{{Action: "grow", Slot: "a", Summary: "grow MARKED-token", Changes: []idem.Change{
				{Path: "a.size", Before: "8G", After: "MARKED-token"},
			}}},
		}, errors.New("refused MARKED-token")
	})
	text, err := json.Marshal(response)
	require.NoError(t, err)
	assert.JSONEq(t, `{"changed": true, "failed": true, "msg": "refused ********", "warnings": ["saw ********"],
		"id": 7, "tags": [], "parts": {}, "steps": [{"action": "grow", "slot": "a", "summary": "grow ********"}],
		"diff": {"prepared": "thing 7\n  grow ********\n    ~ a.size: 8G -> ********\n",
			"changes": [{"path": "a.size", "before": "8G", "after": "********"}]}}`, string(text))
}

func TestPanicIsAFailure(t *testing.T) {
	response := run(t, `{}`, func(context.Context, *module.Env) (module.Result, error) { panic("at MARKED-token") })
	assert.Equal(t, true, response["failed"])
	assert.Contains(t, response["msg"], "a bug in idem.pve: at ********")
}

func TestDebugLog(t *testing.T) {
	env := pvesim.New(t, pvesim.Options{}).Env()
	debug := func(setting, args string) (ansible.Response, string) {
		env[job.DebugVariable] = setting
		var stderr strings.Builder
		return ansible.Run(t.Context(), modules(func(ctx context.Context, env *module.Env) (module.Result, error) {
			return module.Result{}, env.Client.Get(ctx, "/version", nil, nil)
		}), []byte(args), func(name string) string { return env[name] }, &stderr), stderr.String()
	}
	const line = `GET /version 200 [\d.]+.?s`

	response, stderr := debug("1", `{"_ansible_version": "2.20.3"}`)
	assert.Regexp(t, line, fmt.Sprint(response["debug"]))
	assert.Empty(t, stderr)

	_, stderr = debug("1", `{}`)
	assert.Regexp(t, line, stderr)

	response, stderr = debug("0", `{}`)
	assert.NotContains(t, response, "debug")
	assert.Empty(t, stderr)

	path := filepath.Join(t.TempDir(), "log")
	debug(path, `{}`)
	debug(path, `{}`)
	log, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Regexp(t, "^("+line+"\n){2}$", string(log))

	response, _ = debug(filepath.Join(path, "log"), `{}`)
	assert.Contains(t, response["msg"], "IDEM_PVE_DEBUG: ")
}
