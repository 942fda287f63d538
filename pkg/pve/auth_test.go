package pve

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestTokenWinsOverPassword(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) { answer(w, r.Header.Get("Authorization")) })
	for _, id := range []string{"ci", "root@pam!ci"} {
		client := s.client(t, Config{User: "root@pam", Password: "unused", TokenID: id, TokenSecret: tokenSecret + "\r\n"})
		var header string
		require.NoError(t, client.Get(t.Context(), "/version", nil, &header))
		assert.Equal(t, "PVEAPIToken=root@pam!ci="+tokenSecret, header)
		assert.False(t, client.IsRoot())
	}
	assert.Len(t, s.requests(), 2)
}

// serveLogins knows the password "open; sesame=" and, if needOTP, the code 123456.
// It sends each password that it is offered to the channel.
func serveLogins(t *testing.T, needOTP bool) (*server, chan string) {
	t.Helper()
	offered := make(chan string, 100)
	return serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		if r.URL.Path != apiRoot+"/access/ticket" {
			if r.Header.Get("Cookie") != "PVEAuthCookie=PVE:full+/=" || r.Header.Get("CSRFPreventionToken") != "csrf" {
				refuse(w, "401 No ticket", "")
				return
			}
			answer(w, nil)
			return
		}
		password := r.PostFormValue("password")
		offered <- password
		switch {
		case password == "open; sesame=" && needOTP:
			answer(w, map[string]any{"ticket": "PVE:half", "NeedTFA": 1})
		case password == "open; sesame=", password == "PVE:full+/=",
			password == "totp:123456" && r.PostFormValue("tfa-challenge") == "PVE:half":
			answer(w, map[string]any{"ticket": "PVE:full+/=", "CSRFPreventionToken": "csrf"})
		default:
			refuse(w, "401 authentication failure", `{"data":null}`)
		}
	}), offered
}

func drain(offered chan string) (all []string) {
	for len(offered) > 0 {
		all = append(all, <-offered)
	}
	return all
}

func writeInParallel(t *testing.T, client *Client) error {
	var group errgroup.Group
	for range 10 {
		group.Go(func() error {
			_, err := client.Do(t.Context(), someWrite)
			return err
		})
	}
	return group.Wait()
}

func TestLoginIsLazyOnceAndRenewed(t *testing.T) {
	s, offered := serveLogins(t, true)
	client := s.client(t, Config{User: "root@pam", Password: "open; sesame=", OTP: "123 456", MaxRequests: 1})
	assert.True(t, client.IsRoot())
	assert.Empty(t, s.requests())

	require.NoError(t, writeInParallel(t, client))
	assert.Equal(t, []string{"open; sesame=", "totp:123456"}, drain(offered))

	client.ticket.issued = time.Now().Add(-90 * time.Minute)
	require.NoError(t, writeInParallel(t, client))
	assert.Equal(t, []string{"PVE:full+/="}, drain(offered))
}

func TestExpiredTicketFallsBackToThePassword(t *testing.T) {
	s, offered := serveLogins(t, false)
	client := s.client(t, Config{User: "root@pam", Password: "open; sesame="})
	client.ticket = &ticket{Value: "PVE:old", issued: time.Now().Add(-3 * time.Hour)}
	require.NoError(t, writeInParallel(t, client))
	assert.Equal(t, []string{"PVE:old", "open; sesame="}, drain(offered))
}

func TestRefusedLoginHasARemedyAndIsNotRepeated(t *testing.T) {
	for want, tc := range map[string]struct {
		cfg    Config
		logins int
	}{
		"api_password":         {Config{User: "root@pam", Password: "hush"}, 1},
		"no realm":             {Config{User: "root", Password: "hush"}, 1},
		"set api_otp":          {Config{User: "root@pam", Password: "open; sesame="}, 1},
		"api_otp is wrong":     {Config{User: "root@pam", Password: "open; sesame=", OTP: "000000"}, 2},
		"token nor its user":   {Config{TokenID: "root@pam!ci", TokenSecret: "hush"}, 0},
		"such as root@pam or ": {Config{TokenID: "root!ci", TokenSecret: "hush"}, 0},
	} {
		s, offered := serveLogins(t, true)
		err := writeInParallel(t, s.client(t, tc.cfg))
		requireKind(t, Unauthorized, err)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, fmt.Sprintf("%v %#v", err, err), "hush")
		assert.Len(t, drain(offered), tc.logins, want)
	}
}

func TestWriteBehindALostLoginIsUnsent(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { hangUp(w, "") })
	_, err := s.client(t, Config{User: "root@pam", Password: "hush", RetryFor: time.Millisecond}).Do(t.Context(), someWrite)
	requireKind(t, Unsent, err)
	assert.NotContains(t, err.Error(), "may have")
	assert.NotContains(t, s.requests(), "POST "+someWrite.Path)
}
