package qemu

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// statusRow is a VM's row in the node's list. It shows what is in effect, never what is pending.
func statusRow(version schema.Version, g *core.Guest) map[string]any {
	conf := g.Conf.Values
	row := map[string]any{
		"vmid": g.VMID, "name": cmp.Or(conf["name"], "VM "+strconv.Itoa(g.VMID)),
		"status": "stopped", "uptime": g.Uptime(),
		"cpus": cmp.Or(conf.Int("vcpus"), min(maxCPUs(conf), g.Node.CPUs)), "maxmem": memoryBytes(conf), "maxdisk": bootDiskSize(conf),
		"cpu": 0, "mem": 0, "disk": 0, "netin": 0, "netout": 0,
	}
	zero := func(keys string) {
		for key := range strings.FieldsSeq(keys) {
			row[key] = 0
		}
	}
	if version >= schema.V90 {
		zero("memhost")
	}
	if version < schema.V91 {
		zero("diskread diskwrite")
	}
	if g.Running {
		row["status"], row["pid"] = "running", 10000+g.VMID%1000000+g.Starts
	}
	if g.Running && version >= schema.V90 {
		zero("pressurecpufull pressurecpusome pressureiofull pressureiosome pressurememoryfull pressurememorysome")
	}
	if conf.Bool("balloon") {
		row["balloon_min"], row["shares"] = int64(conf.Int("balloon"))*storage.MiB, number(conf.Or("shares", "1000"))
	}
	if conf.Bool("template") {
		row["template"] = 1
	}
	if len(slots(conf, "serial")) > 0 {
		row["serial"] = 1
	}
	for _, key := range []string{"lock", "tags"} {
		if conf.Has(key) {
			row[key] = conf[key]
		}
	}
	return row
}

func memoryBytes(conf schema.Values) int64 { return int64(memoryMiB(conf["memory"])) * storage.MiB }

func bootDiskSize(conf schema.Values) int64 {
	for _, d := range drivesAt(conf, bootDisks(conf)) {
		if !d.isCDROM() {
			return d.size()
		}
	}
	return 0
}

// processStatus is what PVE learns by asking QEMU.
func processStatus(version schema.Version, g *core.Guest) map[string]any {
	if !g.Running {
		return map[string]any{"qmpstatus": "stopped"}
	}
	conf := g.Conf.Values
	machine := versionedMachine(version, conf)
	if !strings.Contains(machine, "+pve") {
		machine += "+pve0"
	}
	row := map[string]any{
		"qmpstatus": "running", "running-machine": machine, "running-qemu": qemuVersions[version],
		"proxmox-support": map[string]any{}, "diskread": 0, "diskwrite": 0,
	}
	if g.Prelaunch {
		row["qmpstatus"] = "prelaunch"
	} else if g.Paused {
		row["qmpstatus"] = "paused"
	}
	if memory := memoryBytes(conf); conf["balloon"] != "0" {
		row["balloon"], row["ballooninfo"] = memory, map[string]any{"actual": memory, "max_mem": memory}
	}
	return row
}

func (v vm) list() (any, error) {
	rows := []map[string]any{}
	for _, g := range v.VisibleGuests(core.VM) {
		row := statusRow(v.Version, g)
		if v.Params.Bool("full") {
			maps.Copy(row, processStatus(v.Version, g))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (v vm) showStatus() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	row := statusRow(v.Version, v.guest())
	maps.Copy(row, processStatus(v.Version, v.guest()))
	row["ha"] = v.HAStatus(v.id)
	vga := split(vgaKeys, conf.Values["vga"])
	if strings.HasPrefix(vga["type"], "qxl") || strings.HasPrefix(vga["type"], "virtio") {
		row["spice"] = 1
	}
	if conf.Values.Has("vga") && v.Version >= schema.V81 {
		row["clipboard"] = nil
		if vga.Has("clipboard") {
			row["clipboard"] = vga["clipboard"]
		}
	}
	if agentEnabled(conf.Values) {
		row["agent"] = 1
	}
	return row, nil
}
