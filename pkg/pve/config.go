package pve

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	defaultPort           = 8006
	defaultRequestTimeout = 45 * time.Second // PVE gives up on a hop after 30 s, and its answer says more
	defaultMaxRequests    = 8
	defaultRetryFor       = 15 * time.Second
	apiRoot               = "/api2/json"
)

// Config says how to reach PVE and log in. Errors name its fields by the modules' options, such as api_host.
type Config struct {
	// Host is a name or address, with or without a port, or an https URL.
	Host string
	// Port applies if Host has none. The default is 8006, or 443 for a URL.
	Port int

	// User (name@realm), Password and the one-time code OTP are used if there is no token.
	User, Password, OTP string
	// TokenID is user@realm!name, or only the name if User is set.
	TokenID, TokenSecret string

	// Insecure accepts a certificate that no authority vouches for. A Fingerprint is still checked.
	Insecure bool
	// CAPath is a PEM file of the authorities to trust instead of the system's.
	CAPath string
	// Fingerprint is the SHA-256 of the one certificate to accept, in hex with or without colons.
	Fingerprint string

	// RequestTimeout limits one request, and how long an upload may stall. The default is 45 s.
	RequestTimeout time.Duration
	// TaskTimeout limits the wait for one task. The default is no limit.
	TaskTimeout time.Duration
	// MaxRequests is how many requests may be in flight at once. The default is 8.
	MaxRequests int
	// ShareLimitWith, if set, is a client whose MaxRequests then holds for the requests of both together.
	ShareLimitWith *Client
	// RetryFor is how long a read is repeated after its first transient fault. The default is 15 s.
	// It gets three tries however long they take.
	RetryFor time.Duration

	// Debug gets a line per request: method, path, status and time, but no parameters.
	Debug io.Writer
	// OnTask is told about once a second what a long task last logged.
	// It is called from the goroutine that waits for that task.
	OnTask func(task UPID, lastLogLine string)
}

func (cfg Config) checkLimits() error {
	switch {
	case cfg.Port < 0 || cfg.Port > 65535:
		return errors.New("api_port: must be between 1 and 65535; Proxmox listens on 8006")
	case cfg.RequestTimeout < 0:
		return errors.New("api_timeout: must not be negative")
	case cfg.TaskTimeout < 0:
		return errors.New("timeout: must not be negative")
	case cfg.MaxRequests < 0 || cfg.RetryFor < 0:
		return errors.New("neither MaxRequests nor RetryFor may be negative")
	}
	return nil
}

// endpoint is the API's root URL. Its errors never quote Host, which may hold a password.
func (cfg Config) endpoint() (*url.URL, error) {
	const forms = "write it as pve.example.org, pve.example.org:8006 or https://pve.example.org:8006"
	host, _, _ := strings.Cut(strings.TrimSpace(cfg.Host), "#")
	if host == "" {
		return nil, errors.New("api_host: is missing; give the name or address of a Proxmox node, or set PROXMOX_HOST")
	}
	if strings.Contains(cfg.Host, "@") {
		return nil, errors.New("api_host: must not hold credentials; " +
			"give them as api_token_id and api_token_secret, or api_user and api_password")
	}
	port := cmp.Or(cfg.Port, defaultPort)
	if addr, err := netip.ParseAddr(host); err == nil {
		return apiURL(addr.String(), port), nil
	}
	if strings.Contains(host, "://") {
		port = cmp.Or(cfg.Port, 443)
	} else {
		host = "https://" + host
	}
	parsed, err := url.Parse(host)
	if err != nil || parsed.Hostname() == "" {
		return nil, errors.New("api_host: is not a host name, address or URL; " + forms)
	}
	if parsed.Scheme != "https" {
		return nil, errors.New("api_host: Proxmox serves its API only over https; " + forms)
	}
	if path := strings.TrimRight(parsed.Path, "/"); path != "" && path != apiRoot {
		return nil, errors.New("api_host: must not have a path; " + forms)
	}
	if parsed.Port() != "" {
		if port, err = strconv.Atoi(parsed.Port()); err != nil || port < 1 || port > 65535 {
			return nil, errors.New("api_host: its port must be between 1 and 65535; Proxmox listens on 8006")
		}
	}
	return apiURL(parsed.Hostname(), port), nil
}

func apiURL(host string, port int) *url.URL {
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(host, strconv.Itoa(port)), Path: apiRoot}
}
