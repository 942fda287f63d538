package pve

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHostSpellings(t *testing.T) {
	for _, tc := range []struct {
		host string
		port int
		want string
	}{
		{"pve", 0, "pve:8006"}, {" pve\r\n", 9, "pve:9"}, {"pve:7", 9, "pve:7"}, {"pve:7/", 0, "pve:7"},
		{"::1", 0, "[::1]:8006"}, {"[::1]", 0, "[::1]:8006"}, {"[::1]:7", 0, "[::1]:7"}, {"fe80::1%eth0", 0, "[fe80::1%25eth0]:8006"},
		{"https://pve", 0, "pve:443"}, {"https://pve", 9, "pve:9"}, {"HTTPS://pve:8006/api2/json/", 0, "pve:8006"},
		{"https://pve:8006/#v1:0:=qemu%2F100:4:::::::", 0, "pve:8006"},
	} {
		client := connect(t, tc.host, Config{Port: tc.port})
		assert.Equal(t, "https://"+tc.want+"/api2/json", client.root.String(), tc.host)
	}
	assert.Equal(t, "::1", connect(t, "[::1]:7", Config{}).Host())
}

func TestBadConfig(t *testing.T) {
	for _, tc := range []struct {
		cfg  Config
		want string
	}{
		{Config{}, "api_host: is missing"},
		{Config{}, "api_token_id: no credentials"},
		{Config{Host: "http://pve"}, "only over https"},
		{Config{Host: "https://root:hush@pve"}, "must not hold credentials"},
		{Config{Host: "root:hush#/@pve"}, "must not hold credentials"},
		{Config{Host: "pve:hush"}, "api_host: is not a host"},
		{Config{Host: "a b"}, "api_host: is not a host"},
		{Config{Host: "pve:70000"}, "api_host: its port"},
		{Config{Host: "pve/api2/extjs"}, "must not have a path"},
		{Config{Port: -1}, "api_port"},
		{Config{RequestTimeout: -1}, "api_timeout"},
		{Config{Password: "hush"}, "api_user: is missing"},
		{Config{TokenSecret: "hush"}, "api_token_id: is missing"},
		{Config{TokenID: "a@pve!ci"}, "api_token_secret: is missing"},
		{Config{TokenID: "a@pve!ci=hush"}, "belongs in api_token_secret"},
		{Config{TokenID: "ci", TokenSecret: "hush"}, "or set api_user"},
		{Config{TokenID: "a@pve!hush\nX: y", TokenSecret: "hush"}, "is not a token's ID"},
		{Config{TokenID: "a@pve!ci", TokenSecret: "hush\nX: y"}, "api_token_secret: holds a blank"},
		{Config{Fingerprint: "AB:CD"}, "api_fingerprint"},
		{Config{CAPath: filepath.Join(t.TempDir(), "missing")}, "ca_path"},
		{Config{CAPath: "config_test.go"}, "no PEM certificate"},
	} {
		_, err := New(tc.cfg)
		require.ErrorContains(t, err, tc.want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestTrust(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, nil) })
	pin, wrongPin := fingerprint(s.Certificate()), strings.Repeat("00", 32)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	require.NoError(t, os.WriteFile(ca, []byte("\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))

	for _, cfg := range []Config{{}, {Fingerprint: wrongPin}, {Fingerprint: wrongPin, Insecure: true}, {Fingerprint: wrongPin, CAPath: ca}} {
		_, err := connect(t, s.URL, cfg).Do(t.Context(), someWrite)
		requireKind(t, Untrusted, err)
		for _, want := range []string{pin, "api_fingerprint", "ca_path"} {
			assert.ErrorContains(t, err, want)
		}
	}
	wrongName := strings.Replace(s.URL, "127.0.0.1", "localhost", 1)
	requireKind(t, Untrusted, connect(t, wrongName, Config{CAPath: ca}).Get(t.Context(), "/version", nil, nil))
	require.Empty(t, s.requests())

	for _, cfg := range []Config{
		{Insecure: true}, {CAPath: ca}, {Fingerprint: pin}, {Fingerprint: pin, CAPath: ca},
		{Fingerprint: strings.ToLower(strings.ReplaceAll(pin, ":", ""))}, {Fingerprint: "sha256 Fingerprint=" + pin + "\n"},
	} {
		assert.NoError(t, connect(t, s.URL, cfg).Get(t.Context(), "/version", nil, nil), "%+v", cfg)
	}
}

func TestSecondConnectionResumesTheSession(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		w.Header().Set("Connection", "close")
		answer(w, r.TLS.DidResume)
	})
	client := s.client(t, Config{})
	for _, want := range []bool{false, true} {
		var resumed bool
		require.NoError(t, client.Get(t.Context(), "/version", nil, &resumed))
		assert.Equal(t, want, resumed)
	}
}

// net/http reads HTTPS_PROXY once per process and never applies it to loopback, so the proxy is set directly.
func TestProxyCarriesThePinAndItsRefusalIsUnsent(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { answer(w, nil) })
	through := func(reply string) *Client {
		proxy := listen(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1024))
			target, err := net.Dial("tcp", s.Listener.Addr().String())
			if err != nil {
				return
			}
			defer target.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 "+reply+"\r\n\r\n")
			go func() { _, _ = io.Copy(conn, target) }()
			_, _ = io.Copy(target, conn)
		})
		client := s.client(t, Config{})
		require.NotNil(t, client.transport.Proxy)
		client.transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy})
		return client
	}
	_, err := through("403 Forbidden").Do(t.Context(), someWrite)
	requireKind(t, Unsent, err)
	_, err = through("200 OK").Do(t.Context(), someWrite)
	require.NoError(t, err)
	assert.Len(t, s.requests(), 1)
}
