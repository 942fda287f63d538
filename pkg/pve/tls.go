package pve

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
)

const whereIsFingerprint = "`pvenode cert info` on the node"

// tlsConfig leaves the system's roots to crypto/tls, which loads them only if it has to verify against them.
func (cfg Config) tlsConfig() (*tls.Config, error) {
	pin, err := parseFingerprint(cfg.Fingerprint)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
		InsecureSkipVerify: cfg.Insecure || pin != nil && cfg.CAPath == "", // the pin stands in for an authority
	}
	if cfg.CAPath != "" {
		if config.RootCAs, err = loadAuthorities(cfg.CAPath); err != nil {
			return nil, err
		}
	}
	if pin != nil {
		// Unlike VerifyPeerCertificate, this also runs for a resumed session.
		config.VerifyConnection = func(state tls.ConnectionState) error { return checkPin(state.PeerCertificates[0], pin) }
	}
	return config, nil
}

func parseFingerprint(s string) ([]byte, error) {
	if s == "" {
		return nil, nil
	}
	// openssl prints "sha256 Fingerprint=AB:CD:...".
	digits := s[strings.LastIndex(s, "=")+1:]
	pin, err := hex.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(digits, ":", "")), ""))
	if err != nil || len(pin) != sha256.Size {
		return nil, errors.New("api_fingerprint: must be a SHA-256 fingerprint, 32 pairs of hex digits; " +
			"copy it from " + whereIsFingerprint)
	}
	return pin, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	const remedy = "name a copy of the cluster's /etc/pve/pve-root-ca.pem, or the PEM file of your own authority"
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("ca_path: %w; %s", err, remedy)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(pem, []byte("\uFEFF"))) {
		return nil, fmt.Errorf("ca_path: %s holds no PEM certificate; %s", path, remedy)
	}
	return pool, nil
}

func checkPin(cert *x509.Certificate, pin []byte) error {
	if sum := sha256.Sum256(cert.Raw); bytes.Equal(sum[:], pin) {
		return nil
	}
	return &Error{
		Kind:    Untrusted,
		Message: "the certificate does not match api_fingerprint; its SHA-256 fingerprint is " + fingerprint(cert),
		remedy: "each node has its own certificate, and a renewal changes it: if " + whereIsFingerprint +
			" shows this one, update api_fingerprint, or use ca_path instead",
	}
}

func (c *Client) untrusted(failure *tls.CertificateVerificationError) *Error {
	remedy := "if " + whereIsFingerprint + " shows the same, set api_fingerprint to it; " +
		"or set ca_path to a copy of /etc/pve/pve-root-ca.pem and api_host to a name in the certificate"
	if c.cfg.CAPath != "" {
		remedy = "correct ca_path or api_host; or, if " + whereIsFingerprint +
			" shows the same, set api_fingerprint to it and leave ca_path out"
	}
	return &Error{
		Kind: Untrusted,
		Message: fmt.Sprintf("the certificate of %s is not trusted (%v); its SHA-256 fingerprint is %s",
			c.root.Host, failure.Err, fingerprint(failure.UnverifiedCertificates[0])),
		remedy: remedy,
	}
}

// fingerprint is spelled as PVE shows it.
func fingerprint(cert *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(cert.Raw)), " ", ":")
}
