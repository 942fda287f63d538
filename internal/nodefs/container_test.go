package nodefs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
)

func TestRawLinesGoBeforeTheFirstSection(t *testing.T) {
	const sections = "\n[pve:pending]\ncores: 2\n\n[before]\nlxc.cap.drop: old\n"
	drop := func(values ...string) cluster.RawEdit { return cluster.RawEdit{Key: "lxc.cap.drop", Values: values} }
	for name, test := range map[string]struct {
		before string
		edit   cluster.RawEdit
		after  string
	}{
		"added":            {"arch: amd64\n" + sections, drop("a", ""), "arch: amd64\nlxc.cap.drop: a\nlxc.cap.drop:\n" + sections},
		"removed":          {"lxc.cap.drop = a\nlxc.cap.dropped: b\n" + sections, drop(), "lxc.cap.dropped: b\n" + sections},
		"in the old place": {"lxc.cap.drop: a\nlxc.arch: x\nlxc.cap.drop: b\nlxc.kmsg: 0\n", drop("c", "d", "e"), "lxc.cap.drop: c\nlxc.arch: x\nlxc.cap.drop: d\nlxc.cap.drop: e\nlxc.kmsg: 0\n"},
		"no last newline":  {"#caf\xe9\r\narch: amd64", drop("a"), "#caf\xe9\r\narch: amd64\nlxc.cap.drop: a\n"},
		"no section":       {"[not a section]\narch: amd64\n", drop("a"), "[not a section]\narch: amd64\nlxc.cap.drop: a\n"},
		"first":            {"arch: amd64\nlxc.kmsg: 0\n", cluster.RawEdit{Key: "lxc.include", Values: []string{"/a"}, GoesFirst: true}, "arch: amd64\nlxc.include: /a\nlxc.kmsg: 0\n"},
	} {
		assert.Equal(t, test.after, withRawLines(test.before, []cluster.RawEdit{test.edit}), name)
	}
}

func configWith(t *testing.T, text string) ContainerConfig {
	t.Helper()
	folder := t.TempDir()
	config := ContainerConfig{Path: filepath.Join(folder, "100.conf"), Lock: filepath.Join(folder, "100.lock")}
	require.NoError(t, os.WriteFile(config.Path, []byte(text), 0o600))
	return config
}

func TestARawLineReachesTheFileAsText(t *testing.T) {
	for where, files := range bothWays(t) {
		config := configWith(t, "arch: amd64\n")
		value := "sh -c 'echo \"$HOME\"; `touch " + config.Path + ".ran`' %s \\n"
		edits := []cluster.RawEdit{{Key: "lxc.hook.mount", Values: []string{value}}}
		require.ErrorIs(t, config.Edit(t.Context(), files, "another digest", edits), ErrChanged, where)
		require.NoError(t, config.Edit(t.Context(), files, cluster.DigestOf([]byte("arch: amd64\n")), edits), where)
		file, err := os.ReadFile(config.Path)
		require.NoError(t, err)
		assert.Equal(t, "arch: amd64\nlxc.hook.mount: "+value+"\n", string(file), where)
		assert.NoFileExists(t, config.Path+".ran", where)
	}
}

// writeAsPVE adds a line to the description, and is slow between its read and its write.
func writeAsPVE(config ContainerConfig, line string) error {
	lock := flock.New(config.Lock)
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	file, err := os.ReadFile(config.Path)
	time.Sleep(20 * time.Millisecond)
	return errors.Join(err, os.WriteFile(config.Path+".tmp", append([]byte(line), file...), 0o600), os.Rename(config.Path+".tmp", config.Path))
}

func TestNoWriteIsLostBesideAWriterThatHoldsTheLock(t *testing.T) {
	const rounds, snapshot = 8, "\n[before]\narch: amd64\n"
	files, config := logIn(t, loginTo(t)), configWith(t, "arch: amd64\n"+snapshot)
	var description, raw strings.Builder
	for i := range rounds {
		var pve errgroup.Group
		pve.Go(func() error { return writeAsPVE(config, "#note\n") })
		edits := []cluster.RawEdit{{Key: fmt.Sprint("lxc.net.", i, ".type"), Values: []string{"empty"}}}
		err := ErrChanged
		for errors.Is(err, ErrChanged) {
			file, _ := os.ReadFile(config.Path)
			err = config.Edit(t.Context(), files, cluster.DigestOf(file), edits)
		}
		require.NoError(t, errors.Join(err, pve.Wait()))
		description.WriteString("#note\n")
		raw.WriteString(edits[0].Key + ": empty\n")
	}
	file, err := os.ReadFile(config.Path)
	require.NoError(t, err)
	assert.Equal(t, description.String()+"arch: amd64\n"+raw.String()+snapshot, string(file))
}
