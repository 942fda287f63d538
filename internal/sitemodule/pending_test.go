package sitemodule_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

func TestAnEntrysPendingChangeIsAWarningOfTheTask(t *testing.T) {
	t.Parallel()
	c := moduletest.New(t, pvesim.Options{})
	c.Converge(moduletest.Parse("vm: {name: web, vmid: 100, state: started}"))
	task, want := site("vm: {name: web, memory: 8G}"), []string{"VM web (100): pending until a restart: memory"}
	assert.Equal(t, want, c.Run(task, false).Warnings())
	assert.Equal(t, want, c.Settled(task).Warnings())
}
