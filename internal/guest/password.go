package guest

import (
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/GehirnInc/crypt"
	_ "github.com/GehirnInc/crypt/md5_crypt" // each registers a kind of hash that PVE may have stored
	"github.com/GehirnInc/crypt/sha256_crypt"
	_ "github.com/GehirnInc/crypt/sha512_crypt"
	"golang.org/x/crypto/bcrypt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

const (
	passwordKey = "cipassword"
	// pveMask is what PVE shows in place of the password.
	pveMask = "**********"
)

// A password is a cloud-init password as the task gives it: plain, or already hashed.
type password struct {
	given string
	// hash is what a Linux guest is sent. We hash it ourselves, as PVE stores it plain at creation.
	hash func() string
}

// keptHash matches the hashes that PVE stores as they are. It hashes any other kind again.
var keptHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`) })

func (d *Desired) readPassword(problems *option.Problems) {
	s := d.settings[passwordKey]
	if s == nil || s.remove {
		return
	}
	given := s.text
	switch {
	case given == pveMask || given == option.Mask:
		problems.Addf(s.path, "is the mask that stands for a password, not the password; give the real one or leave it out")
	case strings.ContainsFunc(given, unicode.IsControl):
		problems.Addf(s.path, "holds a line break or control character, which nobody can type at a login; remove it, for instance with `| trim`")
	case strings.HasPrefix(given, "$y$") || strings.HasPrefix(given, "$2b$"):
		problems.Addf(s.path, "is a kind of hash that PVE would hash again; give the plain password, or a $6$ hash")
	}
	d.password = &password{given: given, hash: sync.OnceValue(func() string {
		if keptHash().MatchString(given) {
			return given
		}
		hash, _ := sha256_crypt.New().Generate([]byte(given), []byte("$5$"+rand.Text()[:16])) // fails only on a bad salt
		return hash
	})}
}

// matches reports whether PVE's stored value, a hash or plain text, is this password.
func (pw *password) matches(stored string) bool {
	switch {
	case stored == pw.given || stored == strings.TrimSpace(pw.given):
		return true
	case crypt.IsHashSupported(stored):
		return crypt.NewFromHash(stored).Verify(stored, []byte(pw.given)) == nil
	}
	return bcrypt.CompareHashAndPassword([]byte(stored), []byte(pw.given)) == nil
}

// passwordEdit writes the password only if it differs: a new salt would give the guest a new instance ID.
func (p *planner) passwordEdit(s *setting) (edit, bool) {
	g, before := p.guest, ""
	if stored := g.Value(passwordKey); stored != "" {
		before = option.Mask
		if stored == pveMask {
			var err error
			if stored, err = p.storedPassword(); errors.Is(err, errUnasked) {
				return edit{}, false
			}
		}
		// Where it cannot be read it is set once: on a new clone, that means over the source's.
		inherited := p.did("clone") && !p.wrote(func(w *write) bool { return w.password })
		if stored == "" && !inherited {
			p.warn("cloud_init.password is set but cannot be read, so a new one would go unnoticed; grant VM.Config.Cloudinit on the VM to compare it")
			return edit{}, false
		}
		if stored != "" && p.password.matches(stored) {
			return edit{}, false
		}
	}
	send := p.password.given // Windows' cloudbase-init takes no hash
	if !IsWindows(p.wanted("ostype")) {
		send = p.password.hash()
	}
	return edit{key: passwordKey, path: s.path, send: send, result: send, hot: true, privilege: s.row.Privilege,
		changes: []idem.Change{{Path: s.path, Before: before, After: option.Mask + " (new)"}}}, true
}

// storedPassword reads the password from the user data that PVE generates, the one place that shows it. "" means unreadable.
func (p *planner) storedPassword() (string, error) {
	g := p.guest.origin
	if g == nil {
		g = &p.live.guest.Guest
	}
	dump, err := p.userData(*g)
	for line := range strings.Lines(dump) {
		if stored, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "password: "); ok && stored != pveMask {
			stored, _ = cluster.Decode(passwordKey, stored)
			return stored, nil
		}
	}
	return "", err
}

// IsWindows reports whether an ostype is one of Windows'.
func IsWindows(ostype string) bool { return strings.HasPrefix(ostype, "w") }
