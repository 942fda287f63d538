package cluster

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	poolID     = schema.Format("pve-poolid")
	memberType = schema.Enum("qemu", "lxc", "storage")
	poolUpdate = schema.Object{
		"poolid": poolID.Required(), "comment": schema.String(), "vms": schema.Format("pve-vmid-list"),
		"storage": schema.Format("pve-storage-id-list"), "allow-move": schema.Bool().Since(schema.V81), "delete": schema.Bool(),
	}
)

func (a *api) registerPools(c *core.Cluster) {
	admin := core.Needs("/pool/{poolid}", "Pool.Allocate")
	c.Handle("GET /pools", core.Route{
		Params: schema.Object{"poolid": poolID.Since(schema.V81), "type": memberType.Requires("poolid").Since(schema.V81)},
		Run:    a.listPools,
	})
	c.Handle("GET /pools/{poolid}", core.Route{
		Params: schema.Object{"poolid": poolID, "type": memberType}, Perm: core.Needs("/pool/{poolid}", "Pool.Audit"), Run: a.readPool,
	})
	c.Handle("POST /pools", core.Route{
		Params: schema.Object{"poolid": poolID.Required(), "comment": schema.String()}, Perm: admin, Run: failingAs("create pool", createPool),
	})
	// The forms without the ID in the path came with nested pools.
	for pattern, since := range map[string]schema.Version{"/pools/{poolid}": schema.V80, "/pools": schema.V81} {
		c.Handle("PUT "+pattern, core.Route{Params: poolUpdate, Perm: admin, Since: since, Run: failingAs("update pools", updatePool)})
		c.Handle("DELETE "+pattern, core.Route{
			Params: schema.Object{"poolid": poolID.Required()}, Perm: admin, Since: since, Run: failingAs("delete pool", a.deletePool),
		})
	}
}

// failingAs gives errors the prefix that PVE's lock around a cluster-wide file gives them.
func failingAs(what string, change func(*core.Request) error) func(*core.Request) (any, error) {
	return func(r *core.Request) (any, error) {
		if err := change(r); err != nil {
			return nil, core.Errorf("%s failed: %v", what, err)
		}
		return nil, nil
	}
}

func findPool(r *core.Request) (string, *core.Pool, error) {
	id := r.Params["poolid"]
	if r.Pools[id] == nil {
		return "", nil, core.Errorf("pool '%s' does not exist", id)
	}
	return id, r.Pools[id], nil
}

func poolRow(id string, pool *core.Pool) row {
	comment := strings.TrimSpace(pool.Comment)
	if comment == "" || comment == "0" { // Perl takes both for none.
		return row{"poolid": id}
	}
	return row{"poolid": id, "comment": comment}
}

func (a *api) listPools(r *core.Request) (any, error) {
	if r.Params.Has("poolid") {
		pool, err := a.readPool(r)
		return []any{pool}, err
	}
	rows := []row{}
	for _, id := range core.SortedKeys(r.Pools) {
		if r.Can("/pool/"+id, "Pool.Audit") {
			rows = append(rows, poolRow(id, r.Pools[id]))
		}
	}
	return rows, nil
}

func (a *api) readPool(r *core.Request) (any, error) {
	id, pool, err := findPool(r)
	if err != nil {
		return nil, err
	}
	members := []row{}
	for _, g := range r.Guests() {
		if g.Pool == id && r.Params.Or("type", g.Kind.Type) == g.Kind.Type {
			members = append(members, guestRow(r, g))
		}
	}
	for _, s := range a.storages.Storages() {
		if pool.Storages[s.ID] && r.Params.Or("type", "storage") == "storage" {
			node := r.Node
			if len(s.Nodes) > 0 && !slices.Contains(s.Nodes, node.Name) {
				node = cmp.Or(r.FindNode(slices.Min(s.Nodes)), node)
			}
			members = append(members, a.storageRow(r, s, node))
		}
	}
	entry := poolRow(id, pool)
	entry["members"] = members
	return entry, nil
}

func createPool(r *core.Request) error {
	id := r.Params["poolid"]
	switch parent := path.Dir(id); {
	case r.Pools[id] != nil:
		return core.Errorf("pool '%s' already exists", id)
	case parent != "." && r.Pools[parent] == nil:
		return core.Errorf("parent '%s' of pool '%s' does not exist", parent, id)
	case r.Version >= schema.V90 && !unicode.IsLetter(rune(path.Base(id)[0])):
		return core.Errorf("pool name must start with a letter")
	}
	r.Pools[id] = &core.Pool{Comment: r.Params["comment"], Storages: map[string]bool{}}
	return nil
}

func updatePool(r *core.Request) error {
	id, pool, err := findPool(r)
	if err != nil {
		return err
	}
	remove, storages := r.Params.Bool("delete"), maps.Clone(pool.Storages)
	var vmids []int
	for _, text := range schema.SplitList(r.Params["vms"]) {
		vmid, _ := strconv.Atoi(text)
		if err := checkMember(r, vmid, id, remove); err != nil {
			return err
		}
		vmids = append(vmids, vmid)
	}
	for _, s := range schema.SplitList(r.Params["storage"]) {
		switch err := r.CheckDelegation("/storage/" + s); {
		case err != nil:
			return err
		case remove && !storages[s]:
			return core.Errorf("Storage '%s' is not a pool member", s)
		case remove:
			delete(storages, s)
		case storages[s]:
			return core.Errorf("Storage '%s' is already a pool member", s)
		default:
			storages[s] = true
		}
	}
	if remove {
		id = ""
	}
	for _, vmid := range vmids {
		r.SetPool(vmid, id)
	}
	pool.Comment, pool.Storages = r.Params.Or("comment", pool.Comment), storages
	return nil
}

func checkMember(r *core.Request, vmid int, pool string, remove bool) error {
	switch current, err := r.PoolOf(vmid), r.CheckDelegation(core.VMPath(vmid)); {
	case err != nil:
		return err
	case remove && current != pool:
		return core.Errorf("VM %d is not a pool member", vmid)
	case remove || current == "":
		return nil
	case current == pool:
		return core.Errorf("VM %d is already a pool member", vmid)
	case !r.Params.Bool("allow-move"):
		return core.Errorf("VM %d belongs already to pool '%s' and 'allow-move' is not set", vmid, current)
	default:
		return r.Check("/pool/"+current, "Pool.Allocate")
	}
}

func (a *api) deletePool(r *core.Request) error {
	id, pool, err := findPool(r)
	if err != nil {
		return err
	}
	var contents []string
	for _, other := range core.SortedKeys(r.Pools) {
		if strings.HasPrefix(other, id+"/") {
			contents = append(contents, "pool '"+other+"'")
		}
	}
	for _, g := range r.Guests() {
		if g.Pool == id {
			contents = append(contents, "VM "+strconv.Itoa(g.VMID))
		}
	}
	for _, s := range core.SortedKeys(pool.Storages) {
		if _, err := a.storages.Config(s); err == nil {
			contents = append(contents, "storage '"+s+"'")
		}
	}
	if len(contents) > 0 {
		return core.Errorf("pool '%s' is not empty (contains %s)", id, contents[0])
	}
	delete(r.Pools, id)
	delete(r.Access.ACL, "/pool/"+id)
	return nil
}
