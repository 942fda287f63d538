package files

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"idem.pve/tests/sshd"
)

func TestHostKeysAreVerified(t *testing.T) {
	b := parallel(t)
	server := b.withOpenSSH()
	unknown := b.refused(with(snippet, args{"ssh_known_hosts": b.dir + "/none"}), "ssh_known_hosts:", "unknown", "SHA256:")
	b.Refused(b.file(with(snippet, args{"ssh_known_hosts": b.dir + "/none"})), true, "unknown")

	other := sshd.Start(t)
	wrongKey, err := os.ReadFile(other.KnownHosts)
	require.NoError(t, err)
	_, key, _ := strings.Cut(string(wrongKey), " ")
	_, line, _ := strings.Cut(unknown.Text("msg"), "/none: ")
	line, _, _ = strings.Cut(line, " (")
	host, _, _ := strings.Cut(line, " ")
	b.refused(with(snippet, args{"ssh_known_hosts": b.local("changed", []byte(host+" "+key))}), "is not the one in line 1", "ssh-keygen")
	b.refused(with(snippet, args{"ssh_key_file": other.KeyFile}), "refused the SSH login of "+server.User)

	b.converge(with(snippet, args{"ssh_known_hosts": b.local("remedied", []byte(line+"\r\n"))}), "upload")
}

func TestAHostWithSeveralKeysIsKnownByAnyOfThem(t *testing.T) {
	b := parallel(t)
	path, _ := b.hostKey("ecdsa")
	b.withOpenSSH("HostKey " + path)
	b.converge(snippet, "upload")
}

func TestACertificateAuthorityDoesNotHideAKnownKey(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		pattern           string
		certified, listed bool
	}{
		"for other hosts":        {pattern: "*.example.org", listed: true},
		"for this host":          {pattern: "*", listed: true},
		"beside another's":       {pattern: "*", certified: true, listed: true},
		"and the key is unknown": {pattern: "*"},
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			ecdsaKey, _ := b.hostKey("ecdsa")
			certifiedKey, signer := b.hostKey("certified")
			config := []string{"HostKey " + ecdsaKey}
			if tc.certified {
				config = []string{"HostKey " + certifiedKey, "HostCertificate " + b.certify(signer.PublicKey())}
			}
			server := b.withOpenSSH(config...)
			_, authority := b.hostKey("authority")
			lines := "@cert-authority " + tc.pattern + " " + string(ssh.MarshalAuthorizedKey(authority.PublicKey()))
			known, err := os.ReadFile(server.KnownHosts)
			require.NoError(t, err)
			if tc.certified {
				known = []byte(knownhosts.Line([]string{server.Address()}, signer.PublicKey()))
			}
			if !tc.listed {
				b.refused(with(snippet, args{"ssh_known_hosts": b.local("known", []byte(lines))}), "is unknown")
				return
			}
			b.converge(with(snippet, args{"ssh_known_hosts": b.local("known", append([]byte(lines), known...))}), "upload")
		})
	}
}

func TestAHostIsKnownByItsCertificate(t *testing.T) {
	b := parallel(t)
	key, signer := b.hostKey("certified")
	server := b.withOpenSSH("HostKey "+key, "HostCertificate "+b.certify(signer.PublicKey()))
	public, err := os.ReadFile(b.dir + "/signer.pub")
	require.NoError(t, err)
	line := "@cert-authority " + knownhosts.Normalize(server.Address()) + " " + string(public)
	b.converge(with(snippet, args{"ssh_known_hosts": b.local("known", []byte(line))}), "upload")
	b.refused(with(snippet, args{"ssh_known_hosts": b.local("known", []byte(line+"@revoked * "+string(public)))}), "is refused")
}

// hostKey writes a new ECDSA key, which Go's client prefers to the server's usual ed25519 key.
func (b *bench) hostKey(name string) (path string, signer ssh.Signer) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(b.T, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	require.NoError(b.T, err)
	path = b.local(name, pem.EncodeToMemory(block))
	require.NoError(b.T, os.Chmod(path, 0o600))
	signer, err = ssh.NewSignerFromKey(key)
	require.NoError(b.T, err)
	return path, signer
}

// certify writes a host certificate for key, and the public key of its new authority to signer.pub.
func (b *bench) certify(key ssh.PublicKey) (path string) {
	_, authority := b.hostKey("signer")
	b.local("signer.pub", ssh.MarshalAuthorizedKey(authority.PublicKey()))
	certificate := &ssh.Certificate{Key: key, CertType: ssh.HostCert, ValidPrincipals: []string{"127.0.0.1"}, ValidBefore: ssh.CertTimeInfinity}
	require.NoError(b.T, certificate.SignCert(rand.Reader, authority))
	return b.local("certificate", ssh.MarshalAuthorizedKey(certificate))
}
