package lxc

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

func (a api) registerStatus(c *core.Cluster) {
	c.Handle("GET /nodes/{node}/lxc", core.Route{Run: func(r *core.Request) (any, error) {
		rows := []map[string]any{}
		for _, g := range r.VisibleGuests(core.CT) {
			rows = append(rows, status(g))
		}
		return rows, nil
	}})
	c.Handle("GET "+guestPath+"/status/current", core.Route{Perm: needs("VM.Audit"), Run: func(r *core.Request) (any, error) {
		if _, err := r.Load(core.CT, r.VMID()); err != nil {
			return nil, err
		}
		row := status(r.Guest(r.VMID()))
		row["ha"] = r.HAStatus(r.VMID())
		return row, nil
	}})
	c.Handle("GET "+guestPath+"/interfaces", core.Route{Since: schema.V81, Perm: needs("VM.Audit"), Run: interfaces})
	c.Handle("GET "+guestPath+"/feature", core.Route{
		Params: schema.Object{"feature": schema.Enum("snapshot", "clone", "copy").Required(), "snapname": snapshotName},
		Perm:   needs("VM.Audit"),
		Run: func(r *core.Request) (any, error) {
			conf, err := r.Load(core.CT, r.VMID())
			if err != nil {
				return nil, err
			}
			section, err := conf.Shown(!r.Params.Has("snapname"), r.Params["snapname"])
			return map[string]any{"hasFeature": core.Flag(a.allHaveFeature(r.Params["feature"], section, r.Params["snapname"]))}, err
		},
	})
}

// status is a row of the container list.
func status(g *core.Guest) map[string]any {
	values := g.Conf.Values
	disk, _ := schema.ParseSize(split(rootfsKeys, values["rootfs"])["size"])
	row := map[string]any{
		"type": "lxc", "vmid": g.VMID, "name": cmp.Or(g.Name(), "CT"+strconv.Itoa(g.VMID)), "status": "stopped",
		"cpus": g.Node.CPUs, "uptime": g.Uptime(), "maxdisk": cmp.Or(disk, 4*storage.GiB),
		"maxmem": int64(cmp.Or(values.Int("memory"), 512)) * storage.MiB, "maxswap": int64(values.Int("swap")) * storage.MiB,
		"cpu": 0, "mem": 0, "swap": 0, "disk": 0, "diskread": 0, "diskwrite": 0, "netin": 0, "netout": 0,
	}
	for _, key := range []string{"cpulimit", "cores"} {
		if values.Bool(key) {
			row["cpus"] = options.JSON(schema.V92, key, values[key])
		}
	}
	for _, key := range []string{"tags", "lock", "template"} {
		if values.Bool(key) {
			row[key] = options.JSON(schema.V92, key, values[key])
		}
	}
	if g.Running {
		row["status"], row["pid"] = "running", 2000+g.VMID%20000+g.Starts
		for _, resource := range []string{"cpu", "io", "memory"} {
			row["pressure"+resource+"some"], row["pressure"+resource+"full"] = "0.00", "0.00"
		}
	}
	return row
}

// interfaces answers null for a container that does not run, or does not exist.
func interfaces(r *core.Request) (any, error) {
	if !r.IsRunning(core.CT, r.VMID()) {
		return nil, nil
	}
	var rows []map[string]any
	for _, nic := range reportedInterfaces(r.Guest(r.VMID())) {
		row, addresses := map[string]any{"name": nic.Name, "hwaddr": nic.MAC}, []map[string]any{}
		for _, cidr := range nic.Addresses {
			prefix, err := netip.ParsePrefix(cidr)
			if err != nil {
				return nil, err
			}
			kind := "inet6"
			if prefix.Addr().Is4() {
				kind = "inet"
			}
			row[kind] = cidr // the last of its family wins
			addresses = append(addresses, map[string]any{"ip-address-type": kind, "ip-address": prefix.Addr().String(), "prefix": prefix.Bits()})
		}
		if r.Version >= schema.V84 {
			row["hardware-address"], row["ip-addresses"] = nic.MAC, addresses
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func reportedInterfaces(g *core.Guest) []core.Interface {
	var nics []core.Interface
	var unaddressed []string
	for i := range maxNICs {
		nic := split(nicKeys, g.Conf.Values["net"+strconv.Itoa(i)])
		if len(nic) == 0 {
			continue
		}
		static := slices.DeleteFunc([]string{nic["ip"], nic["ip6"]}, func(a string) bool { return !strings.Contains(a, "/") })
		nics = append(nics, core.Interface{Name: nic["name"], MAC: nic["hwaddr"], Addresses: static})
		if nic.Or("ip", "manual") == "manual" || nic["ip"] == "dhcp" && nic.Bool("link_down") {
			unaddressed = append(unaddressed, nic["name"])
		}
	}
	reported := g.ReportedInterfaces(nics)
	for i, nic := range reported {
		if g.Interfaces == nil && slices.Contains(unaddressed, nic.Name) {
			reported[i].Addresses = nic.Addresses[1:] // without DHCP there is no lease
		}
	}
	return reported
}
