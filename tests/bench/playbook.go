package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"time"
)

// The disk and the NIC of every VM, in PVE's notation, which both sides take.
const (
	disk    = "local-lvm:1"
	network = "virtio,bridge=vmbr0"
)

type object = map[string]any

// A side is one way to write the task that ensures a VM.
type side struct {
	name, module string
	args         func(c *cluster, guest int) object
	environment  func(c *cluster) object
	oneTask      bool // the module is `site`, and args are those of an entry
}

func vmArgs(guest int, more object) object {
	args := object{"name": guestName(guest), "node": "pve1", "cores": 2, "memory": 2048}
	maps.Copy(args, more)
	return args
}

func ourVM(guest int) object {
	return vmArgs(guest, object{"disks": object{"scsi0": disk}, "networks": object{"net0": network}})
}

func withLogin(c *cluster, args object) object {
	env := c.Env()
	maps.Copy(args, object{
		"api_host": net.JoinHostPort(env["PROXMOX_HOST"], env["PROXMOX_PORT"]), "api_user": env["PROXMOX_USER"],
		"api_token_id": env["PROXMOX_TOKEN_ID"], "api_token_secret": env["PROXMOX_TOKEN_SECRET"], "validate_certs": true,
	})
	return args
}

func trusting(variable string) func(*cluster) object {
	return func(c *cluster) object { return object{variable: c.Env()["PROXMOX_CA_PATH"]} }
}

func (l *lab) ours() side {
	args := func(c *cluster, guest int) object { return withLogin(c, ourVM(guest)) }
	return side{name: "idem.pve", module: "idem.pve.vm", args: args, environment: trusting("PROXMOX_CA_PATH")}
}

func (l *lab) ourSite() side {
	args := func(_ *cluster, guest int) object { return ourVM(guest) }
	return side{name: "idem.pve", module: "idem.pve.site", args: args, environment: trusting("PROXMOX_CA_PATH"), oneTask: true}
}

// entries returns a site with a VM for each of the first guests.
func entries(guests int, vm func(guest int) object) []object {
	all := make([]object, guests)
	for i := range all {
		all[i] = object{"vm": vm(i)}
	}
	return all
}

func (l *lab) theirs() side {
	args := func(c *cluster, guest int) object {
		return withLogin(c, vmArgs(guest, object{"scsi": object{"scsi0": disk}, "net": object{"net0": network}}))
	}
	return side{name: "rival", module: rival + ".proxmox_kvm", args: args, environment: trusting("REQUESTS_CA_BUNDLE")}
}

// floor is Ansible's own overhead.
func (l *lab) floor() side {
	args := func(_ *cluster, guest int) object { return object{"msg": guestName(guest)} }
	return side{name: "`debug`", module: "ansible.builtin.debug", args: args, environment: func(*cluster) object { return object{} }}
}

// localHost has no pipelining, which is Ansible's default and on a local connection the rival's faster setting.
var localHost = object{"ansible_connection": "local"}

// A playbook ensures the first guests. All of its tasks must change something, or none.
type playbook struct {
	side
	host    object // inventory variables
	guests  int
	changes bool
}

func (p playbook) tasks(c *cluster) []object {
	args := func(guest int) object { return p.args(c, guest) }
	if p.oneTask {
		return []object{{p.module: withLogin(c, object{"entries": entries(p.guests, args)})}}
	}
	tasks := make([]object, p.guests)
	for i := range tasks {
		tasks[i] = object{p.module: args(i)}
	}
	return tasks
}

// play times a whole run of ansible-playbook, and returns its requests.
func (l *lab) play(ctx context.Context, c *cluster, p playbook) (time.Duration, trace, error) {
	tasks := p.tasks(c)
	file, err := l.writeJSON("play.yml", []object{{"hosts": "target", "gather_facts": false, "environment": p.environment(c), "tasks": tasks}})
	if err != nil {
		return 0, nil, err
	}
	inventory, err := l.writeJSON("inventory.json", object{"all": object{
		"hosts": object{"target": p.host}, "vars": object{"ansible_python_interpreter": filepath.Join(l.ansible.Bin, "python")},
	}})
	if err != nil {
		return 0, nil, err
	}
	c.drain()
	started := time.Now()
	run, err := l.ansible.Run(ctx, "ansible-playbook", "--inventory", inventory, file)
	took := time.Since(started)
	if err != nil {
		return 0, nil, err
	}
	changed := 0
	if p.changes {
		changed = len(tasks)
	}
	if recap := fmt.Sprintf(": ok=%d changed=%d unreachable=0 failed=0 ", len(tasks), changed); !strings.Contains(strings.Join(strings.Fields(run.Output), " "), recap) {
		return 0, nil, fmt.Errorf("the recap does not say %q\n%s", recap, run.Output)
	}
	return took, c.drain(), nil
}
