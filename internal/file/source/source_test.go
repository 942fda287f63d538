package source

import (
	"bytes"
	"compress/gzip"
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
		_, err = io.ReadAll(payload.Reader(t.Context()))
		require.ErrorContains(t, err, "changed while it was being read", edited)
		require.NoError(t, payload.Close())
	}
}

func TestOnePassGivesTheChecksumAndTheQuickDigest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a")
	require.NoError(t, os.WriteFile(path, []byte("abc"), 0o600))
	payload, err := (&Source{Path: path, Checksum: "md5:900150983cd24fb0d6963f7d28e17f72"}).Load(t.Context(), nil, nil)
	require.NoError(t, err)
	require.NoError(t, payload.Close()) // a second pass would now fail
	digest, err := payload.Digest(t.Context(), Quick)
	require.NoError(t, err)
	require.EqualValues(t, "xxh64:44bc2cf5ad770999", digest)
}

func TestAPackedFileMustStayWhatWasHashed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.gz")
	write := func(text string) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, text)
		require.NoError(t, w.Close())
		require.NoError(t, os.WriteFile(path, packed.Bytes(), 0o600))
	}
	source := &Source{Path: path, Packing: ".gz"}
	write("old")
	_, err := source.Sum(t.Context())
	require.NoError(t, err)
	write("new")
	_, err = source.Load(t.Context(), t.TempDir, NoProgress)
	require.ErrorIs(t, err, errChanged)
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
