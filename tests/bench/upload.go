package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const uploadSize = 2 << 30

func upload(ctx context.Context, t trial) ([]row, error) {
	c, err := t.newCluster(0, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	source := filepath.Join(t.dir, "large.iso")
	defer os.Remove(source)
	want, err := writeNoise(source)
	if err != nil {
		return nil, err
	}
	takeAway := func() error {
		stored := c.HostPath("pve1", "/var/lib/vz/template/iso/large.iso")
		got, err := checksum(stored)
		if err == nil && got != want {
			err = errors.New("the stored file differs from the source")
		}
		return errors.Join(err, os.Remove(stored))
	}
	byCurl := contender{"curl", func() (time.Duration, error) {
		took, err := curl(ctx, c, source)
		if err != nil {
			return 0, err
		}
		return took, takeAway()
	}}
	// The first upload would also pay for memory that the page cache has never used.
	if _, err := byCurl.run(); err != nil {
		return nil, fmt.Errorf("curl: %w", err)
	}
	var megabytes series
	times, err := interleave(t.rounds, contender{"idem.pve", func() (time.Duration, error) {
		used, err := t.idemPVE(ctx, c, "file", "apply", "storage=local", "src="+source)
		if err != nil {
			return 0, err
		}
		megabytes = append(megabytes, used.megabytes)
		return used.took, takeAway()
	}}, byCurl)
	if err != nil {
		return nil, err
	}
	rate := func(times series) string { return fmt.Sprintf("%.0f MB/s", uploadSize/1e6/times.median()) }
	shares := times[1].over(times[0])
	return []row{
		{
			work: "Upload of 2 GiB", ours: rate(times[0]), against: "curl: " + rate(times[1]), ratio: shares.spread("%.2fx") + " the rate",
			target: "at least 0.8x", met: shares.median() >= 0.8,
		},
		{work: "Upload of 2 GiB: peak memory", ours: fmt.Sprintf("%.0f MB", slices.Max(megabytes)), target: "under 50 MB", met: slices.Max(megabytes) < 50},
	}, nil
}

// curl's time includes PVE's task that puts the file in its place, as ours does.
func curl(ctx context.Context, c *cluster, source string) (time.Duration, error) {
	env := c.Env()
	cmd := exec.CommandContext(ctx, "curl", "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert", env["PROXMOX_CA_PATH"],
		"--header", "@-", "--form", "content=iso", "--form", "filename=@"+source,
		"https://"+net.JoinHostPort(env["PROXMOX_HOST"], env["PROXMOX_PORT"])+"/api2/json/nodes/pve1/storage/local/upload")
	// With Expect, curl would wait a second for an answer that never comes.
	cmd.Stdin = strings.NewReader(fmt.Sprintf("Authorization: PVEAPIToken=%s!%s=%s\nExpect:\n",
		env["PROXMOX_USER"], env["PROXMOX_TOKEN_ID"], env["PROXMOX_TOKEN_SECRET"]))
	started := time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, output)
	}
	c.Idle()
	return time.Since(started), nil
}

// writeNoise makes a file that has no holes and does not compress, and returns its checksum.
func writeNoise(path string) (uint32, error) {
	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	sum := crc32.NewIEEE()
	_, err = io.CopyN(io.MultiWriter(file, sum), rand.NewChaCha8([32]byte{}), uploadSize)
	return sum.Sum32(), errors.Join(err, file.Sync(), file.Close())
}

func checksum(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return sum.Sum32(), err
}
