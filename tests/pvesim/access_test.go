package pvesim_test

import (
	"encoding/base32"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
	"idem.pve/tests/pvesim/internal/access"
)

func TestTicketsRenewAndExpire(t *testing.T) {
	c := start(t, pvesim.Options{TimeScale: 0.001})
	ticket, _ := c.login(nil).object()["ticket"].(string)
	root := c.withTicket(c.login(params{"password": ticket}))
	assert.Equal(t, 200, root.do("POST", "/pools", params{"poolid": "a"}).Status)
	c.sim.ExpireTickets()
	assert.Equal(t, 401, root.do("GET", "/version", nil).Status)
	assert.Equal(t, 401, c.login(params{"password": ticket}).Status)
}

func TestSecondFactor(t *testing.T) {
	key := []byte("12345678901234567890")
	require.Equal(t, "287082", access.Code(key, time.Unix(59, 0)), "the example of RFC 6238")
	c := start(t, pvesim.Options{TimeScale: 0.001})
	c.call("POST", "/access/tfa/root@pam", params{
		"type": "totp", "totp": "otpauth://totp/a?secret=" + base32.StdEncoding.EncodeToString(key), "value": access.Code(key, time.Now()),
	})
	half := c.login(nil)
	assert.EqualValues(t, 1, half.object()["NeedTFA"])
	assert.Equal(t, "No ticket", c.withTicket(half).do("GET", "/version", nil).Reason)

	challenge, _ := half.object()["ticket"].(string)
	answer := func(code string) reply {
		return c.login(params{"tfa-challenge": challenge, "password": "totp:" + code})
	}
	assert.Equal(t, 200, c.withTicket(answer(access.Code(key, time.Now()))).do("GET", "/version", nil).Status)
	for range 8 {
		assert.Equal(t, 401, answer("wrong").Status)
	}
	assert.Equal(t, 401, answer(access.Code(key, time.Now())).Status, "the factor is locked")
}

func TestExpiredToken(t *testing.T) {
	for version, reason := range map[string]string{"8.4": "token 'ci' access expired", "9.2": "Authentication failed!"} {
		c := start(t, pvesim.Options{Version: version, TimeScale: 0.001})
		c.call("PUT", "/access/users/root@pam/token/ci", params{"expire": "1"})
		assert.Equal(t, reply{Status: 401, Reason: reason, Body: "", Closes: true}, c.do("GET", "/version", nil))
	}
}

func TestPrivileges(t *testing.T) {
	c := start(t, pvesim.Options{})
	c.call("POST", "/access/groups", params{"groupid": "ops"})
	c.call("POST", "/access/users", params{"userid": "ann@pve", "groups": "ops"})
	c.call("POST", "/access/users/ann@pve/token/narrow", nil)
	c.call("POST", "/access/users/ann@pve/token/whole", params{"privsep": "0"})
	c.call("POST", "/access/roles", params{"roleid": "Look", "privs": "VM.Audit"})
	c.call("POST", "/access/roles", params{"roleid": "Run", "privs": "VM.Audit,VM.PowerMgmt"})
	for _, grant := range []params{
		{"path": "/vms", "roles": "Run", "groups": "ops"},
		{"path": "/vms/101", "roles": "Look", "users": "ann@pve"},
		{"path": "/vms/102", "roles": "NoAccess", "users": "ann@pve"},
		{"path": "/storage", "roles": "Look", "users": "ann@pve", "propagate": "0"},
		{"path": "/vms/101", "roles": "Run", "tokens": "ann@pve!narrow"},
	} {
		c.call("PUT", "/access/acl", grant)
	}
	for at, want := range map[string][]string{
		"ann@pve /vms/100": {"VM.Audit", "VM.PowerMgmt"}, "ann@pve /vms/101": {"VM.Audit"}, "ann@pve /vms/102": {},
		"ann@pve /storage": {"VM.Audit"}, "ann@pve /storage/local": {},
		"ann@pve!whole /vms/100": {"VM.Audit", "VM.PowerMgmt"}, "ann@pve!narrow /vms/100": {}, "ann@pve!narrow /vms/101": {"VM.Audit"},
	} {
		who, path, _ := strings.Cut(at, " ")
		privs, ok := c.do("GET", "/access/permissions", params{"userid": who, "path": path}).object()[path].(map[string]any)
		require.True(t, ok)
		assert.Len(t, privs, len(want), at)
		for _, priv := range want {
			assert.Contains(t, privs, priv, at)
		}
	}
}

func TestPermissionsAreCheckedBeforeParameters(t *testing.T) {
	got := start(t, pvesim.Options{}).smallToken("none", nil).do("POST", "/pools", params{"poolid": "a", "unknown": "1"})
	assert.Equal(t, 403, got.Status)
	assert.Equal(t, "Permission check failed (/pool/a, Pool.Allocate)", got.Reason)
}

func TestPrivilegesFollowTheRelease(t *testing.T) {
	for version, known := range map[string]bool{"8.4": true, "9.0": false} {
		_, err := pvesim.New(t, pvesim.Options{Version: version}).Call("POST", "/access/roles", params{"roleid": "a", "privs": "VM.Monitor"})
		assert.Equal(t, known, err == nil, version)
	}
}
