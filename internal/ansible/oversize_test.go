package ansible

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLimitOnValuesHoldsForEachEntryOfASite(t *testing.T) {
	const entry = `{"vm": {"name": "web", "cores": 2, "tags": ["a", "b"], "disks": {"scsi0": {"size": "8G"}}}},`
	many := strings.Repeat(entry, 10_000)
	assert.False(t, farTooMany([]byte(`{"entries": [`+many+`{}]}`)))
	assert.True(t, farTooMany([]byte(`{"disks": [`+many+`{}]}`)))
	assert.True(t, farTooMany([]byte(`{"entries": [{"vm": {"disks": [`+many+`{}]}}]}`)))
}
