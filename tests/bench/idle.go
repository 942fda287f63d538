package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"idem.pve/tests/sshd"
)

const idleTasks = 50

// idle times playbooks with nothing to do. One untimed task of each side first fills Python's caches
// and, over SSH, opens the connection and installs our program on the target.
func (t trial) idle(ctx context.Context, host object, sides ...side) ([]series, error) {
	c, err := t.newCluster(idleTasks, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	var contenders []contender
	for _, s := range sides {
		if _, _, err := t.play(ctx, c, playbook{side: s, host: host, guests: 1}); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		contenders = append(contenders, contender{s.name, func() (time.Duration, error) {
			took, seen, err := t.play(ctx, c, playbook{side: s, host: host, guests: idleTasks})
			if err != nil || s.module == t.floor().module {
				return took, err
			}
			return took, seen.onlyRead(idleTasks)
		}})
	}
	return interleave(t.rounds, contenders...)
}

func idleLocal(ctx context.Context, t trial) ([]row, error) {
	times, err := t.idle(ctx, localHost, t.ours(), t.theirs(), t.floor())
	if err != nil {
		return nil, err
	}
	var goal, limit float64
	if t.latency == 0 {
		goal, limit = 10, 1.5
	}
	work := fmt.Sprintf("%d tasks with nothing to do, local", idleTasks)
	return []row{
		faster(work, times[0], t.theirs().name, times[1], goal),
		within(work, "%.2f s", times[0], t.floor().name, times[2], limit),
	}, nil
}

func idleOverSSH(ctx context.Context, t trial) ([]row, error) {
	dir, err := os.MkdirTemp(t.dir, "")
	if err != nil {
		return nil, err
	}
	server, err := sshd.Launch(ctx, "/usr/sbin/sshd", dir)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	times, err := t.idle(ctx, object{
		"ansible_host": server.Host, "ansible_port": server.Port, "ansible_user": server.User,
		"ansible_ssh_private_key_file": server.KeyFile, "ansible_control_path_dir": dir,
		"ansible_ssh_args":   "-F none -o ControlMaster=auto -o ControlPersist=10s -o UserKnownHostsFile=" + server.KnownHosts,
		"ansible_pipelining": true, // the rival's faster setting over SSH
	}, t.ours(), t.theirs())
	if err != nil {
		return nil, err
	}
	return []row{faster(fmt.Sprintf("%d tasks with nothing to do, over SSH", idleTasks), times[0], t.theirs().name, times[1], 3)}, nil
}

func requests(ctx context.Context, t trial) ([]row, error) {
	c, err := t.newCluster(idleTasks, 0)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	var seen [2]trace
	for i, s := range []side{t.ours(), t.theirs()} {
		if _, seen[i], err = t.play(ctx, c, playbook{side: s, host: localHost, guests: 1}); err == nil {
			err = seen[i].onlyRead(1)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
	}
	tell := func(seen trace) string { return fmt.Sprintf("%d in %d round trips", len(seen), seen.waves(t.latency)) }
	return []row{{
		work: "Requests of a task with nothing to do", ours: tell(seen[0]), against: t.theirs().name + ": " + tell(seen[1]),
		target: "at most 3 in 2", met: len(seen[0]) <= 3 && seen[0].waves(t.latency) <= 2,
	}}, nil
}
