package guest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/cluster"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
	"idem.pve/pkg/pve"
)

// exportWidth keeps an export of every guest from swamping PVE's three workers.
const exportWidth = 4

// Export describes the guest with the given name or VMID, or all of the kind if ref is "".
func (k *Kind) Export(ctx context.Context, env *module.Env, ref string) ([]module.Spec, error) {
	r := &reader{env: env, client: env.Client, memo: &module.Memo{}}
	refs := []string{ref}
	if ref == "" {
		resources, err := r.readResources(ctx, r.memo)
		if err != nil {
			return nil, err
		}
		refs = nil
		for _, g := range resources.Guests {
			if g.Type == k.Type && !inFlight(g.Lock) {
				refs = append(refs, strconv.Itoa(g.VMID))
			}
		}
	}
	specs := make([]module.Spec, len(refs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(exportWidth)
	for i, ref := range refs {
		group.Go(func() error {
			name, vmid := splitRef(ref)
			found, err := r.find(ctx, search{guestType: k.Type, name: name, vmid: vmid})
			if err != nil {
				return err
			}
			if found.guest == nil {
				return fmt.Errorf("there is no %s %s that this login may see; check the name and VM.Audit", k.noun(), ref)
			}
			e := exporter{Kind: k, reader: r, guest: found.guest, Spec: module.Spec{Args: map[string]any{}, Todo: map[string]string{}}}
			err = e.export(ctx)
			specs[i] = e.Spec
			return err
		})
	}
	return specs, group.Wait()
}

type exporter struct {
	*Kind
	*reader
	module.Spec
	guest *State
}

// put sets the option at a path.
func (e *exporter) put(path string, value any) {
	at, parts := e.Args, strings.Split(path, ".")
	for _, part := range parts[:len(parts)-1] {
		next, ok := at[part].(map[string]any)
		if !ok {
			next = map[string]any{}
			at[part] = next
		}
		at = next
	}
	last := parts[len(parts)-1]
	have, hasFields := at[last].(map[string]any)
	if fields, ok := value.(map[string]any); ok && hasFields {
		maps.Copy(have, fields)
		return
	}
	at[last] = value
}

func (e *exporter) export(ctx context.Context) error {
	g := e.guest
	e.put("vmid", g.VMID)
	e.put("node", g.Node)
	if g.Pool != "" {
		e.put("pool", g.Pool)
	}
	if g.isTemplate() {
		if err := e.exportTemplate(ctx); err != nil {
			return err
		}
	} else if g.Status == running {
		e.put("state", stateStarted)
	}
	if !e.isVM() {
		e.put("unprivileged", false) // an absent key means privileged, but our default for a new one does not
		e.Todo["ostemplate"] = "the template to create it from, which PVE does not record"
	}
	for _, key := range g.keys() {
		switch text := g.Value(key); {
		case !g.isUp() && g.IsPending(key): // with either value the plan would not be empty
			e.leaveOut(key, "a change to it is pending, which the next start applies; export again after that")
		case text == "":
		case e.isSlot(key):
			if err := e.exportVolume(ctx, key); err != nil {
				return err
			}
		default:
			e.exportSetting(key, text)
		}
	}
	if cloudInit, ok := e.Args["cloud_init"].(map[string]any); ok && cloudInit["storage"] == nil {
		cloudInit["storage"] = noDrive
	}
	e.exportAbsences()
	if g.Current["lxc"] != "" {
		e.Todo["lxc"] = "the raw lxc.* lines of its config, which the API cannot write"
	}
	return nil
}

func (e *exporter) leaveOut(key, why string) {
	path, _ := e.locate(key)
	e.Todo[path] = "left out because " + why
}

// exportTemplate says `template: true`, unless that would convert disks that PVE has left as they were.
func (e *exporter) exportTemplate(ctx context.Context) error {
	g := e.guest
	for _, slot := range g.keys() {
		v, _ := g.volumeIn(slot)
		if !e.isVM() || !e.isSlot(slot) || volume.IsUnused(slot) || !v.OwnedBy(g.VMID) || v.ID.IsBase() || v.ID.IsCloudInit() {
			continue
		}
		storages, err := module.Recall(e.memo, "storages/"+g.Node, func() (cluster.Storages, error) {
			return cluster.ReadStorages(ctx, e.client, g.Node)
		})
		if err != nil || volume.HasBases(storages[v.Storage()].Type) {
			e.Todo["template"] = "left out because its " + slot + " is not converted, and `template: true` would do that"
			return err
		}
	}
	e.put("template", true)
	return nil
}

// exportAbsences unsets the keys that the guest lacks and that PVE would give a new one.
func (e *exporter) exportAbsences() {
	given := []string{"hostname", "swap"}
	if e.isVM() {
		given = []string{"smbios1"}
		if e.Args["disks"] != nil || e.Args["networks"] != nil || e.Args["cloud_init"] != nil {
			given = append(given, "boot")
		}
	}
	var paths []string
	for _, key := range given {
		if path, _ := e.locate(key); e.guest.latest(key) == "" {
			paths = append(paths, path)
		}
	}
	if paths != nil {
		e.put("unset", paths)
	}
}

func (e *exporter) exportSetting(key, text string) {
	path, row := e.locate(key)
	switch {
	case row == &extraRow && !e.isExtra(key), key == "vmgenid" && text != "0": // a new VM gets a generation ID of its own
	case row.Secret:
		e.Todo[path] = "a secret, which is not exported"
	case key == "env":
		e.leaveOut(key, "it may hold secrets")
	case row.Fields == nil:
		e.put(path, row.Export(text))
	default:
		e.put(path, e.entry(key, row, text))
	}
}

func (e *exporter) exportVolume(ctx context.Context, slot string) error {
	path, row := e.locate(slot)
	v, err := e.guest.volumeIn(slot)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", e.guest.Guest, path, err)
	}
	entry := e.entry(slot, row, e.guest.Value(slot))
	delete(entry, "volume")
	delete(entry, "format")
	delete(entry, "ms_cert") // PVE's note on the keys that it enrolled
	usable := true
	switch {
	case volume.IsUnused(slot):
		e.leaveOut(slot, string(v.ID)+" is detached, and a task cannot make a volume so")
		return nil
	case v.ID.IsCloudInit():
		e.put("cloud_init", map[string]any{"storage": v.Storage(), "slot": slot})
		return nil
	case v.IsCD():
		entry["cdrom"] = string(v.ID)
	case v.IsPath() && volume.IsMount(slot) && slot != "rootfs":
		entry["bind"] = string(v.ID)
	case v.Storage() == "":
		entry["volume"] = string(v.ID)
	case v.OwnedBy(e.guest.VMID):
		usable, err = e.describeOwn(ctx, slot, v, entry)
	default:
		usable, err = e.describeBorrowed(ctx, slot, v, entry)
	}
	if usable {
		e.put(path, entry)
	}
	return err
}

// describeOwn completes the entry of a volume that a new guest gets anew.
func (e *exporter) describeOwn(ctx context.Context, slot string, v volume.Volume, entry map[string]any) (usable bool, err error) {
	entry["storage"] = v.Storage()
	if e.isVM() && v.Format() != "raw" {
		entry["format"] = v.Format()
	}
	if volume.IsFirmware(slot) {
		return true, nil
	}
	// The config's size may be missing, or stale after a resize beside a pending edit.
	size, _ := v.Size()
	stored, refusal, err := e.storedSize(ctx, v)
	if size == 0 || stored-size >= volume.LargestUnit {
		size = stored
	}
	if size == 0 || err != nil {
		e.leaveOutVolume(slot, v, refusal)
		return false, err
	}
	entry["size"] = withUnit(size)
	if e.isVM() {
		e.Todo["clone"] = "a new VM's disks are empty; give the source to clone, or `import_from` in a disk"
	}
	return true, nil
}

// describeBorrowed completes the entry of a volume that is another guest's, or nobody's.
func (e *exporter) describeBorrowed(ctx context.Context, slot string, v volume.Volume, entry map[string]any) (usable bool, err error) {
	from, err := e.lender(ctx, v)
	if from != nil || err != nil {
		entry["from"] = from
		return err == nil, err
	}
	if size, refusal, err := e.storedSize(ctx, v); size == 0 && pve.KindOf(refusal) != pve.Denied {
		e.leaveOutVolume(slot, v, refusal)
		return false, err
	}
	path, _ := e.locate(slot)
	entry["volume"], e.Todo[path+".volume"] = string(v.ID), "no entry makes this volume, so it must exist"
	return true, nil
}

// storedSize asks the storage. An export goes on after a refusal, as of a volume that is gone, but not after err.
func (e *exporter) storedSize(ctx context.Context, v volume.Volume) (size pve.Size, refusal, err error) {
	path := pve.Path("nodes", e.guest.Node, "storage", v.Storage(), "content", string(v.ID))
	info, err := get[struct{ Size pve.Text }](ctx, e.client, path, nil)
	if ctx.Err() == nil && slices.Contains([]pve.Kind{pve.Other, pve.NotFound, pve.Denied}, pve.KindOf(err)) {
		refusal, err = err, nil
	}
	return pve.Size(info.Size.Int64()), refusal, err
}

func (e *exporter) leaveOutVolume(slot string, v volume.Volume, refusal error) {
	if refusal != nil {
		e.leaveOut(slot, fmt.Sprintf("%s cannot be read: %v", v.ID, refusal))
	} else {
		e.leaveOut(slot, string(v.ID)+" has no size")
	}
}

// lender returns the `from` that names a borrowed volume's owner and slot, or nil if it has none.
func (e *exporter) lender(ctx context.Context, v volume.Volume) (any, error) {
	resources, err := e.readResources(ctx, e.memo)
	if err != nil {
		return nil, err
	}
	owner, ok := resources.Guest(v.ID.Owner())
	if !ok {
		return nil, nil
	}
	found, err := e.find(ctx, search{guestType: owner.Type, vmid: owner.VMID})
	if err != nil || found.guest == nil {
		return nil, err
	}
	slots := slices.DeleteFunc(found.guest.keys(), func(key string) bool {
		held, _ := volume.Parse(found.guest.Current[key])
		return held.ID != v.ID || option.SlotPrefix(key) == "unused"
	})
	if len(slots) == 0 {
		return nil, nil
	}
	return map[string]any{"guest": owner.VMID, "slot": slots[0]}, nil
}
