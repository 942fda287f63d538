package faults_test

import (
	"crypto/tls"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

// behindProxy puts a reverse proxy before the cluster, which answers the first request for each method and path
// with a status of its own, unless the method is spared. The request runs all the same if forwarded is set.
func (w *witness) behindProxy(status int, forwarded bool, spared ...string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: net.JoinHostPort(w.Login["PROXMOX_HOST"], w.Login["PROXMOX_PORT"])})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	var seen sync.Map
	front := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || slices.Contains(spared, r.Method) {
			proxy.ServeHTTP(reply, r)
			return
		}
		if forwarded {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		reply.WriteHeader(status)
		_, _ = io.WriteString(reply, "<html>try again later")
	}))
	w.T.Cleanup(front.Close)
	maps.Copy(w.Login, map[string]string{
		"PROXMOX_HOST": front.URL, "PROXMOX_PORT": "", "PROXMOX_CA_PATH": "", "PROXMOX_VALIDATE_CERTS": "false",
	})
}

func TestAProxysErrorsAreSurvived(t *testing.T) {
	t.Parallel()
	for _, s := range subjects() {
		if !slices.Contains([]string{"2-container", "4-cloud-image", "5-disk-tasks", "destroy-a-vm", "remove-a-file"}, s.name) {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			b := s.record(t)
			for status, forwarded := range map[int]bool{http.StatusTooManyRequests: false, 521: false, 524: true} {
				w, task := s.start(t), 0
				w.behindProxy(status, forwarded)
				require.NoError(t, s.play(w.Cluster, func(next moduletest.Task) moduletest.Result {
					result := w.run(next)
					require.Equal(t, b.results[task].Steps(), result.Steps(), "%d: %s", status, result.Text("msg"))
					require.Equal(t, b.states[task], w.state(), status)
					task++
					return result
				}), status)
			}
		})
	}
}

func TestAWriteThatRanBehindAProxysTimeoutIsAChange(t *testing.T) {
	t.Parallel()
	for module, tc := range map[string]struct{ given, path string }{"vm": {oneDisk, "qemu"}, "container": {oneMount, "lxc"}} {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			w := drill(module, module+": {vmid: 100, node: pve1, "+tc.given+"}").start(t)
			w.behindProxy(524, true, http.MethodGet)
			change := moduletest.Parse(module + ": {vmid: 100, cores: 2}")
			result := w.run(change)
			assert.Equal(t, []string{"PUT " + tc.path + "/100/config cores=2"}, w.Writes())
			assert.Equal(t, "2", w.Config(100)["cores"])
			assert.True(t, result.Changed(), "changed")
			assert.False(t, result.Failed(), result.Text("msg"))
			w.Settled(change)
		})
	}
}
