package guest

import (
	"net/netip"
	"slices"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
)

// inEffect returns a guest without its pending changes.
func (k *Kind) inEffect(found *cluster.Found) *model.State {
	return &model.State{Guest: found.Guest, Config: cluster.Config{Current: found.Current}, Traits: k.Traits}
}

// ConfigOf returns the config that is in effect, in the module's option names, and with the secrets masked that its rows know of.
// Unlike an export it names the volumes, and needs nothing but the config.
func (k *Kind) ConfigOf(found *cluster.Found) map[string]any {
	g, config := k.inEffect(found), map[string]any{}
	for key, value := range g.Current {
		switch path, row := k.Locate(key); {
		case k.IsSlot(key):
			put(config, path, addVolume(k.Entry(key, value), g, key))
			if v := g.InEffect(key); v.ID.IsCloudInit() {
				put(config, "cloud_init.storage", v.Storage())
				put(config, "cloud_init.slot", key)
			}
		case !k.CanWrite(key):
		case row.Secret:
			put(config, path, option.Mask)
		case row.Fields != nil:
			put(config, path, k.Entry(key, value))
		case row.Type.Hide != nil:
			put(config, path, row.Export(row.Type.Hide(value)))
		default:
			put(config, path, row.Export(value))
		}
	}
	return config
}

// Addresses returns those of a guest's reported addresses that are on its own interfaces: IPv4 first, and then in slot order.
func (k *Kind) Addresses(found *cluster.Found, reported cluster.Interfaces) []string {
	return slices.Concat(reported.Routable(k.MACs(k.inEffect(found))))
}

// StaticAddress returns the first IPv4 address that the config gives a guest, or else the first IPv6 address, or "".
func (k *Kind) StaticAddress(found *cluster.Found) string {
	keys := k.inEffect(found).Keys()
	for _, field := range []string{"ip", "ip6"} {
		for _, key := range keys {
			if _, row := k.Locate(key); row.Type != option.Slots || row.Fields.Find(field) == nil {
				continue
			}
			if prefix, err := netip.ParsePrefix(k.Fields(key, found.Current[key])[field]); err == nil && prefix.Addr().IsGlobalUnicast() {
				return prefix.Addr().String()
			}
		}
	}
	return ""
}
