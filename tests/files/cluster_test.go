package files

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

func TestTheNodeMayBeLeftOutWhereItMakesNoDifference(t *testing.T) {
	t.Parallel()
	b := newBench(t, pvesim.Options{Nodes: 3})
	task := args{"src": b.local("tools.iso", blob(1))}
	b.refused(task, "node: is required", "pve1, pve2, pve3")
	b.refused(with(task, args{"node": "pve9"}), "node: there is no node pve9")

	b.converge(with(task, args{"node": "pve2"}), "upload")
	require.FileExists(t, b.pathOn("pve2", toolsISO))
	require.NoFileExists(t, b.pathOn("pve1", toolsISO))

	b.Do("POST", "/storage", "storage=third", "type=dir", "path=/srv/third", "content=iso", "nodes=pve3")
	b.converge(with(task, args{"storage": "third"}), "upload")
	require.FileExists(t, b.HostPath("pve3", "/srv/third/template/iso/tools.iso"))

	b.SetNodeDown("pve2", true)
	b.storage = "nfs"
	b.converge(task, "upload")
	b.holds("nfs:iso/tools.iso", blob(1))
}

func TestAnUnfitStorageIsRefusedBeforeTheUpload(t *testing.T) {
	b := parallel(t)
	for storage, msg := range map[string]string{"nope": "no enabled storage nope", "local-lvm": "does not take vztmpl", "nfs": "or use local"} {
		b.refused(args{"storage": storage, "src": b.local("a.tar.gz", blob(1))}, "storage: ", msg)
	}
}

func TestOlderReleasesAreNamed(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"8.0", "8.3", "8.4"} {
		b := newBench(t, pvesim.Options{Version: version})
		b.refused(args{"oci": "registry.invalid/app:1"}, "oci: needs PVE 9.1", "this is "+version)
		b.refused(args{"src": b.local("a.tar", blob(1))}, "needs PVE 9.1")
		b.converge(args{"url": b.web.serve("tools.iso", blob(1))}, "download")
		for _, name := range []string{"a.qcow2", "b.img"} {
			task := args{"url": b.web.serve(name, qcow2(1)), "content_type": "import"}
			if version == "8.4" {
				b.converge(task, "download")
			} else {
				b.Refused(b.file(task), true, "content_type: ", "needs PVE 8.4", "this is "+version)
			}
		}
	}
}

func TestAFileInUseNeedsAllowing(t *testing.T) {
	b := parallel(t)
	b.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web", "ide2=local:iso/debian-12.iso,media=cdrom", "cicustom=user=local:snippets/user.yaml")
	for name, key := range map[string]string{"debian-12.iso": "ide2", "user.yaml": "cicustom"} {
		task := args{"name": name, "state": "absent"}
		b.Refused(b.file(task), true, "VM web (100) as "+key, "allow: [break_mounts]")
		b.refused(task, "allow: [break_mounts]")
		b.converge(with(task, args{"allow": []string{"break_mounts"}}), "delete")
	}
}

func TestASameSizeEditIsNoticedHoweverThePlaceIsSpelt(t *testing.T) {
	t.Parallel()
	b := newBench(t, pvesim.Options{Nodes: 2})
	b.storage = "nfs"
	for edition, place := range []args{
		{"node": "pve1"}, {"node": "pve2"}, {"api_host": "https://" + b.Login["PROXMOX_HOST"] + ":" + b.Login["PROXMOX_PORT"]},
	} {
		b.uploads(with(place, args{"src": b.local("tools.iso", blob(byte(edition)))}), "nfs:iso/tools.iso", blob(byte(edition)))
	}
}

func TestSmallTokens(t *testing.T) {
	b := parallel(t).withSFTP()
	b.web.serve("tools.iso", blob(1))
	fetch, removal := args{"url": b.web.URL + "/tools.iso"}, args{"name": "tools.iso", "state": "absent"}

	b.Cluster = b.AsToken("nobody", nil)
	b.refused(fetch, "storage: ", "Datastore.Audit", "/storage/local", "grant")

	b.Cluster = b.AsToken("auditor", map[string]string{"/storage/local": "Datastore.Audit"})
	b.Refused(b.file(fetch), true, "storage: ", "Datastore.AllocateTemplate on /storage/local", "grant")

	b.Cluster = b.AsToken("uploader", map[string]string{"/storage/local": "Datastore.Audit,Datastore.AllocateTemplate"})
	b.converge(fetch, "upload")
	b.converge(args{"appliance": "alpine-3.22-default"}, "download")
	b.converge(args{"url": b.web.serve("talos.raw.xz", pack(".xz", rawDisk(1)))}, "upload")
	b.refused(args{"oci": "registry.invalid/app:1"}, "oci: ", "Sys.AccessNetwork on /nodes/pve1")
	b.refused(removal, "state: ", "Datastore.Allocate on /storage/local")
	b.refused(snippet, "storage: ", "Datastore.Allocate")
	b.refused(args{"name": "user.yaml", "state": "absent"}, "Datastore.Allocate")

	b.Cluster = b.AsToken("manager", map[string]string{"/storage/local": "Datastore.Audit,Datastore.AllocateTemplate,Datastore.Allocate", "/nodes": "Sys.AccessNetwork"})
	b.converge(snippet, "upload")
	require.Contains(t, b.converge(removal, "delete").Warnings()[0], "VM.Audit")
	b.converge(fetch, "download")
}

func TestOneMessageNamesEveryPrivilegeThatThePlanLacks(t *testing.T) {
	b := parallel(t)
	task := args{"oci": "registry.invalid/app:1", "name": "app"}
	b.run(task)
	b.plant("local:iso/idem-spare-00000000-tools.iso", blob(1))
	root := b.Cluster

	b.Cluster = root.AsToken("auditor", map[string]string{"/storage/local": "Datastore.Audit"})
	b.settled(task)
	b.refused(with(task, args{"force": true}),
		"Datastore.AllocateTemplate on /storage/local", "Sys.AccessNetwork on /nodes/pve1", "Datastore.Allocate on /storage/local")

	b.Cluster = root.AsToken("uploader", map[string]string{"/storage/local": "Datastore.Audit,Datastore.AllocateTemplate"})
	b.refused(args{"src": b.local("tools.iso", blob(1))}, "Datastore.Allocate on /storage/local", "spare")
}

func TestATaskGoesOnIfItsPrivilegesCannotBeRead(t *testing.T) {
	b := parallel(t)
	target, err := url.Parse("https://" + b.Login["PROXMOX_HOST"] + ":" + b.Login["PROXMOX_PORT"])
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/access/permissions") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	b.Login["PROXMOX_HOST"], b.Login["PROXMOX_PORT"], b.Login["PROXMOX_CA_PATH"] = proxy.URL, "", ""
	b.uploads(args{"src": b.local("tools.iso", blob(1)), "validate_certs": false}, toolsISO, blob(1))
}
