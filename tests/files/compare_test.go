package files

import (
	"crypto/md5"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/pvesim"
)

const toolsISO = "local:iso/tools.iso"

func (b *bench) requests() (paths []string) {
	for _, request := range b.Requests() {
		paths = append(paths, request.Method+" "+request.Path)
	}
	return paths
}

func TestSomebodyElsesFileIsComparedBySizeWithATokenAlone(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	require.Equal(t, "size", b.settled(args{"src": b.local("tools.iso", blob(2))}).Text("compared_by"))
	b.converge(args{"src": b.local("tools.iso", append(blob(2), 0))}, "upload")
}

func TestPVEHashesAFileIfAChecksumIsGiven(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	url := b.web.serve("tools.iso", blob(1))
	for _, sum := range []string{strings.ToUpper(checksum(blob(1))), fmt.Sprintf("%x", md5.Sum(blob(1))), fmt.Sprintf("SHA-512: %x", sha512.Sum512(blob(1)))} {
		require.Equal(t, "checksum", b.settled(args{"url": url, "checksum": sum}).Text("compared_by"))
	}
	require.Zero(t, b.web.takeDownloads())

	b.plant("local:iso/other.iso", blob(1))
	task := args{"src": b.local("other.iso", blob(2)), "checksum": checksum(blob(2))}
	require.Equal(t, "size", b.preview(task).Text("compared_by"), "check mode starts no task")
	require.NotContains(t, strings.Join(b.requests(), "\n"), "POST")
	b.run(task)
	require.Equal(t, []string{"POST upload"}, writes(b.Writes()))
	b.holds("local:iso/other.iso", blob(2))
}

func TestTheCacheOfAPlainUploadServesATaskThatGainsAChecksum(t *testing.T) {
	b := parallel(t)
	b.converge(args{"src": b.local("tools.iso", blob(1))}, "upload")
	r := b.preview(args{"src": b.local("tools.iso", blob(1)), "checksum": checksum(blob(1))})
	require.Equal(t, []any{false, "checksum"}, []any{r.Changed(), r["compared_by"]})
	// A URL is not read for the cache's quick hash, so PVE hashes the file.
	require.Equal(t, "checksum", b.settled(args{"url": b.web.serve("tools.iso", blob(1)), "checksum": checksum(blob(1))}).Text("compared_by"))
	require.Zero(t, b.web.takeDownloads())
	b.converge(args{"src": b.local("tools.iso", blob(2)), "checksum": checksum(blob(2))}, "upload")
	b.holds(toolsISO, blob(2))
}

func TestSSHHashesAFile(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*bench){
		"OpenSSH":      func(b *bench) { b.withOpenSSH() },
		"shell alone":  func(b *bench) { b.withOpenSSH("Subsystem sftp internal-sftp -P read") },
		"SFTP account": func(b *bench) { b.withOpenSSH("ForceCommand internal-sftp") },
		"no shell":     func(b *bench) { b.withSFTP() },
	} {
		t.Run(name, func(t *testing.T) {
			b := parallel(t)
			connect(b)
			volume := b.storage + ":import/disk.raw"
			b.plant(volume, rawDisk(1))
			same := b.settled(args{"src": b.local("disk.raw", rawDisk(1))})
			require.Empty(t, same.Warnings())
			require.Equal(t, "checksum", same.Text("compared_by"))
			b.converge(args{"src": b.local("disk.raw", rawDisk(2))}, "upload")
			b.holds(volume, rawDisk(2))
		})
	}
}

func TestAFileThatIsNotTheOnePVEListsIsNotHashed(t *testing.T) {
	b := parallel(t).withSFTP()
	b.plant(toolsISO, blob(1))
	// The file's path is asked for after the list, and just before the hash.
	b.Intercept(func(r pvesim.Request) pvesim.Fault {
		if strings.HasSuffix(r.Path, "tools.iso") {
			assert.NoError(t, os.Truncate(b.path(toolsISO), 5))
		}
		return pvesim.None
	})
	r := b.run(args{"src": b.local("tools.iso", blob(1))})
	require.Equal(t, "size", r.Text("compared_by"))
	require.Contains(t, r.Text("warnings"), "it has 5 bytes where PVE lists")
	require.Empty(t, b.Writes())
}

func TestBrokenSSHOnlyCostsAnImagePrecision(t *testing.T) {
	b := parallel(t).withSFTP()
	b.plant(toolsISO, blob(1))
	r := b.settled(args{"src": b.local("tools.iso", blob(1)), "ssh_known_hosts": b.local("empty", nil)})
	require.Equal(t, "size", r.Text("compared_by"))
	require.Contains(t, r.Warnings()[0], "on the node: ssh_known_hosts: the host key")
}

func TestAnOverwriteRightAfterOursIsNotMistakenForIt(t *testing.T) {
	b := parallel(t).withSFTP()
	task := args{"src": b.local("tools.iso", blob(1))}
	for range 3 {
		require.True(t, b.run(task).Changed())
		b.holds(toolsISO, blob(1))
		b.plant(toolsISO, blob(2))
	}
}

func TestAFailedReplacementIsStillAChangeNextTime(t *testing.T) {
	b := parallel(t)
	b.run(args{"src": b.local("tools.iso", blob(1))})
	task := args{"src": b.local("tools.iso", blob(2))}
	b.failOnce("/upload", pvesim.Status595, pvesim.FailTask)
	require.True(t, b.Run(b.file(task), false).Failed())
	b.converge(task, "upload")
	b.holds(toolsISO, blob(2))
}

func TestAURLIsComparedBeforeItIsSentAgain(t *testing.T) {
	b := parallel(t)
	task := args{"url": b.web.serve("tools.iso", blob(1))}
	b.run(task)

	b.web.locked(func() { b.web.modified = time.Now().Add(-time.Hour) })
	b.web.takeDownloads()
	require.Equal(t, "checksum", b.settled(task).Text("compared_by"), "new validators, same bytes")
	b.settled(task)
	require.Equal(t, 1, b.web.takeDownloads())

	b.settled(args{"url": b.web.serve("mirror/tools.iso", blob(1))})
	b.converge(args{"url": b.web.serve("v2/tools.iso", blob(2))}, "upload")
	b.holds(toolsISO, blob(2))
}

func TestARebuiltImageIsNoticedWithoutTheCache(t *testing.T) {
	b := parallel(t)
	b.plant(toolsISO, blob(1))
	task := args{"url": b.web.serve("tools.iso", blob(2))}
	b.web.locked(func() { b.web.modified = time.Now().Add(time.Hour) })
	b.converge(task, "upload")
	b.holds(toolsISO, blob(2))

	b.plant("local:import/talos.raw", rawDisk(1))
	packed := pack(".zst", rawDisk(2))
	require.True(t, b.run(args{"url": b.web.serve("talos.raw.zst", packed), "checksum": checksum(packed)}).Changed())
	b.holds("local:import/talos.raw", rawDisk(2))
}

func TestForceSendsOncePerRun(t *testing.T) {
	b := parallel(t)
	task := args{"url": b.web.serve("tools.iso", blob(1)), "force": true}
	b.run(task)
	require.Equal(t, []string{"POST download-url"}, writes(b.Writes()))
	b.run(task)
	require.Equal(t, []string{"POST upload"}, writes(b.Writes()))
	b.holds(toolsISO, blob(1))
}

func TestAServerThatRefusesHEAD(t *testing.T) {
	b := parallel(t)
	b.web.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
		return r.Method == http.MethodHead
	})
	b.converge(args{"url": b.web.serve("tools.iso", blob(1))}, "upload")
	b.holds(toolsISO, blob(1))
}
