package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLinesOfAChecksumFile(t *testing.T) {
	fill := strings.NewReplacer("RIGHT", strings.Repeat("Ab", 32), "WRONG", strings.Repeat("0", 64), "SHORT", strings.Repeat("1", 32))
	_, file, err := ParseChecksum("SHA-256: http://127.0.0.1/v1/SHA256SUMS")
	require.NoError(t, err)
	for text, refusal := range map[string]string{
		"WRONG  b.iso\nRIGHT  a 1.iso\nWRONG  a 1.iso.sig\nWRONG  xa 1.iso":           "",
		"WRONG *b.iso\r\nRIGHT *a 1.iso\r\n":                                          "",
		"RIGHT\t./a 1.iso\nRIGHT a 1.iso":                                             "",
		"RIGHT *build/out/a 1.iso":                                                    "",
		`\RIGHT  out\\a 1.iso`:                                                        "",
		"WRONG ./a 1.iso\nRIGHT ./gtk/a 1.iso\nWRONG ./xen/a 1.iso":                   "",
		"MD5 (a 1.iso) = SHORT\nSHA3-256 (a 1.iso) = WRONG\nSHA256 (a 1.iso) = RIGHT": "",
		"SHA2-256(./a 1.iso)= RIGHT":                                                  "",
		"RIGHT\n":                                                                     "",
		"RIGHT  -\n":                                                                  "",
		"RIGHT  stored.iso":                                                           "",
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n# a 1.iso: 9 bytes\nSHA256 (a 1.iso) = RIGHT\n" +
			"-----BEGIN PGP SIGNATURE-----\n\niQIzBAEBCAAdFiEE\n=abcd\n-----END PGP SIGNATURE-----\n": "",

		"":                                   "has no sha256 checksum for a 1.iso",
		"RIGHT  b.iso":                       "has no sha256",
		"SHORT  a 1.iso":                     "has no sha256",
		"RIGHT\nWRONG":                       "several",
		"RIGHT  a 1.iso\nWRONG  a 1.iso":     "several",
		"RIGHT  x/a 1.iso\nWRONG  y/a 1.iso": "several",
	} {
		digest, err := file.find(fill.Replace(text), []string{"/v1/gtk/a 1.iso", "stored.iso"})
		if refusal != "" {
			require.ErrorContains(t, err, refusal, text)
			continue
		}
		require.NoError(t, err, text)
		require.EqualValues(t, "sha256:"+strings.Repeat("ab", 32), digest, text)
	}
}
