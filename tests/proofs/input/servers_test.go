package input

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

// serve starts a server in PVE's place, and returns the variables that lead to it.
func serve(t testing.TB, handler http.Handler, secure bool) map[string]string {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	env := map[string]string{"PROXMOX_CA_PATH": ""}
	if secure {
		server.StartTLS()
		env["PROXMOX_FINGERPRINT"] = fmt.Sprintf("%x", sha256.Sum256(server.Certificate().Raw))
	} else {
		server.Start()
	}
	var err error
	env["PROXMOX_HOST"], env["PROXMOX_PORT"], err = net.SplitHostPort(server.Listener.Addr().String())
	require.NoError(t, err)
	return env
}

func fingerprint(t *testing.T, env map[string]string) string {
	t.Helper()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(t.Context(), "tcp", net.JoinHostPort(env["PROXMOX_HOST"], env["PROXMOX_PORT"]))
	require.NoError(t, err)
	defer conn.Close()
	secured, _ := conn.(*tls.Conn)
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(secured.ConnectionState().PeerCertificates[0].Raw)), " ", ":")
}

func TestTheWrongServerOrLogin(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	var writes atomic.Int32
	answering := func(kind, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				writes.Add(1)
			}
			w.Header().Set("Content-Type", kind)
			fmt.Fprint(w, body)
		}
	}
	token, _ := c.Do("POST", "/access/users/root@pam/token/old", "privsep=0", "expire=1").(map[string]any)
	expired := map[string]string{"PROXMOX_TOKEN_ID": "old", "PROXMOX_TOKEN_SECRET": moduletest.Result(token).Text("value")}
	shown := fingerprint(t, c.Login)
	for name, tc := range map[string]struct {
		env   map[string]string
		parts []string
	}{
		"a web site":               {serve(t, answering("text/html", "<html>"), true), []string{"api_host", "Proxmox"}},
		"another JSON API":         {serve(t, answering("application/json", `{"status": "ok"}`), true), []string{"api_host", "Proxmox"}},
		"a server without TLS":     {serve(t, answering("text/html", "<html>"), false), []string{"api_host", "api_port"}},
		"an untrusted certificate": {map[string]string{"PROXMOX_CA_PATH": ""}, []string{"not trusted", shown, "set api_fingerprint"}},
		"another certificate":      {map[string]string{"PROXMOX_FINGERPRINT": strings.Repeat("ab", 32)}, []string{"does not match", shown, "update api_fingerprint"}},
		"an expired token":         {expired, []string{"api_token_id", "expired"}},
		"a wrong password":         {with(c.AsRoot().Login, map[string]string{"PROXMOX_PASSWORD": "not the one"}), []string{"api_password", "check"}},
		"no credentials":           {map[string]string{"PROXMOX_TOKEN_ID": "", "PROXMOX_TOKEN_SECRET": ""}, []string{"no credentials", "PROXMOX_TOKEN_ID"}},
	} {
		for module, args := range validTasks {
			for end, apply := range frontEnds {
				t.Run(name+"/"+module+"/"+end, func(t *testing.T) {
					requireClear(t, apply(t, with(c.Login, tc.env), module, asJSON(args)), tc.parts...)
				})
			}
		}
	}
	assert.Empty(t, c.Writes())
	assert.Zero(t, writes.Load())

	// The remedy that the message gives works.
	pinned := with(c.Login, map[string]string{"PROXMOX_CA_PATH": "", "PROXMOX_FINGERPRINT": shown})
	for module, args := range validTasks {
		result := moduletest.Run(t.Context(), pinned, moduletest.Task{Module: module, Args: args}, false)
		assert.True(t, result.Changed() && !result.Failed(), result.Text("msg"))
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	c := furnished(t)
	var visits atomic.Int32
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }), true)
	for _, status := range []int{301, 302, 303, 307, 308} {
		// Both servers have the same certificate, so it is not TLS that stops the client.
		front := serve(t, http.RedirectHandler("https://"+other["PROXMOX_HOST"]+":"+other["PROXMOX_PORT"]+"/", status), true)
		for _, login := range []map[string]string{c.Login, c.AsRoot().Login} {
			for module, args := range validTasks {
				result := moduletest.Run(t.Context(), with(login, front), moduletest.Task{Module: module, Args: args}, false)
				requireClear(t, result.Text("msg"), "redirect", "api_host")
			}
		}
	}
	assert.Zero(t, visits.Load())
}
