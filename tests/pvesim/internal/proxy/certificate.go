package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"time"
)

// Identity is a node's certificate and the cluster's own authority that signed it.
type Identity struct {
	Certificate  tls.Certificate // without the authority, which PVE does not send
	AuthorityPEM []byte
	Fingerprint  string // SHA-256, as PVE shows it
}

// NewIdentity makes an authority and a certificate for the node's name, for loopback and for ip.
func NewIdentity(node string, ip net.IP) (Identity, error) {
	authority, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Proxmox Virtual Environment", Organization: []string{"PVE Cluster Manager CA"}},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return Identity{}, err
	}
	leaf, err := issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: node, Organization: []string{"Proxmox Virtual Environment"}},
		DNSNames: []string{"localhost", node}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback, ip},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, authority)
	if err != nil {
		return Identity{}, err
	}
	return Identity{
		Certificate:  *leaf,
		AuthorityPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}),
		Fingerprint:  strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(leaf.Leaf.Raw)), " ", ":"),
	}, nil
}

// issue signs a certificate for a new key; without a signer it signs itself.
func issue(template *x509.Certificate, signer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
