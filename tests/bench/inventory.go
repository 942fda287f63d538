package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const inventorySize = 1000

// A source is an inventory plugin with its settings.
type source struct {
	file     string // each plugin has its own ending
	settings object
	proof    string // a variable that each host must have
}

func ourSource(c *cluster, details ...string) source {
	s := source{"bench.pve.yml", withLogin(c, object{"plugin": "idem.pve.inventory", "ca_path": c.Env()["PROXMOX_CA_PATH"]}), "pve_vmid"}
	if details != nil {
		s.settings["details"], s.proof = details, "pve_config"
	}
	return s
}

func theirSource(c *cluster) source {
	env := c.Env()
	return source{"bench.proxmox.yml", object{
		"plugin": rival + ".proxmox", "url": "https://" + net.JoinHostPort(env["PROXMOX_HOST"], env["PROXMOX_PORT"]),
		"user": env["PROXMOX_USER"], "token_id": env["PROXMOX_TOKEN_ID"], "token_secret": env["PROXMOX_TOKEN_SECRET"],
		"validate_certs": true, "want_facts": true, "exclude_nodes": true,
	}, "proxmox_cores"}
}

// listHosts runs `ansible-inventory --list`, and checks that it has a host for each guest.
func (l *lab) listHosts(ctx context.Context, c *cluster, s source, guests int) (usage, error) {
	file, err := l.writeJSON(s.file, s.settings)
	if err != nil {
		return usage{}, err
	}
	ansible, output := l.ansible, filepath.Join(l.dir, "hosts.json")
	ansible.Env = []string{"REQUESTS_CA_BUNDLE=" + c.Env()["PROXMOX_CA_PATH"]}
	used, err := l.measure(ctx, c, ansible.Command(ctx, "ansible-inventory", "--inventory", file, "--list", "--output", output))
	if err != nil {
		return used, err
	}
	var listed struct {
		Meta struct{ HostVars map[string]object } `json:"_meta"`
	}
	text, err := os.ReadFile(output)
	if err == nil {
		err = json.Unmarshal(text, &listed)
	}
	for i := 0; i < guests && err == nil; i++ {
		if listed.Meta.HostVars[guestName(i)][s.proof] == nil {
			err = fmt.Errorf("the inventory has no %s for %s\n%s", s.proof, guestName(i), used.output)
		}
	}
	return used, err
}

func inventory(ctx context.Context, t trial) ([]row, error) {
	guests := t.size(inventorySize)
	c, err := t.newCluster(guests, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	brief, err := t.listHosts(ctx, c, ourSource(c), guests) // it also fills Python's caches
	if err != nil {
		return nil, err
	}
	var ours, theirs usage
	contend := func(name string, s source, last *usage) contender {
		return contender{name, func() (_ time.Duration, err error) {
			*last, err = t.listHosts(ctx, c, s, guests)
			return last.took, err
		}}
	}
	our, their, err := t.againstOneRound(contend("idem.pve", ourSource(c, "config"), &ours), contend("rival", theirSource(c), &theirs))
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("Inventory of %d VMs", guests)
	return []row{
		faster(work+" with their configs", our, "rival", their, 10),
		{
			work: work + " with their configs: requests", ours: strconv.Itoa(len(ours.seen)), against: fmt.Sprintf("rival: %d", len(theirs.seen)),
			target: "at most 1.1 a guest", met: 10*len(ours.seen) <= 11*guests,
		},
		{work: work + " without details: requests", ours: strconv.Itoa(len(brief.seen)), target: "at most 3 for one node", met: len(brief.seen) <= 3},
	}, nil
}
