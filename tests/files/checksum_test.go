package files

import (
	"crypto/sha256"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"idem.pve/internal/option"
)

// sums publishes a SHA256SUMS that lists data under name, and returns the value for checksum.
func (w *web) sums(name string, data []byte) string {
	return "sha256:" + w.serve("SHA256SUMS", fmt.Appendf(nil, "%x *other.iso\r\n%x *%s\r\n", sha256.Sum256(nil), sha256.Sum256(data), name))
}

func TestAChecksumFileDecidesWhatIsStored(t *testing.T) {
	b := parallel(t)
	task := args{"url": b.web.serve("v1/netinst.iso", blob(1)), "name": "tools.iso", "checksum": b.web.sums("netinst.iso", blob(1))}
	require.Equal(t, checksum(blob(1)), b.preview(task)["checksum"])
	r, sent := b.Converge(b.file(task))
	require.Equal(t, checksum(blob(1)), r["checksum"])
	require.Contains(t, sent[0], "checksum="+strings.TrimPrefix(checksum(blob(1)), "sha256:"))
	b.web.takeDownloads()
	require.Equal(t, checksum(blob(1)), b.settled(task)["checksum"])
	require.Equal(t, 1, b.web.takeDownloads(), "the checksum file alone")

	b.web.sums("netinst.iso", blob(2))
	require.Empty(t, b.refused(task, "checksum: mismatch")["checksum"])
	b.web.serve("v1/netinst.iso", blob(2))
	require.Equal(t, checksum(blob(2)), b.converge(task, "upload")["checksum"])
	b.holds(toolsISO, blob(2))

	b.web.locked(func() { clear(b.web.files) })
	b.refused(task, "checksum: cannot read "+b.web.URL+"/SHA256SUMS", "404")
	require.Equal(t, option.Unknown, b.preview(task)["checksum"], "an earlier task may publish it")
	require.Empty(t, b.converge(with(task, args{"state": "absent"}), "delete")["checksum"])
}

func TestTheResultHasTheChecksumOfTheSourceAsPublished(t *testing.T) {
	b := parallel(t)
	packed := pack(".gz", rawDisk(1))
	for want, task := range map[string]args{
		checksum(packed):  {"src": b.local("a.raw.gz", packed), "checksum": b.web.sums("a.raw.gz", packed)},
		checksum(blob(1)): {"src": b.local("a.iso", blob(1)), "checksum": strings.ToUpper(checksum(blob(1)))},
		"":                {"src": b.local("b.iso", blob(1))},
	} {
		require.Equal(t, []any{want, want, want}, []any{b.preview(task)["checksum"], b.run(task)["checksum"], b.settled(task)["checksum"]})
	}
	require.Regexp(t, `^sha512:[0-9a-f]{128}$`, b.converge(args{"appliance": "debian-13-standard"}, "download")["checksum"])
}

func TestAChecksumFileThatDoesNotServeIsRefused(t *testing.T) {
	b := parallel(t)
	task := args{"src": b.local("tools.iso", blob(1))}
	withUser := strings.Replace(b.web.sums("else.iso", blob(1)), "://", "://me:PLANTED@", 1)
	for msg, sum := range map[string]string{
		"has no sha256 checksum for tools.iso": withUser + "?token=PLANTED",
		"web page":                             "sha256:" + b.web.serve("login", page),
		"http:// or https://":                  "sha256:ftp://me:PLANTED@127.0.0.1/SHA256SUMS",
		"with one of md5":                      "crc32:" + b.web.URL + "/SHA256SUMS",
	} {
		require.NotContains(t, fmt.Sprint(b.refused(with(task, args{"checksum": sum}), "checksum: ", msg)), "PLANTED")
	}

	secure := httptest.NewTLSServer(b.web)
	defer secure.Close()
	task["checksum"] = strings.Replace(b.web.sums("tools.iso", blob(1)), b.web.URL, secure.URL, 1)
	b.refused(task, "verify_certificates")
	b.uploads(with(task, args{"verify_certificates": false}), toolsISO, blob(1))
}
