// Package firewall simulates the API of the guests' and the datacenter's firewall. No packet is filtered.
//
// As in PVE, the state is a text file for each VMID and one for the datacenter. Every call parses it, and every
// write prints it anew, so what the file cannot hold is lost as it is there.
package firewall

import (
	"crypto/sha1"
	"fmt"
	"strconv"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

type row = map[string]any

const namePattern = `[A-Za-z][A-Za-z0-9_-]+`

var (
	nameParam   = schema.Pattern(namePattern).MinLen(2).MaxLen(64)
	digestParam = schema.String().MaxLen(64)
	deleteParam = schema.Format("pve-configid-list")

	// numbers are the keys that a reply holds as numbers.
	numbers = schema.Merge(guestOptions, datacenterOptions, schema.Object{"ipversion": schema.Int(), "nomatch": schema.Int(), "ips": schema.Int()})
)

// A place is where a rule stands, by PVE's name for it.
type place string

const (
	inVM         place = "vm"
	inContainer  place = "ct"
	inDatacenter place = "cluster"
	inGroup      place = "group"
)

// An owner is the VMs, the containers or the datacenter. Their routes are the same below their paths.
type owner struct {
	cluster       *core.Cluster
	path          string
	place         place
	audit, modify func(*core.Request) error
	forwarded     bool // the call goes to the node in the path
}

// Register adds the firewall's routes.
func Register(c *core.Cluster) {
	audit, modify := core.Needs("/vms/{vmid}", "VM.Audit"), core.Needs("/vms/{vmid}", "VM.Config.Network")
	datacenter := owner{cluster: c, path: "/cluster/firewall", place: inDatacenter, audit: core.Needs("/", "Sys.Audit"), modify: core.Needs("/", "Sys.Modify")}
	for _, o := range []owner{
		{cluster: c, path: "/nodes/{node}/qemu/{vmid}/firewall", place: inVM, audit: audit, modify: modify},
		{cluster: c, path: "/nodes/{node}/lxc/{vmid}/firewall", place: inContainer, audit: audit, modify: modify},
		datacenter,
	} {
		o.registerOptions()
		o.registerRules("/rules", nil, func(_ *core.Request, f *File) (*[]Entry, place, error) { return &f.Rules, f.place, nil })
		o.registerAliases()
		o.registerIPSets()
		o.read("/refs", schema.Object{"type": schema.Enum("alias", "ipset")}, listRefs)
	}
	datacenter.registerGroups()
	c.Handle("GET /cluster/firewall/macros", core.Route{Run: listMacros})
}

// Load parses the firewall of a VMID, or with core.DatacenterFirewall that of the datacenter.
func Load(c *core.Cluster, vmid int) *File {
	if g := c.Guest(vmid); g != nil && g.Kind == core.CT {
		return load(c, vmid, inContainer)
	}
	return load(c, vmid, inVM)
}

func load(c *core.Cluster, vmid int, at place) *File {
	datacenter := parse(c.Version, c.Firewall(core.DatacenterFirewall), inDatacenter, nil)
	if vmid == core.DatacenterFirewall {
		return datacenter
	}
	return parse(c.Version, c.Firewall(vmid), at, datacenter)
}

// read adds a GET route. No route looks at whether the guest exists, at its type or at its lock.
func (o owner) read(path string, params schema.Object, run func(*core.Request, *File) (any, error)) {
	o.cluster.Handle("GET "+o.path+path, core.Route{Params: params, Perm: o.audit, Local: !o.forwarded, Run: func(r *core.Request) (any, error) {
		return run(r, load(r.Cluster, r.VMID(), o.place))
	}})
}

// write adds a route that changes the file, which is saved unless the change fails.
func (o owner) write(method, path string, params schema.Object, change func(*core.Request, *File) error) {
	o.cluster.Handle(method+" "+o.path+path, core.Route{Params: params, Perm: o.modify, Local: !o.forwarded, Run: func(r *core.Request) (any, error) {
		lock := "firewall-cluster"
		if o.place != inDatacenter {
			lock = "firewall-vm-" + strconv.Itoa(r.VMID())
		}
		return nil, r.ConfigLocked(lock, func() error {
			f := load(r.Cluster, r.VMID(), o.place)
			if err := change(r, f); err != nil {
				return err
			}
			r.SetFirewall(r.VMID(), f.String())
			return nil
		})
	}})
}

// digestOf covers the entries' values, but not their errors.
func digestOf(entries ...Entry) string {
	sum := sha1.New()
	for _, e := range entries {
		for _, key := range e.Keys() {
			fmt.Fprintf(sum, "%s:%s\n", key, e.Values[key])
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func checkDigest(r *core.Request, entries ...Entry) error {
	return core.CheckDigest(digestOf(entries...), r.Params["digest"])
}

// rowsOf returns a list as a reply holds it, with the digest of the whole list in every row.
func rowsOf(r *core.Request, entries ...Entry) []row {
	rows, digest := []row{}, digestOf(entries...)
	for _, e := range entries {
		entry := numbers.Row(r.Version, e.Values)
		if entry["digest"] = digest; len(e.Errors) > 0 {
			entry["errors"] = e.Errors
		}
		rows = append(rows, entry)
	}
	return rows
}

// listRefs lists the IP sets and aliases that a rule can name.
func listRefs(r *core.Request, f *File) (any, error) {
	rows := []row{}
	add := func(scope, kind, prefix, name, comment string) {
		entry := row{"scope": scope, "type": kind, "name": name, "ref": prefix + name}
		if comment != "" {
			entry["comment"] = comment
		}
		if r.Params.Or("type", kind) == kind {
			rows = append(rows, entry)
		}
	}
	for scope, file := range f.scopes() {
		for name, set := range file.IPSets {
			add(scope, "ipset", "+", name, set.Comment)
		}
		for name, alias := range file.Aliases {
			add(scope, "alias", "", name, alias.Values["comment"])
		}
	}
	return rows, nil
}
