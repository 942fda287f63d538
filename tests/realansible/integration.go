package realansible

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// IntegrationConfig returns an integration_config.yml that names the simulator.
func IntegrationConfig(sim *Simulator) ([]byte, error) {
	return json.Marshal(map[string]any{
		"pve_connection":      sim.Options(),
		"pve_node":            "pve1",
		"pve_vmid_range":      "9000-9099",
		"pve_disk_storage":    "local-lvm",
		"pve_qcow2_storage":   "nfs",
		"pve_file_storage":    "local",
		"pve_test_ha":         true,
		"pve_bridge":          "vmbr0",
		"pve_ostemplate":      "local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst",
		"pve_cloud_image_url": sim.FileURL("cloud.qcow2"),
	})
}

// Integration runs `ansible-test integration` in the staged collection: all targets, unless some are named.
func Integration(ctx context.Context, ansible Ansible, config []byte, targets ...string) (Run, error) {
	configFile := filepath.Join(ansible.Collection(), "tests", "integration", "integration_config.yml")
	if err := os.WriteFile(configFile, config, 0o600); err != nil {
		return Run{}, err
	}
	defer os.Remove(configFile) // it holds a token
	return ansible.Test(ctx, append([]string{"integration", "--local", "--continue-on-error"}, targets...)...)
}

// Collection returns the folder of idem.pve itself.
func (a Ansible) Collection() string {
	return filepath.Join(a.Collections, "ansible_collections", "idem", "pve")
}

// Test runs ansible-test in the staged collection.
func (a Ansible) Test(ctx context.Context, args ...string) (Run, error) {
	a.WorkDir = a.Collection()
	// ansible-test asks git for the files, and the checkout's own repository ignores the stage.
	if output, err := exec.CommandContext(ctx, "git", "init", a.Collection()).CombinedOutput(); err != nil {
		return Run{}, fmt.Errorf("git init: %w: %s", err, output)
	}
	return a.Run(ctx, "ansible-test", args...)
}
