package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"idem.pve/tests/moduletest"
)

func asMany(size int) int { return size }
func none(int) int        { return 0 }

// fleetWorkloads are the commands that deal with every guest of a cluster.
var fleetWorkloads = []workload{
	{work: "`plan` of %d VMs", size: 1000, guests: asMany, run: onSite("plan", ourVM, "0 to change, %d unchanged")},
	{work: "`apply` of %d VMs with nothing to do", size: 1000, guests: asMany, run: onSite("apply", ourVM, "0 changed, %d unchanged")},
	{work: "`export` of %d VMs", size: 1000, guests: asMany, run: export},
	{work: "Inventory of %d VMs with their configs", size: 1000, guests: asMany, run: func(ctx context.Context, l *lab, c *cluster, size int) (usage, error) {
		return l.listHosts(ctx, c, ourSource(c, "config"), size)
	}},
}

// changeWorkloads write to every guest of a cluster. Each creation lists the guests anew, so ten thousand would take too long.
var changeWorkloads = []workload{
	{work: "`apply` that changes %d VMs", size: 1000, guests: asMany, usesUp: true, run: onSite("apply", resized, "%d changed")},
	{work: "`apply` that creates %d VMs", size: 100, guests: none, usesUp: true, run: onSite("apply", ourVM, "%d changed")},
}

// removalWorkloads are those whose cost is most likely to grow faster than their size.
var removalWorkloads = []workload{
	{work: "Destroy one running VM among %d", size: 30, guests: asMany, usesUp: true, run: destroyOne},
	{work: "`plan` of %d removals", size: 30, guests: asMany, run: onSite("plan", removed, "%d to change")},
	{work: "`apply` of %d removals", size: 15, guests: asMany, usesUp: true, run: onSite("apply", removed, "%d changed")},
	{work: "Grow %d mounts of a container", size: 20, guests: none, usesUp: true, replans: true, run: growMounts},
	{work: "Refuse a list of %d kB", size: 400, guests: none, run: refuseList},
}

func resized(guest int) object { return object{"name": guestName(guest), "cores": 4} }
func removed(guest int) object { return object{"name": guestName(guest), "state": "absent"} }

// onSite runs a command on a site with an entry for each VM. It must print the summary, which has %d for their number.
func onSite(command string, vm func(guest int) object, summary string) func(context.Context, *lab, *cluster, int) (usage, error) {
	return func(ctx context.Context, l *lab, c *cluster, size int) (usage, error) {
		file, err := l.writeJSON("site.yml", entries(size, vm))
		if err != nil {
			return usage{}, err
		}
		used, err := l.idemPVE(ctx, c, command, "-f", file)
		return used, errors.Join(err, used.printed(fmt.Sprintf(": "+summary, size)))
	}
}

func export(ctx context.Context, l *lab, c *cluster, size int) (usage, error) {
	used, err := l.idemPVE(ctx, c, "export")
	if found := strings.Count(used.output, "- vm:\n"); err == nil && found != size {
		err = fmt.Errorf("it exported %d of %d VMs", found, size)
	}
	return used, err
}

func destroyOne(ctx context.Context, l *lab, c *cluster, size int) (usage, error) {
	if _, err := c.Call(http.MethodPost, "/nodes/pve1/qemu/100/status/start", nil); err != nil {
		return usage{}, err
	}
	used, err := l.idemPVE(ctx, c, "vm", "apply", "name="+guestName(0), "state=absent", "allow=restart")
	if left := len(c.Guests()); err == nil && left != size-1 {
		err = fmt.Errorf("%d of %d VMs are left", left, size)
	}
	return used, err
}

func growMounts(ctx context.Context, l *lab, c *cluster, size int) (usage, error) {
	params := map[string]string{"vmid": "100", "ostemplate": moduletest.OSTemplate, "rootfs": disk}
	args := []string{"container", "apply", "vmid=100"}
	for i := range size {
		slot := "mp" + strconv.Itoa(i)
		params[slot], args = disk+",mp=/"+slot, append(args, "mounts."+slot+".size=2G")
	}
	if _, err := c.Call(http.MethodPost, "/nodes/pve1/lxc", params); err != nil {
		return usage{}, err
	}
	used, err := l.idemPVE(ctx, c, args...)
	if grown := strings.Count(fmt.Sprint(c.Config(100)), "size=2G"); err == nil && grown != size {
		err = fmt.Errorf("%d of %d mounts have grown", grown, size)
	}
	return used, err
}

func refuseList(ctx context.Context, l *lab, c *cluster, kilobytes int) (usage, error) {
	file, err := l.writeJSON("huge.yml", object{"name": "web", "tags": make([]int, kilobytes*1000/len("0,"))})
	if err != nil {
		return usage{}, err
	}
	used, _ := l.idemPVE(ctx, c, "vm", "plan", "-f", file) // it must fail, and say why
	return used, used.printed("which is the limit")
}
