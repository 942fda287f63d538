package vm

import (
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
	"idem.pve/internal/volume"
)

var cloudInitOptions = option.Table{
	{Name: "cloud_init", Type: option.Group, Doc: "What cloud-init sets up in the guest, and the drive that carries it.", Fields: option.Table{
		{Name: "storage", Type: option.String, Local: true, Automatic: "none", Pattern: volume.StorageID, Form: "a storage's name such as local-lvm, or none",
			Doc: "Where the cloud-init drive is; `none` sets the keys with no drive."},
		{Name: "slot", Type: option.String, Local: true, Automatic: option.AnyValue,
			Pattern: `ide[0-3]|sata[0-5]|scsi([12]?\d|30)`, Form: "one of ide0-3, sata0-5 and scsi0-30",
			Doc: "The drive's slot; left out, the one that it has, or else the first free IDE slot from ide2."},
		{Name: "user", Key: "ciuser", Type: option.String, Hot: option.Always, Privilege: privCloudInit,
			Doc: "The account that gets the password and keys, if not the image's own."},
		{Name: "password", Key: "cipassword", Type: option.Verbatim, Secret: true, Hot: option.Always, Privilege: privCloudInit,
			Doc: "That account's password, or its crypt hash."},
		{Name: "ssh_keys", Key: "sshkeys", Type: option.EscapedSSHKeys, Sep: "\n", Hot: option.Always, Privilege: privCloudInit,
			Doc: "The public SSH keys of that account, as a list or one to a line."},
		{Name: "ipconfig", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "net", Key: "ipconfig", Count: 32}},
			Fields: task.AddressFields, Hot: option.Always, Privilege: privCloudInit, Doc: "The addresses of each network interface."},
		{Name: "nameservers", Key: "nameserver", Type: option.List, Sep: " ", Hot: option.Always, Privilege: privCloudInit,
			Pattern: task.IPPattern + `|` + task.DNSNamePattern, Form: "an IP address such as 192.0.2.53",
			Doc: "The DNS servers, if not the node's."},
		{Name: "searchdomain", Type: option.List, Sep: " ", Hot: option.Always, Privilege: privCloudInit,
			Doc: "The DNS search domains, if not the node's."},
		{Name: "upgrade", RootBefore: "8.1", Key: "ciupgrade", Type: option.Bool, Implied: "1", Hot: option.Always, Privilege: privCloudInit,
			Doc: "Upgrade the guest's packages at first boot."},
		{Name: "type", Key: "citype", Type: option.String, Enum: []string{"configdrive2", "nocloud", "opennebula"},
			Hot: option.Always, Privilege: privCloudInit, Doc: "The drive's layout; left out, it follows `ostype`."},
		snippetOption("user", "A snippet that replaces the user data which PVE makes from `user`, `password` and `ssh_keys`."),
		snippetOption("vendor", "A snippet of vendor data, which adds to the user data."),
		snippetOption("network", "A snippet that replaces the network data which PVE makes from `ipconfig`."),
		snippetOption("meta", "A snippet that replaces PVE's metadata, and so the instance ID."),
	}},
}

func snippetOption(key, doc string) option.Option {
	return option.Option{Name: key + "_data", Key: key, Within: "cicustom", Type: option.String, Doc: doc,
		Pattern: volume.IDPattern, Form: "the volume ID of a snippet, such as local:snippets/web.yaml",
		Hot: option.Always, Privilege: privCloudInit}
}
