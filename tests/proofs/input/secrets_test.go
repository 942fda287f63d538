package input

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/internal/job"
	"idem.pve/tests/examples"
	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
	"idem.pve/tests/tier"
)

// mark is at both ends of each planted secret. It survives any escaping, so one search finds every form and either half.
const mark = "MARKED"

func marked(what string) string { return mark + ` "` + what + `" a/b&c=<é>+50%\ ` + mark }

// plant puts a secret into every place of a task that can hold one, and counts them by kind.
func plant(task moduletest.Task, planted *tally) moduletest.Task {
	args := with(task.Args, map[string]any{"ssh_password": marked("ssh"), "api_otp": mark + "otp"})
	if cloudInit, ok := args["cloud_init"].(map[string]any); ok {
		args["cloud_init"] = with(cloudInit, map[string]any{"password": marked("cloud-init")})
		planted.cloudInit.Add(1)
	}
	if args["ostemplate"] != nil {
		args["password"] = marked("container")
		planted.container.Add(1)
	}
	if text, ok := args["url"].(string); ok {
		address, _ := url.Parse(text)
		address.User, address.RawQuery = url.UserPassword("ann", marked("url")), url.Values{"token": {marked("query")}}.Encode()
		args["url"] = address.String()
		planted.url.Add(1)
	}
	return moduletest.Task{Module: task.Module, Args: args}
}

type tally struct{ tasks, outputs, cloudInit, container, url, quoted atomic.Int32 }

// quoteBack answers as an unkind server might: with all that it was sent, in several forms.
func quoteBack(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		body = nil
	}
	plain, _ := url.QueryUnescape(string(body))
	text := fmt.Sprintf("QUOTED %s %s %s %s %q %s", r.Header.Get("Authorization"), r.Header.Get("Cookie"), body, plain, plain, asJSON(plain))
	w.WriteHeader(http.StatusInternalServerError)
	_ = json.NewEncoder(w).Encode(map[string]any{"data": nil, "message": text})
}

// unkindFront stands before a cluster. It passes reads and logins on, and quotes every write back.
func unkindFront(t testing.TB, c *moduletest.Cluster) map[string]string {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: net.JoinHostPort(c.Login["PROXMOX_HOST"], c.Login["PROXMOX_PORT"])})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/access/ticket") {
			proxy.ServeHTTP(w, r)
		} else {
			quoteBack(w, r)
		}
	}), true)
}

// A form runs a task with its debug log on, and returns the result, if it has one, and all that it printed.
type form func(t *testing.T, env map[string]string, task moduletest.Task, check bool) (moduletest.Result, string)

func asModule(t *testing.T, env map[string]string, task moduletest.Task, check bool) (moduletest.Result, string) {
	result := moduletest.Run(t.Context(), with(env, map[string]string{job.DebugVariable: "1"}), task, check)
	return result, asJSON(result)
}

func asCommand(flags ...string) form {
	return func(t *testing.T, env map[string]string, task moduletest.Task, check bool) (moduletest.Result, string) {
		if task.Module == "guest_info" { // which only a playbook can call
			return asModule(t, env, task, check)
		}
		command := map[bool]string{true: "plan", false: "apply"}[check]
		out := program(t, env, asJSON(task.Args), append([]string{task.Module, command, "--debug", "-f", "-"}, flags...)...)
		if len(flags) == 0 {
			return nil, out.all()
		}
		return out.result(t), out.all()
	}
}

var forms = []form{asModule, asCommand("--json"), asCommand()}

func requireNoSecret(t testing.TB, env map[string]string, printed string) {
	t.Helper()
	basic := base64.StdEncoding.EncodeToString([]byte("ann:" + mark))[:12]
	for _, secret := range []string{mark, basic, "PVEAuthCookie=PVE", env["PROXMOX_TOKEN_SECRET"], env["PROXMOX_PASSWORD"], env["PVESIM_ROOT_PASSWORD"]} {
		if secret != "" {
			require.NotContains(t, printed, secret)
		}
	}
}

func TestNoSecretInAnyOutputOfAnyExample(t *testing.T) {
	t.Parallel()
	var count tally
	t.Cleanup(func() {
		t.Logf("%d playbooks, %d tasks, %d outputs; planted: %d cloud-init passwords, %d container passwords, %d URLs; %d writes quoted back",
			len(examples.All()), count.tasks.Load(), count.outputs.Load(), count.cloudInit.Load(), count.container.Load(), count.url.Load(), count.quoted.Load())
		for _, n := range []*atomic.Int32{&count.cloudInit, &count.container, &count.url, &count.quoted} {
			assert.Positive(t, n.Load(), "a kind of secret was never planted or never at risk")
		}
	})
	for i, p := range examples.All() {
		for turn := range map[bool]int{false: 1, true: len(forms)}[tier.Soak()] {
			t.Run(fmt.Sprint(p.Name, "/", turn), func(t *testing.T) {
				t.Parallel()
				playWithSecrets(t, p, i+turn, &count)
			})
		}
	}
}

