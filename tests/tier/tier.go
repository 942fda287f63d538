// Package tier decides how much of a large set of cases runs: a sample in `make test`, and all in `make soak`.
package tier

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"os"
	"runtime/debug"
	"strings"
)

// Soak reports whether this is the long form of the tests.
func Soak() bool { return os.Getenv("IDEM_SOAK") != "" }

// Whole reports whether no sample is taken: in a soak, and when -run names subtests, which must then not be left out.
// The flags must have been parsed.
func Whole() bool { return Soak() || strings.Contains(flag.Lookup("test.run").Value.String(), "/") }

// OneIn reports whether the named case is in a sample of about one in n. The sample is the same on every run,
// and IDEM_SEED chooses another.
func OneIn(n uint32, name string) bool {
	sum := sha256.Sum256([]byte(os.Getenv("IDEM_SEED") + name))
	return Whole() || binary.BigEndian.Uint32(sum[:])%n == 0
}

// Economize is for the TestMain of a package that runs thousands of tasks in process. Each task makes new TLS
// connections, whose post-quantum key exchange is Go's code and not ours, and leaves garbage in a tiny heap.
func Economize() {
	_ = os.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tlsmlkem=0")
	debug.SetGCPercent(400)
}
