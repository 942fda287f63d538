package vm

import (
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/GehirnInc/crypt"
	_ "github.com/GehirnInc/crypt/md5_crypt" // each registers a kind of hash that PVE may have stored
	"github.com/GehirnInc/crypt/sha256_crypt"
	_ "github.com/GehirnInc/crypt/sha512_crypt"
	"golang.org/x/crypto/bcrypt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/guest/plan"
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

const (
	passwordKey = "cipassword"
	// pveMask is what PVE shows in place of the password.
	pveMask = "**********"
)

// keptHash matches the hashes that PVE stores as they are. It hashes any other kind again.
var keptHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$(?:[156]|2[ay])(\$.+){2}`) })

func checkPassword(t *task.Task, problems *option.Problems) {
	s := t.Settings[passwordKey]
	if s == nil || s.Remove {
		return
	}
	given := s.Text
	switch {
	case given == pveMask || given == option.Mask:
		problems.Addf(s.Path, "is the mask that stands for a password, not the password; give the real one or leave it out")
	case strings.ContainsFunc(given, unicode.IsControl):
		problems.Addf(s.Path, "holds a line break or control character, which nobody can type at a login; remove it, for instance with `| trim`")
	case strings.HasPrefix(given, "$y$") || strings.HasPrefix(given, "$2b$"):
		problems.Addf(s.Path, "is a kind of hash that PVE would hash again; give the plain password, or a $6$ hash")
	}
}

// passwordMatches reports whether PVE's stored value, a hash or plain text, is the password that the task gives.
func passwordMatches(given, stored string) bool {
	switch {
	case stored == given || stored == strings.TrimSpace(given):
		return true
	case crypt.IsHashSupported(stored):
		return crypt.NewFromHash(stored).Verify(stored, []byte(given)) == nil
	}
	return bcrypt.CompareHashAndPassword([]byte(stored), []byte(given)) == nil
}

// passwordEdit writes the password only if it differs, as a new salt would give the guest a new instance ID.
func passwordEdit(b *plan.Builder, s *task.Setting) (plan.Edit, bool) {
	before, needsPlain := "", isWindows(b.Wanted("ostype")) && !keptHash().MatchString(s.Text)
	if stored := b.Guest().Value(passwordKey); stored != "" {
		before = option.Mask
		if stored == pveMask {
			var err error
			if stored, err = storedPassword(b.Guest()); errors.Is(err, cluster.ErrUnanswered) {
				return plan.Edit{}, false
			}
		}
		// Where it cannot be read it is set once: on a new clone or restored VM, that means over the original's.
		inherited := b.History().HasAction(model.ActionClone, model.ActionRestore) && !b.History().Write(passwordKey)
		isSurelyHashed := needsPlain && becomesWindows(b)
		if stored == "" && !inherited && !isSurelyHashed {
			b.Warn("cloud_init.password is set but cannot be read, so a new one would go unnoticed; grant VM.Config.Cloudinit on the VM to compare it")
			return plan.Edit{}, false
		}
		if stored != "" && passwordMatches(s.Text, stored) && (!needsPlain || !keptHash().MatchString(stored)) {
			return plan.Edit{}, false
		}
	}
	send := s.Text
	// PVE would store it plain at creation, so we hash it. Windows' cloudbase-init takes no hash.
	if !needsPlain && !keptHash().MatchString(send) {
		send, _ = sha256_crypt.New().Generate([]byte(send), []byte("$5$"+rand.Text()[:16])) // fails only on a bad salt
	}
	e := plan.SetTo(passwordKey, send)
	e.Hot, e.Privilege, e.Changes = true, s.Row.Privilege, []idem.Change{{Path: s.Path, Before: before, After: option.Mask + " (new)"}}
	if g := b.Guest(); needsPlain && g.IsUp() && !isWindows(g.Current["ostype"]) {
		e.NeedsStop = "`ostype` to take effect, as PVE hashes the password until then and Windows takes no hash"
	}
	return e, true
}

// becomesWindows reports whether this run gives the VM a Windows ostype in place of another, and has not written the password yet.
func becomesWindows(b *plan.Builder) bool {
	isWritten := b.History().Write(passwordKey) || b.History().HasAction(model.ActionCreate)
	return isWindows(b.Wanted("ostype")) && !isWindows(b.InEffectAtFirst("ostype")) && !isWritten
}

// passwordAwaitsOSType reports whether PVE would hash the plain password among the edits, as it goes by the ostype before them.
func passwordAwaitsOSType(b *plan.Builder, edits []plan.Edit) bool {
	return isWindows(b.Wanted("ostype")) && !isWindows(b.Guest().Current["ostype"]) &&
		slices.ContainsFunc(edits, func(e plan.Edit) bool { return e.Key == passwordKey && !e.Deletes() && !keptHash().MatchString(e.Send) })
}

// reviewPassword warns of a hash on a Windows VM that the task cannot put right.
func reviewPassword(r plan.Review) {
	switch s := r.Task.Settings[passwordKey]; {
	case !isWindows(r.Config["ostype"]) || r.Config[passwordKey] == "":
	case s != nil && keptHash().MatchString(s.Text):
		r.Warn("cloud_init.password is a hash, which Windows takes for the password itself; give the plain one")
	case s == nil && r.Planned().Write("ostype") && becomesWindows(r.Builder):
		r.Warn("cloud_init.password may be stored as a hash, which Windows takes for the password itself; give it again beside `ostype`")
	}
}

// storedPassword reads the password from the user data that PVE generates, the one place that shows it. "" means unreadable.
func storedPassword(g *model.State) (string, error) {
	origin, _ := g.OriginInPVE()
	if origin == nil {
		return "", nil
	}
	dump, err := cluster.Reply[string](cluster.Activity, origin.Path("cloudinit", "dump"), pve.Params{"type": "user"}).Ask(g.Answers)
	for line := range strings.Lines(dump) {
		if stored, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "password: "); ok && stored != pveMask {
			stored, _ = cluster.Decode(passwordKey, stored)
			return stored, nil
		}
	}
	return "", err
}

func isWindows(ostype string) bool { return strings.HasPrefix(ostype, "w") }
