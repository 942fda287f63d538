package examples

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/moduletest"
)

// Jobs returns the playbooks of examples/jobs, each stage apart.
func Jobs() []Playbook {
	template := job("01-template", 1)
	template.MinVersion, template.samples = "8.4", map[string]string{"image_url": "cloud.img"}

	fleet, firstBoot := job("02-fleet", 1), job("03-first-boot", 1)
	fleet.prepare = func(c *moduletest.Cluster) { c.Do("POST", "/pools", "poolid=web") }
	ownFleet, ownFirstBoot := fleet.onOwnTemplate().With(scope{"members": spreadMembers}), firstBoot.onOwnTemplate()
	ownFleet.Nodes = 2
	fleet.MinVersion, fleet.samples = template.MinVersion, template.samples
	firstBoot.MinVersion, firstBoot.samples = template.MinVersion, template.samples

	kubernetes := job("04-kubernetes", 2)
	kubernetes.MinVersion, kubernetes.samples = "8.4", map[string]string{"image_url": "cloud.qcow2.xz"}

	windows := job("05-windows", 1)
	windows.samples = map[string]string{"installer_url": "netinst.iso", "drivers_url": "netinst.iso", "answers_url": "netinst.iso"}

	media := job("06-media-container", 1)
	media.MinVersion, media.Root = "8.1", true

	rebuild := job("07-rebuild", 1)
	handOver := rebuild.then("hand-over", scope{"stage": "hand_over"}, nil)

	adopt := job("08-adopt", 2)
	adopt.prepare = handMadeGuests

	small := job("09-change-running", 1)
	large := small.then("large", scope{"size": "large"}, func(c *moduletest.Cluster) {
		c.Do("POST", "/cluster/mapping/pci", "id=gpu", "map=node=pve1,id=10de:2204,path=0000:01:00.0")
	})

	serve := job("10-maintain", 2)
	drain := serve.then("drain", scope{"stage": "drain"}, func(c *moduletest.Cluster) {
		c.Do("POST", "/cluster/ha/resources", "sid=vm:"+vmid(c, "shop"), "state=started")
	})

	upgrade := job("11-upgrade", 1)
	drill := job("12-restore-drill", 1)

	shop := job("13-web-server", 2)
	shop.prepare = func(c *moduletest.Cluster) { c.Do("PUT", "/cluster/firewall/options", "enable=1") }

	return []Playbook{
		template, fleet, ownFleet, firstBoot, ownFirstBoot, ownFirstBoot.then("edited", scope{"time_zone": "Etc/GMT"}, nil),
		kubernetes, kubernetes.then("grown", scope{"members": grownMembers}, plugCSIDisk),
		windows, windows.then("eject", scope{"stage": "eject"}, nil),
		media, rebuild, handOver, handOver.then("retire", scope{"stage": "retire"}, nil), adopt,
		small, large, large.then("restart", scope{"hazards": []any{"restart"}}, nil),
		serve, drain, drain.then("retire", scope{"stage": "retire"}, nil),
		upgrade, upgrade.then("clean-up", scope{"stage": "clean_up"}, nil),
		drill, drill.then("clean-up", scope{"stage": "clean_up"}, nil), job("14-id-map-and-gpu", 1),
		shop, shop.then("edited", scope{"admin_networks": []any{"198.51.100.0/24"}, "web_ports": []any{443}}, nil),
	}
}

func job(name string, nodes int) Playbook {
	return Playbook{Name: name, Nodes: nodes, file: "jobs/" + name + ".yml"}
}

// Job returns the name without the stage.
func (p Playbook) Job() string {
	name, _, _ := strings.Cut(p.Name, "/")
	return name
}

// then returns the next stage. prepare is what happens in between, if anything.
func (p Playbook) then(stage string, vars scope, prepare func(*moduletest.Cluster)) Playbook {
	next := p.With(vars)
	next.Name, next.prepare, next.after = p.Job()+"/"+stage, prepare, append(slices.Clone(p.after), p)
	return next
}

// onOwnTemplate returns the job with a hand-made template, which any release can have.
func (p Playbook) onOwnTemplate() Playbook {
	own := p.With(scope{"build_template": false, "template_name": "own"})
	own.Name += "/own-template"
	own.prepare = func(c *moduletest.Cluster) {
		p.setUp(c)
		c.Do("POST", "/nodes/pve1/qemu", "vmid=900", "name=own", "agent=1", "scsi0=local-lvm:8", "ide2=local-lvm:cloudinit",
			"net0=virtio,bridge=vmbr0")
		c.Do("POST", "/nodes/pve1/qemu/900/template")
	}
	return own
}

var spreadMembers = []any{
	map[string]any{"name": "web-1", "node": "pve1", "ip": "192.0.2.11/24"},
	map[string]any{"name": "web-2", "node": "pve2", "ip": "192.0.2.12/24"},
}

var grownMembers = []any{
	map[string]any{"name": "k8s-control-1", "role": "control", "node": "pve1", "memory": "4G", "disk": "20G", "mac": "BC:24:11:00:08:01"},
	map[string]any{"name": "k8s-worker-1", "role": "worker", "node": "pve2", "memory": "16G", "disk": "60G", "mac": "BC:24:11:00:08:11"},
	map[string]any{"name": "k8s-worker-2", "role": "worker", "node": "pve1", "memory": "8G", "disk": "40G", "mac": "BC:24:11:00:08:12"},
}

func plugCSIDisk(c *moduletest.Cluster) {
	const content = "/nodes/pve2/storage/local-lvm/content"
	id, err := c.Call("POST", content, map[string]string{"vmid": "9999", "filename": "vm-9999-pvc-1", "size": "1G", "format": "raw"})
	if err != nil { // a file storage wants the format in the name
		id = c.Do("POST", content, "vmid=9999", "filename=vm-9999-pvc-1.raw", "size=1G")
	}
	c.Do("PUT", "/nodes/pve2/qemu/"+vmid(c, "k8s-worker-1")+"/config", fmt.Sprint("scsi1=", id, ",backup=0"))
}

func handMadeGuests(c *moduletest.Cluster) {
	c.Do("POST", "/pools", "poolid=production")
	c.Do("POST", "/nodes/pve2/qemu", "vmid=100", "name=legacy-db", "cores=4", "cpulimit=2", "memory=8192", "tags=production;db",
		"scsi0=local-lvm:32,discard=on", "net0=e1000,bridge=vmbr0,firewall=1", "startup=order=5,down=90", "start=1")
	c.Do("POST", "/nodes/pve1/lxc", "vmid=200", "hostname=proxy", "ostemplate="+moduletest.OSTemplate, "rootfs=local-lvm:4",
		"net0=name=eth0,bridge=vmbr0,ip=dhcp", "tags=old", "start=1")
}

func vmid(c *moduletest.Cluster, name string) string {
	for _, g := range c.Guests() {
		if g.Name == name {
			return strconv.Itoa(g.VMID)
		}
	}
	c.T.Fatalf("there is no guest %s", name)
	return ""
}
