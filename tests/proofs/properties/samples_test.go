package properties

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/GehirnInc/crypt/sha256_crypt"
	"github.com/stretchr/testify/require"

	"idem.pve/tests/moduletest"
)

const (
	keyA  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl a@example"
	keyB  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf b@example"
	uuidA = "11111111-2222-3333-4444-555555555555"
	uuidB = "66666666-2222-3333-4444-555555555555"
)

var (
	snippets = []string{"local:snippets/a.yml", "local:snippets/b.yml"}
	inBase64 = []string{"YQ==", "Yg=="}
	pciIDs   = []string{"0x10de", "0x8086"}
)

// handPicked are the samples, in PVE's spelling, of the rows whose type does not yield any.
// A key is "MODULE PATH", "PATH" or "*.NAME".
var handPicked = map[string][]string{
	"name": {"one", "two"}, "description": {"one", "two\nlines"}, "tags": {"a;b", "c"}, "hookscript": snippets,
	"*.ssh_keys": {keyA, keyB}, "*.nameservers": {"192.0.2.53 192.0.2.54", "192.0.2.55"}, "*.searchdomain": {"a.example", "b.example c.example"},
	"container networks.bridge": {"vmbr0"}, // PVE checks a container's, and the node has one
	"*.bridge":                  {"vmbr0", "vmbr1"}, "*.mac": macs[:2], "*.trunks": {"10;20", "30"}, "*.mtu": {"1400", "1500"},
	"*.ip": {"192.0.2.10/24", "dhcp"}, "*.gw": {"192.0.2.1", "192.0.2.2"}, "*.ip6": {"2001:db8::a/64", "auto"}, "*.gw6": {"2001:db8::1", "2001:db8::2"},

	"cpu.cputype": {"host", "kvm64"}, "cpu.flags": {"+aes;-pcid", "+pcid"}, "cpu.hv_vendor_id": {"one", "two"}, "cpu.phys_bits": {"host", "40"},
	"affinity": {"0-1,3", "2"}, "numa_nodes.cpus": {"0", "0-1"}, "numa_nodes.hostnodes": {"0", "0-1"},
	"vm memory": {"1024", "2048"}, "boot.order": {"net0;ide2", "ide2"}, "boot.legacy": {"cdn", "n"}, "bootdisk": {"scsi0", "ide0"},
	"machine.type": {"q35", "pc"}, "machine.viommu": {"virtio", "intel"}, "machine.aw_bits": {"39", "48"}, "hotplug": {"disk,usb", "network"},
	"startdate": {"2025-06-17", "2025-06-17T16:01:21"}, "vmgenid": {uuidA, uuidB}, "args": {"-a b,c=d", "-e"}, "vmstatestorage": storages,
	"smbios1.uuid": {uuidA, uuidB}, "smbios1.manufacturer": inBase64, "smbios1.product": inBase64, "smbios1.version": inBase64,
	"smbios1.serial": inBase64, "smbios1.sku": inBase64, "smbios1.family": inBase64,
	"cloud_init.user": {"ann", "bob"}, "*.password": {"first secret", "second secret"},
	"*.user_data": snippets, "*.vendor_data": snippets, "*.network_data": snippets, "*.meta_data": snippets,
	"ivshmem.name": {"one", "two"}, "serial.device": {"socket", "/dev/ttyS0"}, "parallel.device": {"/dev/parport0", "/dev/usb/lp0"},
	"usb.host": {"046d:c52b", "spice"}, "*.mapping": {"one", "two"}, "virtiofs.dirid": {"one", "two"},
	"hostpci.host": {"0000:01:00.0", "0000:02:00"}, "hostpci.mdev": {"nvidia-63", "nvidia-64"}, "hostpci.romfile": {"a.rom", "b.rom"},
	"*.vendor_id": pciIDs, "*.device_id": pciIDs, "*.sub_vendor_id": pciIDs, "*.sub_device_id": pciIDs,
	"disks.serial": {"a%20b", "c"}, "disks.model": {"a%20b", "c"}, "disks.vendor": {"one", "two"}, "disks.product": {"one", "two 2"},
	"disks.wwn": {"0x5000c50015ea71ac", "0x5000c50015ea71ad"}, "disks.ms_cert": {"2023", "2023k"},

	"ostemplate": {moduletest.OSTemplate, "local:vztmpl/other.tar.zst"}, "networks.name": {"lan0", "wan0"}, "features.mount": {"cifs;nfs", "nfs"},
	"dev.path": {"/dev/net/tun", "/dev/fuse"}, "dev.mode": {"0660", "0666"}, "entrypoint": {"/bin/app -v", "/bin/sh"}, "env": {"A=1", "B=2 3"},
	"timezone": {"host", "Europe/Vienna"}, "mounts.path": {"/mnt/a", "/mnt/b"}, "*.idmap": {"u:1000:1000:1", "passthrough"},
}

// companions returns the options that PVE wants beside a row.
func companions(l leaf) map[string]any {
	switch l.name {
	case "disks.ms_cert":
		return map[string]any{"pre_enrolled_keys": true}
	case "vcpus":
		return map[string]any{"cores": 8}
	case "machine.viommu", "machine.aw_bits":
		return map[string]any{"type": "q35", "viommu": "intel"}
	case "cloud_init.ipconfig.gw":
		return map[string]any{"ip": "192.0.2.10/24"}
	case "cloud_init.ipconfig.gw6":
		return map[string]any{"ip6": "2001:db8::a/64"}
	}
	if strings.HasPrefix(l.name, "networks.") {
		return map[string]any{"bridge": "vmbr0"}
	}
	if limit, _, isBurst := strings.Cut(l.Name, "_max"); isBurst {
		if strings.HasPrefix(limit, "bps") {
			limit = "m" + limit
		}
		return map[string]any{limit: 2, limit + "_max": 5}
	}
	return nil
}

// storedAs tells whether a value is stored, for the rows that PVE encodes.
var storedAs = map[string]func(value, stored string) bool{
	"cloud_init.ssh_keys": func(value, stored string) bool {
		plain, err := url.PathUnescape(stored)
		return err == nil && strings.TrimSpace(plain) == value
	},
	"cloud_init.password": func(value, stored string) bool { return sha256_crypt.New().Verify(stored, []byte(value)) == nil },
}

// furnish gives the cluster the files that the samples name.
func furnish(c *moduletest.Cluster) {
	for _, id := range snippets {
		path := c.HostPath("pve1", "/var/lib/vz/snippets/"+filepath.Base(id))
		require.NoError(c.T, os.MkdirAll(filepath.Dir(path), 0o750))
		require.NoError(c.T, os.WriteFile(path, []byte("#cloud-config\n"), 0o700))
	}
}
