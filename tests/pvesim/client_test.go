package pvesim_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

type params = map[string]string

// client talks to a simulator over HTTPS, by default with root's token.
type client struct {
	t       *testing.T
	sim     *pvesim.Sim
	http    *http.Client
	base    string
	headers params
}

type reply struct {
	Status int
	Reason string
	Body   any // a string if it is not JSON
	Closes bool
}

func (r reply) field(name string) any {
	object, _ := r.Body.(map[string]any)
	return object[name]
}

func (r reply) text() string {
	text, _ := r.field("data").(string)
	return text
}

func (r reply) object() map[string]any {
	object, _ := r.field("data").(map[string]any)
	return object
}

// column returns one field of every row of a list.
func (r reply) column(name string) []any {
	var column []any
	rows, _ := r.field("data").([]any)
	for _, row := range rows {
		object, _ := row.(map[string]any)
		column = append(column, object[name])
	}
	return column
}

func start(t *testing.T, o pvesim.Options) *client {
	t.Helper()
	sim := pvesim.New(t, o)
	env, roots := sim.Env(), x509.NewCertPool()
	authority, err := os.ReadFile(env["PROXMOX_CA_PATH"])
	require.NoError(t, err)
	require.True(t, roots.AppendCertsFromPEM(authority))
	c := &client{
		t: t, sim: sim, base: "https://" + env["PROXMOX_HOST"] + ":" + env["PROXMOX_PORT"] + "/api2/json",
		http: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}},
	}
	return c.withToken(env["PROXMOX_USER"]+"!"+env["PROXMOX_TOKEN_ID"], env["PROXMOX_TOKEN_SECRET"])
}

func (c *client) with(headers params) *client {
	other := *c
	other.headers = headers
	return &other
}

func (c *client) withToken(id, secret string) *client {
	return c.with(params{"Authorization": "PVEAPIToken=" + id + "=" + secret})
}

func (c *client) withTicket(login reply) *client {
	ticket, _ := login.object()["ticket"].(string)
	csrf, _ := login.object()["CSRFPreventionToken"].(string)
	return c.with(params{"Cookie": "PVEAuthCookie=" + ticket, "CSRFPreventionToken": csrf})
}

func (c *client) login(p params) reply {
	all := params{"username": "root@pam", "password": c.sim.Env()["PVESIM_ROOT_PASSWORD"]}
	maps.Copy(all, p)
	return c.with(nil).do("POST", "/access/ticket", all)
}

func (c *client) send(method, path, contentType string, body io.Reader) (reply, error) {
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, body)
	if err != nil {
		return reply{}, err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	for name, value := range c.headers {
		req.Header.Set(name, value)
	}
	res, err := c.http.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	r := reply{Status: res.StatusCode, Reason: res.Status[len("200 "):], Closes: res.Close}
	if json.Unmarshal(text, &r.Body) != nil {
		r.Body = string(text)
	}
	return r, err
}

func (c *client) sendForm(method, path string, form url.Values) (reply, error) {
	if method == http.MethodGet || method == http.MethodDelete {
		return c.send(method, path+"?"+form.Encode(), "", nil)
	}
	return c.send(method, path, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

func (c *client) try(method, path string, p params) (reply, error) {
	form := url.Values{}
	for key, value := range p {
		form.Set(key, value)
	}
	return c.sendForm(method, path, form)
}

func (c *client) do(method, path string, p params) reply {
	c.t.Helper()
	r, err := c.try(method, path, p)
	require.NoError(c.t, err)
	return r
}

// call prepares a situation, as root@pam.
func (c *client) call(method, path string, p params) any {
	c.t.Helper()
	data, err := c.sim.Call(method, path, p)
	require.NoError(c.t, err)
	return data
}

func taskPath(upid string) string {
	return "/nodes/" + strings.Split(upid, ":")[1] + "/tasks/" + url.PathEscape(upid)
}

// exit waits until all is done and returns the result of the task that a reply names.
func (c *client) exit(r reply) string {
	c.t.Helper()
	require.Contains(c.t, r.text(), "UPID:", "%+v", r)
	c.sim.Idle()
	exit, _ := c.do("GET", taskPath(r.text())+"/status", nil).object()["exitstatus"].(string)
	return exit
}

// under makes a request with a fault.
func (c *client) under(fault pvesim.Fault, method, path string, p params) (reply, error) {
	c.sim.Intercept(func(pvesim.Request) pvesim.Fault { return fault })
	defer c.sim.Intercept(nil)
	return c.try(method, path, p)
}

func (c *client) doUnder(fault pvesim.Fault, method, path string, p params) reply {
	c.t.Helper()
	r, err := c.under(fault, method, path, p)
	require.NoError(c.t, err)
	return r
}

// smallToken returns a client whose token has only these roles, by path.
func (c *client) smallToken(id string, roles params) *client {
	c.t.Helper()
	token, _ := c.call("POST", "/access/users/root@pam/token/"+id, nil).(map[string]any)
	for path, role := range roles {
		c.call("PUT", "/access/acl", params{"path": path, "roles": role, "tokens": "root@pam!" + id})
	}
	secret, _ := token["value"].(string)
	return c.withToken("root@pam!"+id, secret)
}
