package source

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// DefaultAlgorithm is what content is compared by if the task names no checksum.
const DefaultAlgorithm = "sha256"

// Quick is the algorithm for the cache and for noticing edits. Without the CPU's help, SHA-256 is slower than an upload.
const Quick = "xxh64"

// algorithms are those that PVE can verify.
var algorithms = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

// A Digest is "algorithm:hex" in lower case, or empty if unknown.
type Digest string

var errAlgorithm = errors.New("must be algorithm:hex or algorithm:URL, with one of md5, sha1, sha224, sha256, sha384, sha512")

// algorithmNamed returns the key in algorithms for a spelling such as SHA-256 or OpenSSL's SHA2-256, or "".
func algorithmNamed(name string) string {
	name = strings.ReplaceAll(strings.Replace(strings.ToLower(strings.TrimSpace(name)), "sha2-", "sha", 1), "-", "")
	if algorithms[name] == nil {
		return ""
	}
	return name
}

// ParseDigest reads "algorithm:hex". The algorithm may be left out, since the length tells it.
func ParseDigest(text string) (Digest, error) {
	algorithm, sum, named := strings.Cut(strings.ToLower(text), ":")
	if !named {
		algorithm, sum = "", algorithm
	}
	if algorithm = algorithmNamed(algorithm); named && algorithm == "" {
		return "", errAlgorithm
	}
	raw, err := hex.DecodeString(strings.TrimSpace(sum))
	if err != nil {
		return "", errors.New("must be algorithm:hex, such as sha256: and 64 hex digits, with nothing after it")
	}
	for name, start := range algorithms {
		if start().Size() == len(raw) && (!named || name == algorithm) {
			return Digest(name + ":" + hex.EncodeToString(raw)), nil
		}
	}
	return "", fmt.Errorf("has %d hex digits, which does not fit the algorithm; check that it was copied whole", 2*len(raw))
}

// Algorithm is the part before the colon.
func (d Digest) Algorithm() string {
	algorithm, _, _ := strings.Cut(string(d), ":")
	return algorithm
}

// Hex is the part after the colon.
func (d Digest) Hex() string {
	_, sum, _ := strings.Cut(string(d), ":")
	return sum
}

// Find returns the digest in one algorithm, or "".
func Find(digests []Digest, algorithm string) Digest {
	for _, digest := range digests {
		if digest.Algorithm() == algorithm {
			return digest
		}
	}
	return ""
}

// A Hasher is a writer that computes a Digest.
type Hasher struct {
	hash.Hash
	algorithm string
}

// NewHasher starts a digest with Quick or one of the algorithms that ParseDigest accepts.
func NewHasher(algorithm string) Hasher {
	if algorithm == Quick {
		return Hasher{xxhash.New(), Quick}
	}
	return Hasher{algorithms[algorithm](), algorithm}
}

// Digest covers what was written so far.
func (h Hasher) Digest() Digest { return Digest(h.algorithm + ":" + hex.EncodeToString(h.Sum(nil))) }

// hashers compute several digests in one pass.
type hashers []Hasher

// newHashers returns a hasher for an algorithm, and then one for Quick. That costs little, and saves a second pass if the cache has only that digest.
func newHashers(algorithm string) hashers {
	if algorithm == Quick {
		return hashers{NewHasher(Quick)}
	}
	return hashers{NewHasher(algorithm), NewHasher(Quick)}
}

func (all hashers) Write(p []byte) (int, error) {
	for _, h := range all {
		h.Write(p)
	}
	return len(p), nil
}

func (all hashers) digests() (digests []Digest) {
	for _, h := range all {
		digests = append(digests, h.Digest())
	}
	return digests
}

// Fingerprint is a one-way name for texts that may be secret.
func Fingerprint(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// A MismatchError says that a source does not have the checksum that the task gives.
type MismatchError struct {
	Source    string
	Got, Want Digest
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("checksum: mismatch: %s has %s, not %s; correct the checksum or the source", e.Source, e.Got, e.Want)
}