// playWithSecrets runs each task in check mode, under three failures, and for real. The forms take turns.
func playWithSecrets(t *testing.T, p examples.Playbook, turn int, count *tally) {
	c := p.Cluster(t, pvesim.Options{})
	env := with(map[string]string{"PROXMOX_PASSWORD": marked("unused")}, c.Login)
	front := with(env, unkindFront(t, c))
	run := func(f form, env map[string]string, task moduletest.Task, check bool) (moduletest.Result, string) {
		result, printed := f(t, env, task, check)
		requireNoSecret(t, env, printed)
		count.outputs.Add(1)
		return result, printed
	}
	require.NoError(t, p.Play(c, func(task moduletest.Task) moduletest.Result {
		task, turn = plant(task, count), turn+1
		count.tasks.Add(1)
		next := func(n int) form { return forms[(turn+n)%len(forms)] }
		run(next(0), env, task, true)

		_, printed := run(next(1), with(env, map[string]string{"PROXMOX_TOKEN_ID": "root@pam!ci", "PROXMOX_TOKEN_SECRET": mark + "-wrong-" + mark}), task, false)
		require.Contains(t, printed, "check api_token_id")

		slips := map[string]any{"api_pasword": marked("misspelt"), "timeout": marked("ssh")}
		_, printed = run(next(2), env, moduletest.Task{Module: task.Module, Args: with(task.Args, slips)}, false)
		require.Contains(t, printed, "did you mean api_password?")

		if _, printed = run(next(0), front, task, false); strings.Contains(printed, "QUOTED") {
			count.quoted.Add(1)
		}
		result, printed := run(forms[turn%2], env, task, false)
		require.Contains(t, printed, "GET /", "the debug log")
		return result
	}))
	for _, flags := range [][]string{{"export", "--debug"}, {"export", "--json"}} {
		out := program(t, env, "", flags...)
		require.Zero(t, out.status, out.stderr)
		requireNoSecret(t, env, out.all())
		count.outputs.Add(1)
	}
}

// The examples log in with a token or as root. This server asks for a second factor, and quotes either step back.
func TestALoginThatIsQuotedBack(t *testing.T) {
	t.Parallel()
	const code = "493817"
	for _, step := range []string{"password", "second factor"} {
		env := with(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(strings.NewReader(string(body))); step == "password" || strings.Contains(string(body), code) {
				quoteBack(w, r)
			} else {
				fmt.Fprint(w, `{"data": {"ticket": "PVE:!tfa!`+mark+`+/=", "NeedTFA": 1}}`)
			}
		}), true), map[string]string{"PROXMOX_USER": "ann@pve", "PROXMOX_PASSWORD": marked("login"), "PROXMOX_OTP": code})
		for module, args := range validTasks {
			for _, run := range forms {
				_, printed := run(t, env, moduletest.Task{Module: module, Args: args}, false)
				require.Contains(t, printed, "QUOTED")
				requireNoSecret(t, env, printed)
				require.NotContains(t, printed, code)
			}
		}
	}
}

// PVE keeps a Windows guest's password as it is, and one that was set at creation.
func TestAStoredPasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	c.SetConfig(100, "ostype", "win11")
	c.Do("PUT", "/nodes/pve1/qemu/100/config", "cipassword="+marked("stored"))
	require.Contains(t, c.Config(100)["cipassword"], mark)
	out := program(t, c.Login, "", "export")
	assert.Contains(t, out.stdout, "TODO")
	requireNoSecret(t, c.Login, out.all())
	for _, args := range []map[string]any{{"cloud_init": map[string]any{"password": marked("new")}}, {"unset": "cloud_init.password"}} {
		task := moduletest.Task{Module: "vm", Args: with(args, map[string]any{"name": "web"})}
		for _, run := range forms {
			for _, env := range []map[string]string{c.Login, with(c.Login, unkindFront(t, c))} {
				_, printed := run(t, env, task, env["PROXMOX_FINGERPRINT"] == "")
				require.Contains(t, printed, "password")
				requireNoSecret(t, env, printed)
			}
		}
	}
}

func TestSecretVariablesAreMaskedAndOthersShown(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	c.Do("PUT", "/nodes/pve1/lxc/200/config", "env=DB_PASSWORD="+marked("old")+"\x00gone_secret="+mark+"\x00MODE=old")
	front := with(c.Login, unkindFront(t, c))
	variables := map[string]any{
		"DB_PASSWORD": marked("new"), "API_TOKEN": mark, "ApiKey": marked("two  spaces"), "CREDENTIALS": mark + "=1", "AUTH": "true", "DEBUG": "true",
	}
	var lines []string
	for name, value := range variables {
		lines = append(lines, fmt.Sprint(name, "=", value))
	}
	for i, spelt := range []any{variables, asJSON(variables), strings.Join(lines, "\n"), json.RawMessage(asJSON(lines))} {
		task := moduletest.Task{Module: "container", Args: map[string]any{"name": "app", "env": spelt}}
		run := forms[i%len(forms)]
		_, printed := run(t, c.Login, task, true)
		requireNoSecret(t, c.Login, printed)
		for _, line := range []string{"API_TOKEN=********", "- gone_secret=********", "AUTH=********", "- MODE=old", "+ DEBUG=true"} {
			assert.Contains(t, printed, line)
		}
		_, printed = run(t, front, task, false)
		require.Contains(t, printed, "QUOTED")
		requireNoSecret(t, c.Login, printed)
	}

	for _, tc := range []struct{ spec, shown, stored string }{
		{`{name: app, env: {TOKEN: MARKED1}}`, "TOKEN=********", "TOKEN=MARKED1"},
		{`{name: app, env: {TOKEN: MARKED2}}`, "a secret in it changes", "TOKEN=MARKED2"},
		{`{name: app, unset: [env]}`, "- TOKEN=********", ""},
	} {
		out := program(t, c.Login, tc.spec, "container", "apply", "--debug", "-f", "-")
		assert.Contains(t, out.all(), tc.shown)
		requireNoSecret(t, c.Login, out.all())
		assert.Equal(t, tc.stored, c.Config(200)["env"])
	}

	out := program(t, c.Login, "", "container", "plan", "name=app", "env.SORT_KEY=date")
	assert.Zero(t, out.status, "a name alone is no reason to refuse an argument: %s", out.stderr)
}
