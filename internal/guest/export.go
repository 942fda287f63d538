package guest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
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
		e.put("template", true)
	} else if g.Status == running {
		e.put("state", stateStarted)
	}
	if !e.isVM() {
		e.put("unprivileged", false) // an absent key means privileged, but our default for a new one does not
		e.Todo["ostemplate"] = "the template to create it from, which PVE does not record"
	}
	for _, key := range g.keys() {
		if text := g.Value(key); text != "" && e.isSlot(key) {
			if err := e.exportVolume(ctx, key, text); err != nil {
				return err
			}
		} else if text != "" {
			e.exportSetting(key, text)
		}
	}
	if cloudInit, ok := e.Args["cloud_init"].(map[string]any); ok && cloudInit["storage"] == nil {
		cloudInit["storage"] = noDrive
	}
	if e.isVM() && g.Value("boot") == "" && (e.Args["disks"] != nil || e.Args["networks"] != nil) {
		e.put("unset", []string{"boot"}) // a new VM would get an order
	}
	if g.Current["lxc"] != "" {
		e.Todo["lxc"] = "the raw lxc.* lines of its config, which the API cannot write"
	}
	return nil
}

func (e *exporter) exportSetting(key, text string) {
	path, row := e.locate(key)
	switch {
	case row == &extraRow && !e.isExtra(key), key == "vmgenid": // a new VM gets a generation ID of its own
	case row.Secret:
		e.Todo[path] = "a secret, which is not exported"
	case row.Fields == nil:
		e.put(path, row.Export(text))
	default:
		e.put(path, e.entry(key, row, text))
	}
}

func (e *exporter) exportVolume(ctx context.Context, slot, text string) error {
	path, row := e.locate(slot)
	v, err := volume.Parse(text)
	if err != nil || volume.IsUnused(slot) {
		return err
	}
	entry := e.entry(slot, row, text)
	delete(entry, "volume")
	delete(entry, "format")
	delete(entry, "ms_cert") // PVE's note on the keys that it enrolled
	switch {
	case v.ID.IsCloudInit():
		e.put("cloud_init", map[string]any{"storage": v.Storage(), "slot": slot})
		return nil
	case v.IsCD():
		entry["cdrom"] = string(v.ID)
	case v.IsPath() && volume.IsMount(slot) && slot != "rootfs":
		entry["bind"] = string(v.ID)
	case v.OwnedBy(e.guest.VMID):
		entry["storage"] = v.Storage()
		if size, ok := v.Size(); ok && !volume.IsFirmware(slot) {
			entry["size"] = size.String()
		} else if !volume.IsFirmware(slot) {
			e.Todo[path+".size"] = "the size for a new volume, which the config does not note"
		}
		if e.isVM() && v.Format() != "raw" {
			entry["format"] = v.Format()
		}
	default:
		if entry["from"], err = e.lender(ctx, v); entry["from"] == nil {
			delete(entry, "from")
			entry["volume"] = string(v.ID)
		}
	}
	e.put(path, entry)
	return err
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
