// Package access serves /access (logins, users, groups, tokens, roles and ACLs) and authenticates requests.
package access

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	ticketLifetime = 2 * time.Hour
	// halfTicket stands where the user's name would in a ticket that still needs the second factor.
	halfTicket = "!tfa!%7B%22totp%22%3Atrue%7D"
)

// Authenticator issues and checks tickets, and checks tokens.
type Authenticator struct {
	cluster    *core.Cluster
	key        string
	wrongCodes map[string]int // by user
}

// Register adds the /access routes.
func Register(c *core.Cluster) *Authenticator {
	a := &Authenticator{cluster: c, key: rand.Text(), wrongCodes: map[string]int{}}
	a.registerLogin()
	registerUsers(c)
	registerTokens(c)
	registerRoles(c)
	registerACL(c)
	return a
}

// ExpireTickets makes every ticket issued so far invalid.
func (a *Authenticator) ExpireTickets() { a.cluster.Do(func() { a.key = rand.Text() }) }

// Authenticate returns who sent the request, or "" where no login is needed. uploadTo names the storage of an upload.
func (a *Authenticator) Authenticate(req *http.Request, path, uploadTo string) (user string, err error) {
	if path == "/access/ticket" || (path == "/access/domains" && req.Method == http.MethodGet) {
		return "", nil
	}
	a.cluster.Do(func() {
		if user, err = a.identify(req.Header); err != nil {
			return
		}
		if uploadTo != "" {
			caller := core.Request{Cluster: a.cluster, User: user}
			err = caller.Check("/storage/"+uploadTo, "Datastore.AllocateTemplate")
		} else if req.Method != http.MethodGet && !isToken(user) && !a.validCSRF(user, req.Header.Get("CSRFPreventionToken")) {
			err = core.Errorf("Permission denied - invalid csrf token")
		}
	})
	return user, err
}

var (
	ticketValue = regexp.MustCompile(`(?:^|\s)PVEAuthCookie[= ]([^;]*)`)
	tokenValue  = regexp.MustCompile(`(?:^|\s)PVEAPIToken[= ]([^;]*)`)
)

func credential(pattern *regexp.Regexp, headers ...string) string {
	for _, header := range headers {
		if m := pattern.FindStringSubmatch(header); m != nil {
			value, _ := url.PathUnescape(m[1]) // What cannot be unescaped is no credential.
			return value
		}
	}
	return ""
}

func (a *Authenticator) identify(header http.Header) (user string, err error) {
	ticket := credential(ticketValue, header.Get("Cookie"), header.Get("Authorization"))
	token := credential(tokenValue, header.Get("Authorization"))
	switch {
	case strings.HasPrefix(ticket, "PVE:!tfa!"), ticket == "" && token == "":
		return "", core.Errorf("No ticket")
	case ticket != "":
		user, err = a.checkTicket(ticket)
	default:
		user, err = a.checkToken(token)
	}
	if err != nil && a.cluster.Version >= schema.V92 { // Earlier releases tell why.
		return "", core.Errorf("Authentication failed!")
	}
	return user, err
}

func (a *Authenticator) checkToken(text string) (string, error) {
	at := strings.LastIndex(text, "=")
	if at < 0 {
		return "", core.Errorf("no tokenid specified")
	}
	fullID, secret := text[:at], text[at+1:]
	name, id, ok := strings.Cut(fullID, "!")
	if !ok {
		return "", core.Errorf("'%s' is not a valid token ID - not able to split into user and token parts", fullID)
	}
	if _, err := enabledUser(a.cluster, name); err != nil {
		return "", err
	}
	switch token, err := findToken(a.cluster, name, id); {
	case err != nil:
		return "", err
	case expired(token.Options):
		return "", core.Errorf("token '%s' access expired", id)
	case token.Secret != secret:
		return "", core.Errorf("invalid token value!")
	}
	return fullID, nil
}

func (a *Authenticator) checkTicket(ticket string) (string, error) {
	parts := strings.Split(ticket, ":")
	if len(parts) < 3 || !fresh(parts[2]) || ticket != a.ticket(parts[1], parts[1], parts[2]) {
		return "", core.Errorf("permission denied - invalid PVE ticket")
	}
	_, err := enabledUser(a.cluster, parts[1])
	return parts[1], err
}

func (a *Authenticator) validCSRF(user, token string) bool {
	stamp, _, _ := strings.Cut(token, ":")
	return fresh(stamp) && token == a.csrf(user, stamp)
}

func (a *Authenticator) ticket(user, shown, stamp string) string {
	return "PVE:" + shown + ":" + stamp + "::" + a.sign("ticket", user, shown, stamp)
}

func (a *Authenticator) csrf(user, stamp string) string {
	return stamp + ":" + a.sign("csrf", user, stamp)
}

func (a *Authenticator) sign(parts ...string) string {
	mac := hmac.New(sha256.New, []byte(a.key))
	mac.Write([]byte(strings.Join(parts, ":")))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func stampNow() string { return fmt.Sprintf("%08X", time.Now().Unix()) }

func fresh(stamp string) bool {
	seconds, err := strconv.ParseInt(stamp, 16, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)) < ticketLifetime
}

func isToken(who string) bool { return strings.Contains(who, "!") }

func expired(options schema.Values) bool {
	return options.Bool("expire") && int64(options.Int("expire")) < time.Now().Unix()
}
