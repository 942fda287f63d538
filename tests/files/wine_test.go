package files

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/locate"
	"idem.pve/tests/pvesim"
)

var programs sync.Map

// program builds the module for a system, once.
func program(t *testing.T, goos string) string {
	t.Helper()
	build, _ := programs.LoadOrStore(goos, sync.OnceValues(func() (string, error) {
		path := filepath.Join(workDir, "pve-file")
		env := []string{"CGO_ENABLED=0"}
		if goos == "windows" {
			path, env = path+".exe", append(env, "GOOS=windows", "GOARCH=amd64")
		}
		return path, execute(env, "go", "build", "-trimpath", "-o", path, "idem.pve/modules/file")
	}))
	path, err := build.(func() (string, error))()
	require.NoError(t, err)
	return path
}

// execute runs a tool, whose output matters only if it fails.
func execute(env []string, name string, arguments ...string) error {
	cmd := exec.CommandContext(context.Background(), name, arguments...)
	cmd.Env = append(os.Environ(), env...)
	if stdout, stderr, err := capture(cmd); err != nil {
		return fmt.Errorf("%s: %w: %s%s", name, err, stdout, stderr)
	}
	return nil
}

// capture collects a command's output in files. Wine's services inherit the output of the program that
// happens to start them, and would hold a pipe open until the last test has ended.
func capture(cmd *exec.Cmd) (stdout, stderr []byte, err error) {
	var files [2]*os.File
	for i := range files {
		if files[i], err = os.CreateTemp(workDir, "output"); err != nil {
			return nil, nil, err
		}
		defer files[i].Close()
	}
	cmd.Stdout, cmd.Stderr = files[0], files[1]
	err = cmd.Run()
	stdout, _ = os.ReadFile(files[0].Name())
	stderr, _ = os.ReadFile(files[1].Name())
	return stdout, stderr, err
}

var (
	winePrefix = filepath.Join(locate.Root(), ".tools", "wine-prefix")
	wineEnv    = []string{
		"WINEPREFIX=" + winePrefix, "WINEDEBUG=-all,err+all", "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=", "DISPLAY=", "LC_ALL=C.UTF-8",
		// Linux puts the C heap at a random address, and Debian's wine cannot start when that is one which Windows needs.
		// With this setting malloc does not use that heap.
		"MALLOC_MMAP_THRESHOLD_=0",
	}

	wineSetup sync.Once
	errWine   error
	stopWine  = func() {}
)

// makePrefix adds the one DLL that Go's runtime needs and wine 8 lacks.
func makePrefix(wine, linker string) error {
	if err := os.MkdirAll(winePrefix, 0o755); err != nil {
		return err
	}
	lock := flock.New(winePrefix + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	ready := filepath.Join(winePrefix, ".ready")
	if _, err := os.Stat(ready); err == nil {
		return nil
	}
	if err := execute(wineEnv, wine, "wineboot", "--init"); err != nil {
		return err
	}
	dll := filepath.Join(winePrefix, "drive_c", "windows", "system32", "bcryptprimitives.dll")
	if _, err := os.Stat(dll); err != nil {
		exports := filepath.Join(workDir, "bcryptprimitives.def")
		if err := os.WriteFile(exports, []byte("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"), 0o600); err != nil {
			return err
		}
		if err := execute(nil, linker, "--shared", "-e", "0", "-o", dll, exports); err != nil {
			return err
		}
	}
	return os.WriteFile(ready, nil, 0o600)
}

// keepWineUp runs an idle shell, as wine takes seconds to start again once its last program has ended.
func keepWineUp(wine string) error {
	idle := exec.CommandContext(context.Background(), wine, "cmd")
	idle.Env = append(os.Environ(), wineEnv...)
	input, err := idle.StdinPipe()
	if err != nil {
		return err
	}
	stopWine = func() {
		_ = input.Close()
		_ = idle.Wait()
	}
	return idle.Start()
}

func onDriveZ(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }

// onWindows starts a bench whose tasks run the real Windows program, in a new folder on C:.
func onWindows(t *testing.T) *bench {
	t.Helper()
	wine, linker := locate.Program(t, "wine"), locate.Program(t, "x86_64-w64-mingw32-ld")
	b := parallel(t)
	exe := program(t, "windows")
	wineSetup.Do(func() {
		if errWine = makePrefix(wine, linker); errWine == nil {
			errWine = keepWineUp(wine)
		}
	})
	require.NoError(t, errWine)

	drive := filepath.Join(winePrefix, "drive_c")
	var err error
	b.dir, err = os.MkdirTemp(drive, "a b ") //nolint:usetesting // it must be on drive C:
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(b.dir) })
	b.native = func(path string) string { return "C:" + strings.ReplaceAll(strings.TrimPrefix(path, drive), "/", `\`) }
	b.Program = func(env map[string]string, arguments []byte) []byte {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute) // so that a stuck wine fails one test, and the others go on
		defer cancel()
		cmd := exec.CommandContext(ctx, wine, exe, "-")
		cmd.Dir, cmd.Stdin = b.dir, bytes.NewReader(arguments)
		cmd.Env = append(append(os.Environ(), wineEnv...), "IDEM_PVE_CACHE_DIR="+b.native(filepath.Join(b.dir, "cache")))
		for name, value := range env {
			if strings.HasPrefix(value, "/") {
				value = onDriveZ(value)
			}
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		output, stderr, err := capture(cmd)
		if len(output) == 0 { // a task that fails has an exit status too, but it prints a result
			t.Errorf("the program printed no result under wine: %v: %s", err, stderr)
		}
		return output
	}
	return b
}

func TestEachSourceOnWindows(t *testing.T) {
	t.Parallel()
	eachLife(t, onWindows)
}

func TestWindowsPathsGiveTheSameVolumesAsOnLinux(t *testing.T) {
	b := onWindows(t)
	b.withOpenSSH()
	absolute := b.local("files/user.yml", text(1))
	require.Equal(t, "real:snippets/user.yml", b.converge(args{"src": `files\user.yml`}, "upload").Text("volume"))
	b.holds("real:snippets/user.yml", text(1))
	mixed := strings.Replace(absolute, `\`, "/", 1)
	for _, src := range []string{"files/user.yml", `.\files/user.yml`, absolute, mixed, strings.ReplaceAll(absolute, `\`, "/")} {
		require.Equal(t, "real:snippets/user.yml", b.settled(args{"src": src}).Text("volume"), src)
	}

	require.Equal(t, "real:iso/_.iso", b.converge(args{"src": b.local("Ü.iso", blob(1))}, "upload").Text("volume"))
	b.holds("real:iso/_.iso", blob(1))
	b.run(args{"url": b.web.serve("a.raw.gz", pack(".gz", rawDisk(1)))})
	spools, err := filepath.Glob(filepath.Join(b.dir, "cache", "files", "spool*"))
	require.NoError(t, err)
	require.Empty(t, spools, "Windows removes no file that is open")

	linux := newBench(t, pvesim.Options{})
	require.Equal(t, "local:iso/_.iso", linux.preview(args{"src": linux.local("Ü.iso", blob(1))}).Text("volume"))
}
