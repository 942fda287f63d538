// Package locate finds the checkout and the outside programs that tests run.
package locate

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// startDir is read before a test can change the folder.
var startDir, _ = os.Getwd()

// Root returns the top folder of the checkout in which the program was started.
func Root() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("there is no go.mod above " + startDir + "; run this inside the checkout")
}

// Program returns the absolute path of a program from .tools/bin or the system. A name with a slash,
// such as "ansible-oldest/bin/ansible", is looked up under .tools alone.
// A missing program skips the test, or fails it in CI.
func Program(t testing.TB, name string) string {
	t.Helper()
	candidates := []string{filepath.Join(Root(), ".tools", name)}
	if filepath.Base(name) == name {
		// sshd is in /usr/sbin, which only root has on PATH.
		candidates = []string{filepath.Join(Root(), ".tools", "bin", name), name, "/usr/sbin/" + name}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name+" is not installed; run `make tools`")
	return ""
}

// Missing ends a test that this machine cannot run: a skip for a developer, a failure in CI.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
