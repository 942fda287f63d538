package files

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

var snippet = args{"name": "web.yaml", "content": "#cloud-config\nhostname: web\n"}

func TestTheSameBytesFromAnySourceAreNoChange(t *testing.T) {
	b := parallel(t)
	b.withOpenSSH()
	data := append([]byte("\ufeff"), text(1)...)
	b.converge(args{"name": "web.yaml", "src": b.local("source", data), "_idem_src_name": `files\user.yml`}, "upload")
	b.holds("real:snippets/web.yaml", data)
	b.settled(args{"name": "web.yaml", "content": string(data)})
	b.settled(args{"name": "web.yaml", "url": b.web.serve("x", data)})
	require.Equal(t, "real:snippets/user.yml", b.run(args{"src": b.local("source", data), "_idem_src_name": `files\user.yml`}).Text("volume"))
}

func TestAPinnedSnippetNeedsItsURLOnlyToChange(t *testing.T) {
	b := parallel(t).withSFTP()
	b.converge(args{"url": b.web.serve("v.yml", text(1)), "checksum": checksum(text(1))}, "upload")
	task := args{"url": b.web.serve("v.yml", text(2)), "checksum": checksum(text(2))}
	require.Contains(t, b.converge(task, "upload").Text("diff.prepared"), "+ hostname: wéb2")
	b.web.takeDownloads()
	require.Equal(t, "checksum", b.settled(task).Text("compared_by"))
	require.Zero(t, b.web.takeDownloads())
}

func TestAStoragesOwnSnippetFolderIsUsed(t *testing.T) {
	b := parallel(t).withSFTP()
	b.Do("POST", "/storage", "storage=own", "type=dir", "path=/srv/own", "content=snippets", "content-dirs=snippets=custom/ci")
	b.converge(with(snippet, args{"storage": "own"}), "upload")
	require.FileExists(t, b.HostPath("pve1", "/srv/own/custom/ci/web.yaml"))
	b.Do("POST", "/storage", "storage=isos", "type=dir", "path=/srv/isos", "content=iso,snippets", "content-dirs=iso=cds")
	b.converge(with(snippet, args{"storage": "isos"}), "upload")
	require.FileExists(t, b.HostPath("pve1", "/srv/isos/snippets/web.yaml"))
}

func TestASnippetsEditShowsAsLines(t *testing.T) {
	b := parallel(t).withSFTP()
	require.Contains(t, b.run(snippet).Text("diff.prepared"), "+ hostname: web\n")
	diff := b.preview(with(snippet, args{"content": "#cloud-config\nhostname: www\n"})).Text("diff.prepared")
	require.Contains(t, diff, "- hostname: web\n")
	require.Contains(t, diff, "+ hostname: www\n")
	require.NotContains(t, diff, "+ #cloud-config")
	require.Contains(t, b.run(with(snippet, args{"content": "a\x00b"})).Text("diff.prepared"), "28 bytes -> 3 bytes")
}

func TestAMappingIsWrittenAsCanonicalJSON(t *testing.T) {
	b := parallel(t).withSFTP()
	b.converge(args{"name": "node.ign", "content": args{"z": []any{1, "<é>"}, "a": args{"on": true}}}, "upload")
	b.holds("local:snippets/node.ign", []byte(`{"a":{"on":true},"z":[1,"<é>"]}`))
}

func TestAnEmptyFileIsASnippet(t *testing.T) {
	b := parallel(t).withSFTP()
	b.converge(args{"src": b.local("meta-data", nil)}, "upload")
	b.holds("local:snippets/meta-data", nil)
}

func TestPermissionsOfSnippets(t *testing.T) {
	b := parallel(t)
	b.withOpenSSH()
	mode := func(task args) os.FileMode {
		info, err := os.Stat(b.path(b.run(task).Text("volume")))
		require.NoError(t, err)
		return info.Mode().Perm()
	}
	require.EqualValues(t, 0o755, mode(args{"name": "hook.sh", "content": "#!/bin/sh\n"}))
	require.EqualValues(t, 0o644, mode(snippet))
	require.NoError(t, os.Chmod(b.path("real:snippets/web.yaml"), 0o600))
	require.EqualValues(t, 0o600, mode(with(snippet, args{"content": "password: x"})))
}

func TestAFailedSFTPWriteKeepsTheOldSnippet(t *testing.T) {
	t.Parallel()
	for _, request := range []string{"write", "posix-rename"} {
		b := newBench(t, pvesim.Options{})
		b.withOpenSSH("ForceCommand internal-sftp -P " + request)
		b.plant("real:snippets/web.yaml", text(1))
		b.refused(snippet, "cannot write")
	}
}

func TestSSHByPassword(t *testing.T) {
	b := parallel(t).withSFTP()
	delete(b.Login, "PROXMOX_SSH_KEY_FILE")
	require.NotContains(t, fmt.Sprint(b.refused(with(snippet, args{"ssh_password": "PLANTED"}), "refused the SSH login", "check the password")), "PLANTED")
	b.converge(with(snippet, args{"ssh_password": b.Login["PVESIM_ROOT_PASSWORD"]}), "upload")
}

func TestASnippetGoesToItsNode(t *testing.T) {
	t.Parallel()
	b := newBench(t, pvesim.Options{Nodes: 2}).withSFTP()
	astray := b.Run(b.file(with(snippet, args{"node": "pve2", "name": "astray.yaml"})), false)
	require.True(t, astray.Failed())
	require.Contains(t, astray.Text("msg"), "ssh_host")
	require.NoFileExists(t, b.pathOn("pve1", "local:snippets/astray.yaml"))

	delete(b.Login, "PROXMOX_SSH_HOST")
	b.converge(with(snippet, args{"node": "pve2"}), "upload")
	require.FileExists(t, b.pathOn("pve2", "local:snippets/web.yaml"))
	require.NoFileExists(t, b.pathOn("pve1", "local:snippets/web.yaml"))
}

func TestNoSnippetGoesToAMachineWithoutTheStoragesFolder(t *testing.T) {
	b := parallel(t)
	for name, value := range pvesim.New(t, pvesim.Options{}).Env() { // another machine's SSH server stands for the proxy's
		if strings.HasPrefix(name, "PROXMOX_SSH_") && name != "PROXMOX_SSH_HOST" {
			b.Login[name] = value
		}
	}
	const folder = "/srv/far"
	b.Do("POST", "/storage", "storage=far", "type=dir", "path="+folder, "content=snippets")
	for _, check := range []bool{true, false} {
		b.Refused(b.file(with(snippet, args{"storage": "far"})), check, "ssh_host: ", "has no folder "+folder, "reverse proxy")
	}
}

func TestAMissingSnippetsFolderIsMade(t *testing.T) {
	b := parallel(t)
	b.withOpenSSH()
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "/storage") { // the last request before the write
			_ = os.Remove(b.path("real:snippets/"))
		}
		return pvesim.None
	})
	b.converge(snippet, "upload")
}
