package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/internal/option"
)

func TestRowsAreSound(t *testing.T) {
	for _, s := range subjects {
		assertSoundTable(t, s.name, s.options)
	}
}

func assertSoundTable(t *testing.T, path string, rows option.Table) {
	t.Helper()
	bare := 0
	for i := range rows {
		o := &rows[i]
		at := option.Join(path, o.Name)
		for _, name := range o.Names() {
			assert.True(t, rows.Find(name) == o, "%s: another row is also called %s", at, name)
		}
		if o.Bare {
			bare++
		}
		if o.Refuse == "" {
			assertSoundRow(t, at, *o)
			assertSoundTable(t, at, o.Fields)
		}
	}
	assert.LessOrEqual(t, bare, 1, "%s: bare fields", path)
}

func assertSoundRow(t *testing.T, at string, o option.Option) {
	t.Helper()
	assert.Regexp(t, `^[a-z][a-z0-9_]*$`, o.Name, at)
	assert.True(t, o.Hidden || strings.HasSuffix(o.Doc, "."), "%s: Doc must be a sentence", at)
	assert.Contains(t, []string{"", option.Always, "never", "network", "disk", "usb", "memory", "cpu"}, o.Hot, at)
	assert.Regexp(t, `^(-?[\d.]*\.\.-?[\d.]*)?$`, o.Range, at)
	assert.Regexp(t, `^(\d+\.\d+)?$`, o.Since, at)
	assert.Regexp(t, `^(\d+\.\d+)?$`, o.Until, at)
	assert.Equal(t, o.Type == option.Slots, len(o.Slots) > 0, "%s: Slots", at)
	assert.Equal(t, o.Type == option.Slots || o.Type == option.Props || o.Type == option.Group || o.Type == option.Records, len(o.Fields) > 0, "%s: Fields", at)
	assert.Equal(t, o.Pattern == "", o.Form == "", "%s: Pattern and Form go together", at)
	for choice := range o.EnumSince {
		assert.Contains(t, o.Enum, choice, at)
	}
	if _, err := regexp.Compile(o.Pattern); !assert.NoError(t, err, at) {
		return
	}
	for _, value := range append([]string{o.Implied, o.Default}, o.RootUnless...) {
		if value != "" {
			_, err := option.Table{o}.Decode(map[string]any{o.Name: value}, option.Input{})
			assert.NoError(t, err, at)
		}
	}
}
