package idem_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/pkg/idem"
)

func TestKeysAreInNaturalOrder(t *testing.T) {
	keys := idem.Keys(settings{"scsi10": "", "scsi2": "", "scsihw": ""}, nil, settings{"scsi2": "", "ide0": ""})
	assert.Equal(t, []string{"ide0", "scsi2", "scsi10", "scsihw"}, keys)
}

func TestDiffFindsAddedChangedAndRemovedKeys(t *testing.T) {
	before, after := settings{"same": "1", "changed": "1", "removed": "1"}, settings{"same": "1", "changed": "2", "added": "1"}
	assert.Equal(t, []string{"added", "changed", "removed"}, idem.Diff(before, after, func(_, a, b string) bool { return a == b }))
}
