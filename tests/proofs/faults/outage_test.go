package faults_test

import (
	"io"
	"maps"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

// relay puts a port between the modules and the API. While down is set, it hangs up on new connections before TLS.
func (w *witness) relay(down *atomic.Bool) (refused *atomic.Int32) {
	ctx, api := w.T.Context(), net.JoinHostPort(w.Login["PROXMOX_HOST"], w.Login["PROXMOX_PORT"])
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	require.NoError(w.T, err)
	w.T.Cleanup(func() { _ = listener.Close() })
	w.Login = maps.Clone(w.Login)
	_, w.Login["PROXMOX_PORT"], _ = net.SplitHostPort(listener.Addr().String())
	refused = new(atomic.Int32)
	pass := func(client net.Conn) {
		defer client.Close()
		if down.Load() {
			refused.Add(1)
		} else if server, err := new(net.Dialer).DialContext(ctx, "tcp", api); err == nil {
			go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
			_, _ = io.Copy(client, server)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go pass(client)
		}
	}()
	return refused
}

func TestTheAPIRestartsInTheMiddleOfATask(t *testing.T) {
	t.Parallel()
	w := given(t, vm100+"}")
	var down, over atomic.Bool
	refused := w.relay(&down)
	w.Intercept(func(r pvesim.Request) pvesim.Fault {
		switch {
		case down.Load():
			return pvesim.Refuse // which ends the connections that were open
		case r.Method == http.MethodGet || over.Swap(true):
			return pvesim.None
		}
		down.Store(true)
		time.AfterFunc(4*time.Second, func() { down.Store(false) })
		return pvesim.LoseReply
	})
	result := w.succeeds("disk: {guest: g, slot: scsi1, storage: nfs, size: 1G}")
	require.Equal(t, []string{"update scsi1"}, result.Steps())
	require.Len(t, w.Volumes(), 2)
	require.Less(t, refused.Load(), int32(20), "the pauses must grow")
}
