package source

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFileThatChangesWhileItIsSentFails(t *testing.T) {
	for _, edited := range []string{"abd", "ab", "abcd"} {
		path := filepath.Join(t.TempDir(), "a")
		require.NoError(t, os.WriteFile(path, []byte("abc"), 0o600))
		payload, err := (&Source{Path: path, Label: "a", Checksum: "md5:900150983cd24fb0d6963f7d28e17f72"}).Load(t.Context(), nil, nil)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(edited), 0o600))
		_, err = io.ReadAll(payload.Checked(t.Context()))
		require.ErrorContains(t, err, "changed while it was being read", edited)
		require.NoError(t, payload.Close())
	}
}

func FuzzParseDigest(f *testing.F) {
	for _, seed := range []string{"", ":", "MD5: " + strings.Repeat("A", 32), strings.Repeat("0", 64), "sha1:" + strings.Repeat("0", 64)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if digest, err := ParseDigest(text); err == nil {
			require.Len(t, digest.Hex(), 2*NewHasher(digest.Algorithm()).Size())
			require.Contains(t, strings.ToLower(text), digest.Hex())
		}
	})
}
