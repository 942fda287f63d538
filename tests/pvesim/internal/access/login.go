package access

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const (
	totpPeriod    = 30 * time.Second
	maxWrongCodes = 8
)

func (a *Authenticator) registerLogin() {
	c := a.cluster
	c.Handle("POST /access/ticket", core.Route{
		Params: schema.Object{
			"username": schema.String().MaxLen(64).Required(), "password": schema.String().Required(),
			"realm": schema.String().MaxLen(32), "otp": schema.String(), "tfa-challenge": schema.String(), "new-format": schema.Bool(),
		},
		Run: a.login,
	})
	c.Handle("GET /access/domains", core.Route{Run: func(*core.Request) (any, error) {
		return []schema.Values{
			{"realm": "pam", "type": "pam", "comment": "Linux PAM standard authentication"},
			{"realm": "pve", "type": "pve", "comment": "Proxmox VE authentication server"},
		}, nil
	}})
	c.Handle("POST /access/tfa/{userid}", core.Route{
		Params: schema.Object{
			"type": schema.Enum("totp").Required(), "totp": schema.String().Required(), "value": schema.String().Required(),
			"description": schema.String().MaxLen(255), "password": schema.String(),
		},
		Perm: core.AllOf(needsTicket, selfOrUserAdmin),
		Run:  addTOTP,
	})
	c.Handle("PUT /access/password", core.Route{
		Params: schema.Object{"userid": userID, "password": password.Required(), "confirmation-password": schema.String()},
		Perm:   core.AllOf(needsTicket, selfOrUserAdmin),
		Run: withUser(func(r *core.Request, user *core.User) (any, error) {
			user.Password = r.Params["password"]
			return nil, nil
		}),
	})
}

func needsTicket(r *core.Request) error {
	if isToken(r.User) {
		return core.Forbidden("URI not available with API token, need proper ticket.")
	}
	return nil
}

func (a *Authenticator) login(r *core.Request) (any, error) {
	name := r.Params["username"]
	if r.Params.Bool("realm") {
		name += "@" + r.Params["realm"]
	}
	admitted, complete := a.checkLogin(name, r.Params)
	if !admitted {
		return nil, &core.Error{Status: http.StatusUnauthorized, Message: "authentication failure"}
	}
	stamp := stampNow()
	reply := map[string]any{"username": name, "CSRFPreventionToken": a.csrf(name, stamp)}
	if !complete {
		reply["ticket"], reply["NeedTFA"] = a.ticket(name, halfTicket, stamp), 1
		return reply, nil
	}
	reply["ticket"], reply["cap"] = a.ticket(name, name, stamp), capabilities(r.Cluster, name)
	if _, audits := r.Privileges(name, "/")["Sys.Audit"]; audits && len(r.Nodes) > 1 {
		reply["clustername"] = core.ClusterName
	}
	return reply, nil
}

func (a *Authenticator) checkLogin(name string, params schema.Values) (admitted, complete bool) {
	user, err := enabledUser(a.cluster, name)
	if err != nil {
		return false, false
	}
	if challenge := params["tfa-challenge"]; challenge != "" {
		parts := strings.Split(challenge, ":")
		genuine := len(parts) > 2 && fresh(parts[2]) && challenge == a.ticket(name, halfTicket, parts[2])
		return genuine && a.checkSecondFactor(name, user, params["password"]), true
	}
	if holder, err := a.checkTicket(params["password"]); err == nil && holder == name {
		return true, true
	}
	switch {
	case user.Password == "" || user.Password != params["password"]:
		return false, false
	case params.Has("otp"):
		return a.checkSecondFactor(name, user, params["otp"]), true
	default:
		return true, user.TOTP == nil
	}
}

func (a *Authenticator) checkSecondFactor(name string, user *core.User, response string) bool {
	code, ok := strings.CutPrefix(response, "totp:")
	if !ok || user.TOTP == nil || a.wrongCodes[name] >= maxWrongCodes {
		return false
	}
	if !validCode(user.TOTP, code) {
		a.wrongCodes[name]++
		return false
	}
	a.wrongCodes[name] = 0
	return true
}

// Code returns the six-digit TOTP code (RFC 6238) of a key at a time.
func Code(key []byte, at time.Time) string {
	mac := hmac.New(sha1.New, key)
	_ = binary.Write(mac, binary.BigEndian, at.Unix()/int64(totpPeriod.Seconds())) // A hash takes every write.
	sum := mac.Sum(nil)
	return fmt.Sprintf("%06d", binary.BigEndian.Uint32(sum[sum[len(sum)-1]&0xf:])&0x7fffffff%1e6)
}

func validCode(key []byte, code string) bool {
	now := time.Now()
	return code == Code(key, now) || code == Code(key, now.Add(-totpPeriod)) || code == Code(key, now.Add(totpPeriod))
}

func addTOTP(r *core.Request) (any, error) {
	user, err := findUser(r.Cluster, r.Params["userid"])
	if err != nil {
		return nil, err
	}
	uri, err := url.Parse(r.Params["totp"])
	if err != nil {
		return nil, err
	}
	key, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(uri.Query().Get("secret"))
	if err != nil || !validCode(key, r.Params["value"]) {
		return nil, core.Errorf("failed to verify TOTP challenge")
	}
	user.TOTP = key
	return map[string]string{"id": core.NewUUID()}, nil
}

// capabilities is the summary of a user's rights that the web interface gets.
func capabilities(c *core.Cluster, user string) map[string]map[string]int {
	caps := map[string]map[string]int{}
	areas := map[string]string{
		"vms": "VM.", "access": "User.", "storage": "Datastore.", "nodes": "Sys.", "sdn": "SDN.", "dc": "Sys.Audit", "mapping": "Mapping.",
	}
	granted := effectivePrivileges(c, user)
	for area, prefix := range areas {
		caps[area] = map[string]int{}
		for _, privs := range granted {
			for priv := range privs {
				if strings.HasPrefix(priv, prefix) {
					caps[area][priv] = 1
				}
			}
		}
	}
	return caps
}
