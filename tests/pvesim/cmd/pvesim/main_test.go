package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServeAnnouncesItselfAndCleansUp(t *testing.T) {
	file := filepath.Join(t.TempDir(), "sim.env")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- serve(ctx, flags{Env: file}) }()
	var env []byte
	require.Eventually(t, func() bool {
		var err error
		env, err = os.ReadFile(file)
		return err == nil
	}, time.Minute, time.Millisecond)

	assert.Regexp(t, `^((PROXMOX|PVESIM)_[A-Z_]+=.+\n){13}$`, string(env))
	assert.Contains(t, string(env), "PROXMOX_HOST=127.0.0.1\n")
	authority := string(regexp.MustCompile(`PROXMOX_CA_PATH=(.+)`).FindSubmatch(env)[1])
	assert.FileExists(t, authority)
	stop()
	require.NoError(t, <-served)
	assert.NoFileExists(t, authority)
}
