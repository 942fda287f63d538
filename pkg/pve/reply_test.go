package pve

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func refusal(t *testing.T, statusLine, body string) error {
	t.Helper()
	s := serve(t, func(w http.ResponseWriter, _ *http.Request, _ int) { refuse(w, statusLine, body) })
	_, err := s.client(t, Config{}).Do(t.Context(), someWrite)
	return err
}

func TestRepliesAndTasksAreClassifiedAlike(t *testing.T) {
	for kind, texts := range map[Kind][]string{
		NotFound: {
			"Configuration file 'nodes/pve1/lxc/200.conf' does not exist",
			"unable to find configuration file for VM 100 on node 'pve1'",
			"storage 'nope' does not exist",
			"unable to create CT 200 - volume 'local:vztmpl/missing.tar.zst' does not exist",
			"no such logical volume pve/vm-100-disk-9",
			"volume_size_info on 'local:iso/missing.iso' failed - no format",
		},
		Exists: {
			"unable to create VM 102 - CT 102 already exists on node 'pve1'",
			"unable to create VM 101: config file already exists",
		},
		Stale: {
			"checksum mismatch (file change by other user?)",
			"checksum missmatch (file change by other user?)",
			"detected modified configuration - file changed by other user? Try again.",
		},
		Busy: {
			"can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout",
			"cfs-lock 'storage-nfs' error: got lock request timeout",
		},
		Locked:    {"VM is locked (backup)", "CT is locked (disk)"},
		Uncertain: {"got no worker upid - start worker failed"},
		Denied:    {"Permission check failed (/storage/local, Datastore.AllocateSpace)"},
		RootOnly: {
			"only root can set 'args' config",
			"only root can modify 'serial0' config for real devices",
			"Only root can pass arbitrary filesystem paths.",
		},
		Other: {
			"checksum mismatch: got 'a' != expect 'b'",
			`Logical Volume "vm-999-data" already exists in volume group "pve"`,
			"invalid bootorder: device 'sata0' does not exist'",
			"VM quit/powerdown failed - got timeout",
		},
	} {
		for _, text := range texts {
			assert.Equal(t, text, requireKind(t, kind, refusal(t, "500 "+text, `{"data":null}`)).Message)

			_, err := serveTask(t, 0, text).client(t, Config{}).Do(t.Context(), someWrite)
			assert.Equal(t, text, requireKind(t, kind, err).Message)
		}
	}
}

func TestRefusals(t *testing.T) {
	const badParameter = "400 Parameter verification failed."
	for _, tc := range []struct {
		statusLine, body string
		kind             Kind
		want             string
	}{
		{badParameter, `{"errors":{"vmid":"VM 100 already exists"}}`, Exists, "Parameter verification failed: vmid: VM 100 already exists"},
		{badParameter, `{"errors":{"storage":"No such storage."}}`, NotFound, "storage: No such storage."},
		{badParameter, `{"errors":{"skiplock":"Only root may use this option."}}`, RootOnly, "api_user root@pam"},
		{badParameter, `{"errors":{"hostpci0":"only root@pam can set 'romfile' option"}}`, RootOnly, "romfile"},
		{badParameter, `{"errors":{"b":"two\n","a":"one\nline"}}`, Other, "a: one line; b: two (POST /nodes/pve1/qemu: 400)"},
		{"403 Permission check failed (mount point type bind is only allowed for root@pam)", "", RootOnly, "no token"},
		{"403 Permission check failed (pool 'nope' does not exist)", "", Denied, "pool 'nope'"},
		{"501 for data too large", "for data too large", Other, "for data too large (POST"},
		{"599 Too many redirections", "", Uncertain, "may have carried it out"},
	} {
		err := refusal(t, tc.statusLine, tc.body)
		requireKind(t, tc.kind, err)
		assert.ErrorContains(t, err, tc.want)
	}
}

func TestMessageComesFromReasonAndBody(t *testing.T) {
	for want, reply := range map[string][2]string{
		"first second":                       {"500 first", `{"data":null,"message":"first\nsecond\n"}`},
		"unsupported format 'qcow2'":         {"500 unsupported format 'qcow2' at /usr/share/perl5/PVE/Storage.pm line 102.", "{}"},
		"Internal Server Error: disk is bad": {"500 Internal Server Error", "disk is bad\n"},
		"the request failed":                 {"500", ""},
	} {
		assert.Equal(t, want, requireKind(t, Other, refusal(t, reply[0], reply[1])).Message)
	}
}

func TestDeniedNamesPrivilegeAndPath(t *testing.T) {
	err := refusal(t, "403 Permission check failed (/vms/100, VM.Config.Cloudinit|VM.Config.Network)", "")
	failure := requireKind(t, Denied, fmt.Errorf("wrapped: %w", err))
	assert.Equal(t, "/vms/100", failure.ACLPath)
	assert.Equal(t, "VM.Config.Cloudinit|VM.Config.Network", failure.Privilege)
	assert.Equal(t, Other, KindOf(errors.New("not ours")))
}
