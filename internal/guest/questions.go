package guest

import (
	"context"
	"errors"
	"fmt"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/pkg/pve"
)

// Most tasks need nothing but the guest's config, and which further facts the others need shows only while
// planning. So the planner asks. If Live lacks the answer, it notes the question and carries on; the observer
// then throws that plan away, reads the answers and plans again. The planner itself never does I/O.

// A question is a read that a plan depends on.
type question struct {
	lasting bool // no step of ours changes the answer, so it is read once in a run
	read    func(ctx context.Context, r *reader) (any, error)
}

type answer struct {
	value any
	err   error
}

// errUnasked is the answer to a question that has not been read yet.
var errUnasked = errors.New("not read yet")

const (
	lasting = true
	fresh   = false
)

func ask[T any](p *planner, lasts bool, key string, read func(context.Context, *reader) (T, error)) (T, error) {
	got, ok := p.live.answers[key]
	if !ok {
		p.questions[key] = question{lasts, func(ctx context.Context, r *reader) (any, error) { return read(ctx, r) }}
		got.err = errUnasked
	}
	value, _ := got.value.(T)
	return value, got.err
}

// shared is ask for a fact that all tasks of a site can share.
func shared[T any](p *planner, key string, read func(context.Context, *pve.Client) (T, error)) (T, error) {
	return ask(p, lasting, key, func(ctx context.Context, r *reader) (T, error) {
		return module.Recall(r.memo, key, func() (T, error) { return read(ctx, r.client) })
	})
}

func get[T any](ctx context.Context, client *pve.Client, path string, query pve.Params) (T, error) {
	var reply T
	err := client.Get(ctx, path, query, &reply)
	return reply, err
}

func (p *planner) version() pve.Version {
	version, err := shared(p, "version", func(ctx context.Context, c *pve.Client) (pve.Version, error) { return c.Version(ctx) })
	p.problems.Add(err)
	return version
}

func (p *planner) resources() (*cluster.Resources, error) {
	return ask(p, lasting, "resources", func(ctx context.Context, r *reader) (*cluster.Resources, error) {
		if r.lastResources != nil {
			return r.lastResources, nil
		}
		return cluster.ReadResources(ctx, r.client)
	})
}

func (p *planner) storages(node string) (cluster.Storages, error) {
	return shared(p, "storages/"+node, func(ctx context.Context, c *pve.Client) (cluster.Storages, error) {
		return cluster.ReadStorages(ctx, c, node)
	})
}

// volumeSize returns the size that the storage reports; for an image, that of the disk inside it.
func (p *planner) volumeSize(node string, id pve.VolumeID) (pve.Size, error) {
	path := pve.Path("nodes", node, "storage", id.Storage(), "content", string(id))
	return ask(p, fresh, path, func(ctx context.Context, r *reader) (pve.Size, error) {
		info, err := get[struct{ Size pve.Text }](ctx, r.client, path, nil)
		return pve.Size(info.Size.Int64()), err
	})
}

// stored returns the IDs of all that the caller may see on a storage; content narrows it to one type.
func (p *planner) stored(node, storage, content string) (map[pve.VolumeID]bool, error) {
	path := pve.Path("nodes", node, "storage", storage, "content")
	return ask(p, fresh, path+"?"+content, func(ctx context.Context, r *reader) (map[pve.VolumeID]bool, error) {
		rows, err := get[[]struct{ VolID pve.VolumeID }](ctx, r.client, path, pve.Params{"content": content})
		ids := map[pve.VolumeID]bool{}
		for _, row := range rows {
			ids[row.VolID] = true
		}
		return ids, err
	})
}

// users scans the guests of one node, or all if node is "".
func (p *planner) users(node string) (*cluster.Users, error) {
	key := "users/" + node
	return ask(p, fresh, key, func(ctx context.Context, r *reader) (*cluster.Users, error) {
		var memo *module.Memo
		if r.env.Check { // before a real write, only a reading of our own is fresh enough
			memo = r.memo
		}
		return module.Recall(memo, key, func() (*cluster.Users, error) { return cluster.ReadUsers(ctx, r.client, node) })
	})
}

// other returns another guest by name or VMID, or nil. node tells namesakes apart.
func (p *planner) other(guestType, ref, node string) (*State, error) {
	name, vmid := splitRef(ref)
	key := fmt.Sprintf("guest/%s/%s/%s", guestType, ref, node)
	return ask(p, fresh, key, func(ctx context.Context, r *reader) (*State, error) {
		found, err := r.find(ctx, search{guestType: guestType, name: name, vmid: vmid, node: node})
		if err != nil || found.guest == nil || !inFlight(found.guest.Lock) {
			return found.guest, err
		}
		if err := r.awaitUnlock(ctx, found.guest.Guest); err != nil {
			return nil, err
		}
		return r.reread(ctx, found.guest.Guest)
	})
}

// snapshots returns the config of each of a guest's snapshots, by name.
func (p *planner) snapshots(g cluster.Guest) (map[string]map[string]pve.Text, error) {
	return ask(p, lasting, g.Path("snapshot"), func(ctx context.Context, r *reader) (map[string]map[string]pve.Text, error) {
		rows, err := get[[]struct{ Name string }](ctx, r.client, g.Path("snapshot"), nil)
		configs := map[string]map[string]pve.Text{}
		for _, row := range rows {
			if row.Name != "current" && err == nil {
				configs[row.Name], err = get[map[string]pve.Text](ctx, r.client, g.Path("config"), pve.Params{"snapshot": row.Name})
			}
		}
		return configs, err
	})
}

// tagStyle returns the datacenter's tag-style, as text.
func (p *planner) tagStyle() (pve.Text, error) {
	return shared(p, "tag-style", func(ctx context.Context, c *pve.Client) (pve.Text, error) {
		options, err := get[map[string]pve.Text](ctx, c, "/cluster/options", nil)
		return options["tag-style"], err
	})
}

// pools returns the pools that the caller may audit.
func (p *planner) pools() (map[string]bool, error) {
	return shared(p, "pools", func(ctx context.Context, c *pve.Client) (map[string]bool, error) {
		rows, err := get[[]struct{ PoolID pve.Text }](ctx, c, "/pools", nil)
		pools := map[string]bool{}
		for _, row := range rows {
			pools[string(row.PoolID)] = true
		}
		return pools, err
	})
}

func (p *planner) holds(path, privilege string) (bool, error) {
	return shared(p, "holds/"+privilege+path, func(ctx context.Context, c *pve.Client) (bool, error) {
		return cluster.Holds(ctx, c, path, privilege)
	})
}

// userData returns the cloud-init user data that PVE generates for a VM. It may hold a secret.
func (p *planner) userData(g cluster.Guest) (string, error) {
	path := g.Path("cloudinit", "dump")
	return ask(p, fresh, path, func(ctx context.Context, r *reader) (string, error) {
		return get[string](ctx, r.client, path, pve.Params{"type": "user"})
	})
}
