package vm

import (
	"slices"
	"strings"

	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

var nicModels = []string{
	"virtio", "e1000", "e1000-82540em", "e1000-82544gc", "e1000-82545em", "e1000e", "i82551", "i82557b", "i82559er",
	"ne2k_isa", "ne2k_pci", "pcnet", "rtl8139", "vmxnet3",
}

var networkOptions = option.Table{
	{Name: "networks", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "net", Count: 32}}, Rewrite: splitModelAndMAC,
		Hot: "network", Privilege: privNetwork, Doc: "The network interfaces.", Fields: slices.Concat(task.LinkFields(false), option.Table{
			{Name: "model", Type: option.String, Bare: true, Enum: nicModels, Default: "virtio", Doc: "The emulated card."},
			{Name: "mac", Key: "macaddr", Aliases: []string{"hwaddr"}, Type: option.MAC, Automatic: option.AnyValue,
				Doc: "The MAC address; left out, PVE picks one and it is kept."},
			{Name: "trunks", Type: option.Set, Sep: ";", Pattern: rangePattern, Form: rangeForm, Hot: option.Always,
				Doc: "The VLANs that reach the guest tagged."},
			{Name: "mtu", Type: option.Int, Range: "1..65520", Doc: "The MTU of a virtio card; 1 is the bridge's."},
			{Name: "queues", Type: option.Int, Range: "0..64", Implied: "0", Doc: "Packet queues of a virtio card."},
			{Name: "host_tunnel", Key: "host-tunnel", Type: option.Bool, Since: "9.2", Hot: option.Always,
				Doc: "Let a virtio card leave the segmenting of UDP tunnels to the node."},
		})},
}

// splitModelAndMAC undoes PVE's short form, virtio=BC:24:11:00:00:01.
func splitModelAndMAC(props pve.Props) {
	for key, mac := range props {
		model := strings.ToLower(key)
		if slices.Contains(nicModels, model) && props["model"] == "" && props["macaddr"] == "" {
			delete(props, key)
			props["model"], props["macaddr"] = model, mac
			return
		}
	}
}
