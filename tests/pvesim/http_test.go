package pvesim_test

import (
	"bytes"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const formType = "application/x-www-form-urlencoded"

func TestErrorTextIsInTheBodyOnlyFrom84(t *testing.T) {
	const text = "pool 'x' does not exist"
	for version, body := range map[string]any{
		"8.3": map[string]any{"data": nil},
		"8.4": map[string]any{"data": nil, "message": text + "\n"},
	} {
		c := start(t, pvesim.Options{Version: version})
		assert.Equal(t, reply{Status: 500, Reason: text, Body: body, Closes: true}, c.do("GET", "/pools/x", nil))
		assert.Equal(t, version, c.do("GET", "/version", nil).object()["release"])
	}
}

func TestStartRefusesWhatItCannotBe(t *testing.T) {
	_, err := pvesim.Start(pvesim.Options{Version: "7.4"})
	require.ErrorContains(t, err, "no PVE 7.4")
	_, err = pvesim.Start(pvesim.Options{Nodes: 33})
	require.ErrorContains(t, err, "1 to 32 nodes")
}

func TestRequestsRefusedBeforeAnyHandler(t *testing.T) {
	c := start(t, pvesim.Options{Version: "8.3"})
	for reason, r := range map[string]struct {
		method, contentType string
		body                io.Reader
		status              int
	}{
		"method 'PATCH' not available":                      {"PATCH", "", nil, 501},
		"Unexpected content for method 'GET'":               {"GET", formType, strings.NewReader("a=1"), 501},
		"chunked transfer encoding not supported":           {"POST", formType, io.MultiReader(strings.NewReader("poolid=a")), 501},
		"for data too large":                                {"POST", formType, strings.NewReader(strings.Repeat("a", 64<<10+1)), 501},
		"upload 'Content-Type 'text/plain' not implemented": {"POST", "text/plain", strings.NewReader("poolid=a"), 506},
	} {
		got, err := c.send(r.method, "/pools", r.contentType, r.body)
		require.NoError(t, err)
		assert.Equal(t, reply{Status: r.status, Reason: reason, Body: "", Closes: true}, got)
	}
	assert.Empty(t, c.do("GET", "/pools", nil).column("poolid"))
}

func TestFormsAreReadAsPVEReadsThem(t *testing.T) {
	c := start(t, pvesim.Options{})
	for _, r := range []struct{ pool, query, body, comment string }{
		{"semicolon", "", "poolid=semicolon;comment=a+b%3Bc", "a b;c"},
		{"equals", "", "poolid=equals&comment=a=b", "a"},
		{"percent", "", "poolid=percent&comment=100%", "100%"},
		{"query", "?comment=query", "poolid=query&comment=body", "query"},
	} {
		_, err := c.send("POST", "/pools"+r.query, formType, strings.NewReader(r.body))
		require.NoError(t, err)
		assert.Equal(t, r.comment, c.do("GET", "/pools/"+r.pool, nil).object()["comment"])
	}
}

func TestAConnectionServesAHundredRequests(t *testing.T) {
	c := start(t, pvesim.Options{})
	for i := 1; i <= 100; i++ {
		require.Equal(t, i == 100, c.do("GET", "/version", nil).Closes, "request %d", i)
	}
}

func TestRequestsAreRecordedAndLogged(t *testing.T) {
	var log bytes.Buffer
	c := start(t, pvesim.Options{Log: &log})
	c.do("GET", "/version", nil)
	c.sim.ResetRequests()
	c.call("POST", "/pools", params{"poolid": "a"})
	c.do("POST", "/pools", params{"poolid": "a"})
	assert.Equal(t, []pvesim.Request{{Method: "POST", Path: "/pools", Params: url.Values{"poolid": {"a"}}, Status: 500}}, c.sim.Requests())
	assert.Equal(t, "GET /version\nPOST /pools\n", log.String())
}

func TestTransportFaults(t *testing.T) {
	for fault, want := range map[pvesim.Fault]struct {
		status int
		runs   bool
	}{pvesim.Refuse: {0, false}, pvesim.LoseReply: {0, true}, pvesim.Status595: {595, false}, pvesim.Status596: {596, true}} {
		c := start(t, pvesim.Options{})
		got, err := c.under(fault, "POST", "/pools", params{"poolid": "a"})
		assert.Equal(t, want.status == 0, err != nil)
		assert.Equal(t, want.status, got.Status)
		assert.Equal(t, want.status, c.sim.Requests()[0].Status)
		assert.Equal(t, want.runs, len(c.do("GET", "/pools", nil).column("poolid")) == 1)
	}
}
