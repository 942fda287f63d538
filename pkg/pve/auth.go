package pve

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// A ticket lives for two hours.
const renewTicketAfter = time.Hour

var (
	tokenIDSyntax     = lazyRegexp(`^[^\s:/[:cntrl:]]+![A-Za-z][\w.-]*$`)
	tokenSecretSyntax = lazyRegexp(`^[[:graph:]]+$`)
)

// ticket is the reply to a login.
type ticket struct {
	Value   Text `json:"ticket"`
	CSRF    Text `json:"CSRFPreventionToken"`
	NeedTFA Text `json:"NeedTFA"`
	issued  time.Time
	refused atomic.Bool // by PVE, before its time
}

// cleanCredentials drops the blanks that come with pasting, and puts the user into the token's ID.
// Its errors quote nothing, since a secret may have landed in the wrong option.
func (cfg *Config) cleanCredentials() error {
	for _, field := range []*string{&cfg.User, &cfg.TokenID, &cfg.TokenSecret} {
		*field = strings.TrimSpace(*field)
	}
	cfg.OTP = strings.Join(strings.Fields(cfg.OTP), "")
	if cfg.TokenID == "" && cfg.TokenSecret == "" {
		return cfg.checkLogin()
	}
	switch {
	case cfg.TokenID == "":
		return errors.New("api_token_id: is missing; api_token_secret needs it, as user@realm!name")
	case strings.Contains(cfg.TokenID, "="):
		return errors.New("api_token_id: must be only user@realm!name; the part after = belongs in api_token_secret")
	case cfg.TokenSecret == "":
		return errors.New("api_token_secret: is missing; give the secret that Proxmox showed when the token was made")
	case !tokenSecretSyntax().MatchString(cfg.TokenSecret):
		return errors.New("api_token_secret: holds a blank or a character that no token has; copy it again")
	}
	if !strings.Contains(cfg.TokenID, "!") {
		if cfg.User == "" {
			return errors.New("api_token_id: does not say whose token it is; write it as user@realm!name, or set api_user")
		}
		cfg.TokenID = cfg.User + "!" + cfg.TokenID
	}
	if !tokenIDSyntax().MatchString(cfg.TokenID) {
		return errors.New("api_token_id: is not a token's ID; write it as user@realm!name, such as ansible@pve!ci")
	}
	return nil
}

func (cfg *Config) checkLogin() error {
	switch {
	case cfg.Password == "":
		return errors.New("api_token_id: no credentials are given; set api_token_id and api_token_secret " +
			"(PROXMOX_TOKEN_ID, PROXMOX_TOKEN_SECRET), or api_user and api_password")
	case cfg.User == "":
		return errors.New("api_user: is missing; api_password needs it, as name@realm, such as root@pam")
	}
	return nil
}

func (c *Client) usesToken() bool { return c.cfg.TokenID != "" }

// IsRoot reports whether the client logs in as root@pam. PVE refuses root-only options even to root's tokens.
func (c *Client) IsRoot() bool { return !c.usesToken() && c.cfg.User == "root@pam" }

// authorize adds the token or the request's ticket.
func (c *Client) authorize(message *http.Request, req request) {
	switch {
	case c.usesToken():
		message.Header.Set("Authorization", "PVEAPIToken="+c.cfg.TokenID+"="+c.cfg.TokenSecret)
	case req.ticket != nil:
		maps.Copy(message.Header, http.Header{
			"Cookie":              {"PVEAuthCookie=" + string(req.ticket.Value)},
			"CSRFPreventionToken": {string(req.ticket.CSRF)},
		})
	}
}

// ticketFor returns the ticket that a request needs, if any, and logs in first if need be.
func (c *Client) ticketFor(ctx context.Context, req request) (*ticket, error) {
	if c.usesToken() || req.anonymous {
		return nil, nil
	}
	if c.loginLock.Acquire(ctx, 1) != nil {
		return nil, interrupted(ctx, Unsent)
	}
	defer c.loginLock.Release(1)
	if c.refusal != nil {
		return nil, c.refusal
	}
	if c.ticket == nil || c.ticket.refused.Load() || time.Since(c.ticket.issued) > renewTicketAfter {
		fresh, err := c.login(ctx)
		if err != nil {
			return nil, c.loginFailed(err)
		}
		c.ticket = fresh
		c.secrets.add(string(fresh.Value), string(fresh.CSRF))
	}
	return c.ticket, nil
}

func (c *Client) loginFailed(err error) error {
	var failure *Error
	if errors.As(err, &failure) {
		failure.final = true
		switch failure.Kind {
		case Unauthorized:
			c.refusal = err // trying again would lock the account or its second factor
		case Uncertain:
			// The request that needed the login never left.
			failure.Kind, failure.Message, failure.remedy = Unsent, "cannot log in: "+failure.Message, ""
		default:
		}
	}
	return err
}

func (c *Client) login(ctx context.Context) (*ticket, error) {
	if c.ticket != nil {
		// A ticket that is still valid renews itself with no second factor.
		renewed, err := c.requestTicket(ctx, Params{"password": string(c.ticket.Value)})
		if KindOf(err) != Unauthorized {
			return renewed, err
		}
	}
	first, err := c.requestTicket(ctx, Params{"password": c.cfg.Password})
	if err != nil || !first.NeedTFA.Bool() {
		return first, err
	}
	if c.cfg.OTP == "" {
		return nil, &Error{
			Kind: Unauthorized, Message: "the login needs a second factor",
			remedy: "set api_otp to the current code, or use api_token_id and api_token_secret, which need none",
		}
	}
	return c.requestTicket(ctx, Params{"tfa-challenge": string(first.Value), "password": "totp:" + c.cfg.OTP})
}

func (c *Client) requestTicket(ctx context.Context, params Params) (*ticket, error) {
	params["username"] = c.cfg.User
	// The wall clock, unlike the monotonic one, runs on while a laptop sleeps.
	reply := &ticket{issued: time.Now().Round(0)}
	err := c.read(ctx, request{Call: Call{http.MethodPost, "/access/ticket", params}, anonymous: true}, reply)
	if err == nil && reply.Value == "" {
		return nil, c.notPVE("its reply to a login has no ticket")
	}
	return reply, err
}

// loginRemedy guesses, since PVE gives the same answer whatever is wrong.
func (c *Client) loginRemedy(call Call) string {
	switch {
	case c.usesToken() && !strings.Contains(c.cfg.TokenID, "@"), !c.usesToken() && !strings.Contains(c.cfg.User, "@"):
		return "the user has no realm; write it in api_user or api_token_id as name@realm, such as root@pam or ansible@pve"
	case c.usesToken():
		return "check api_token_id and api_token_secret, and that neither the token nor its user has expired or is disabled"
	case call.Params["tfa-challenge"] != "":
		return "api_otp is wrong, expired or already used; for more than one task use api_token_id and api_token_secret"
	default:
		return "check api_user (and its realm) and api_password, and that the user has not expired and is not disabled"
	}
}
