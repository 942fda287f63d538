package module

import (
	"time"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

// Connection holds the options that every module accepts, so that module_defaults can set them for all.
var Connection = option.Table{
	{Name: "api_host", Type: option.String, Env: "PROXMOX_HOST", Required: true,
		Doc: "Any node of the cluster, as a host, host:port or URL."},
	{Name: "api_port", Type: option.Int, Env: "PROXMOX_PORT", Range: "1..65535",
		Doc: "The port of the API, if api_host has none. Without either it is 8006, but 443 if api_host is a URL."},
	{Name: "api_user", Type: option.String, Env: "PROXMOX_USER",
		Doc: "The user with its realm, such as ansible@pve."},
	{Name: "api_password", Type: option.Verbatim, Env: "PROXMOX_PASSWORD", Secret: true,
		Doc: "The user's password. A token wins over it."},
	{Name: "api_otp", Type: option.String, Env: "PROXMOX_OTP", Secret: true,
		Doc: "The current TOTP code, if the user has a second factor."},
	{Name: "api_token_id", Type: option.String, Env: "PROXMOX_TOKEN_ID",
		Doc: "The name of an API token of api_user, or the full user@realm!name."},
	{Name: "api_token_secret", Type: option.String, Env: "PROXMOX_TOKEN_SECRET", Secret: true,
		Doc: "The token's secret."},
	{Name: "validate_certs", Type: option.Bool, Env: "PROXMOX_VALIDATE_CERTS", Default: "true",
		Doc: "Verify the API's certificate. Prefer api_fingerprint or ca_path to turning this off."},
	{Name: "ca_path", Type: option.LocalPath, Env: "PROXMOX_CA_PATH",
		Doc: "A PEM file with the CA to trust, such as a copy of /etc/pve/pve-root-ca.pem."},
	{Name: "api_fingerprint", Type: option.String, Env: "PROXMOX_FINGERPRINT",
		Doc: "The SHA-256 fingerprint of the one certificate to trust."},
	{Name: "api_timeout", Type: option.Int, Range: "1..86400",
		Doc: "Seconds to wait for the answer to one request."},
	{Name: "timeout", Type: option.Int, Range: "1..31536000",
		Doc: "Seconds to wait for one of PVE's tasks, such as a clone, or for a download. By default there is no limit."},
	{Name: "ssh_host", Type: option.String, Env: "PROXMOX_SSH_HOST",
		Doc: "Where to reach the node by SSH, for snippets and raw lxc lines. By default api_host if that is the node, else the node's address."},
	{Name: "ssh_port", Type: option.Int, Env: "PROXMOX_SSH_PORT", Range: "1..65535", Default: "22",
		Doc: "The node's SSH port."},
	{Name: "ssh_user", Type: option.String, Env: "PROXMOX_SSH_USER", Default: "root",
		Doc: "The SSH user, who must be able to write the storage's snippets folder, and be root for raw lxc lines."},
	{Name: "ssh_key_file", Type: option.LocalPath, Env: "PROXMOX_SSH_KEY_FILE",
		Doc: "A private key for SSH. The SSH agent is tried too."},
	{Name: "ssh_password", Type: option.Verbatim, Env: "PROXMOX_SSH_PASSWORD", Secret: true,
		Doc: "The SSH user's password."},
	{Name: "ssh_known_hosts", Type: option.LocalPath, Env: "PROXMOX_SSH_KNOWN_HOSTS",
		Doc: "The known_hosts file that has the node's key. By default ~/.ssh/known_hosts."},
}

// ClientConfig returns the client's settings for decoded arguments.
func ClientConfig(args option.Values) pve.Config {
	return pve.Config{
		Host: args.Str("api_host"), Port: args.Int("api_port"),
		User: args.Str("api_user"), Password: args.Str("api_password"), OTP: args.Str("api_otp"),
		TokenID: args.Str("api_token_id"), TokenSecret: args.Str("api_token_secret"),
		Insecure: !args.Bool("validate_certs"), CAPath: args.Str("ca_path"), Fingerprint: args.Str("api_fingerprint"),
		RequestTimeout: time.Duration(args.Int("api_timeout")) * time.Second,
		TaskTimeout:    time.Duration(args.Int("timeout")) * time.Second,
	}
}
