// Package file keeps one file on a PVE storage equal to its source: an ISO image, a container template,
// a disk image to import, or a snippet. A file that cannot be replaced safely stays as it is.
//
// prepare reads the arguments into a task. A run then joins these parts, each of which has one job:
// storageAPI (PVE's calls), nodeFiles (SFTP), sourceReader, storageCache, resolver (the stored name), comparer and writer.
// They fill in a state, from which plan derives the steps.
package file

import (
	"bytes"
	"encoding/json"
	"strings"

	"idem.pve/internal/file/source"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
)

// Module is idem.pve.file.
var Module = &module.Module{
	Name:    "file",
	Summary: "Keep an ISO image, container template, disk image or snippet on a Proxmox VE storage",
	Description: []string{
		"Stores a file from a local path, text, a URL, PVE's appliance index or an OCI registry, and replaces it when its content differs.",
		"Content is compared by checksum where one is to be had, else by size or name. The result compared_by says which.",
		"A wrong checksum, a dead URL, a broken transfer, or an image that is empty, a server's error or an archive leaves the old file in place.",
		"PVE's API takes no snippets, so they go by SFTP (see the ssh options), or straight to disk when the module runs as root on the node.",
	},
	Options: options,
	Returns: []module.Return{
		{Name: "volume", Type: "str", Sample: "local:import/noble.qcow2",
			Doc: "The file's volume ID, with the name that it really has. Pass it to import_from, cdrom, ostemplate or user_data."},
		{Name: "size_bytes", Type: "int", Sample: 613679104, Doc: "The size of the stored file, or of the removed one; 0 if there is none."},
		{Name: "compared_by", Type: "str", Sample: byChecksum,
			Doc: "How far the stored file could be compared with its source: checksum, size or name."},
		{Name: "checksum", Type: "str", Sample: "sha256:" + strings.Repeat("5e", 32),
			Doc: "The source's checksum as algorithm:hex, from the task, its checksum file or the appliance index; empty if there is none."},
	},
	Examples: examples,
	Prepare:  prepare,
}

const (
	srcName     = "_idem_src_name"
	breakMounts = "break_mounts"
)

var options = option.Table{
	{Name: "storage", Type: option.String,
		Pattern: `[A-Za-z][A-Za-z0-9._-]*[A-Za-z0-9]`, Form: "the ID of a storage, such as local",
		Doc: "The storage that holds the file, such as local. It is required unless volume is given."},
	{Name: "node", Type: option.String, Pattern: `[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?`, Form: "the short name of a node, such as pve1",
		Doc: "The node whose storage is meant. It may be left out if the storage is shared or only one node has it."},
	{Name: "content_type", Type: option.String, Enum: contentTypes,
		Doc: "What the file is to PVE. By default the name tells, except for .img, which may be an iso or a disk to import."},
	{Name: "name", Key: "filename", Type: option.String,
		Doc: "The name on the storage; by default the source's. As in PVE, each character but letters, digits, dot, _ and - becomes _. " +
			"A disk image called .img gets the extension of its real format."},
	{Name: "volume", Type: option.String,
		Doc: "With state absent, the volume ID of the file to remove, as the result has it. It stands for storage, content_type and name."},
	{Name: "state", Type: option.String, Enum: []string{"present", "absent"}, Default: "present",
		Doc: "Whether the file should exist. For absent, a source only gives the name, and checksum is not compared."},
	{Name: "src", Type: option.LocalPath,
		Doc: "A local file, found as the copy module finds it. An iso or import that ends in .xz, .gz, .zst or .bz2 is unpacked."},
	{Name: srcName, Type: option.String, Hidden: true, Doc: "The src as the user wrote it."},
	{Name: "content", Type: contentText,
		Doc: "The file's text, byte for byte. A mapping or list is written as compact JSON with sorted keys."},
	{Name: "url", Type: option.String,
		Doc: "An http or https URL. The node fetches it if it can and may. The module does if the URL has credentials or a query, " +
			"the file is a snippet or must be unpacked, or it replaces another."},
	{Name: "verify_certificates", Key: "verify-certificates", Type: option.Bool,
		Doc: "Whether to verify the certificate of the server of url or of a checksum file, which is done by default."},
	{Name: "appliance", Type: option.String,
		Doc: "A container template of PVE's index (pveam available), by file name or by package, such as debian-12-standard."},
	{Name: "oci", Type: option.String,
		Pattern: `[A-Za-z0-9][A-Za-z0-9._:/-]*:\w[\w.-]{0,127}`, Form: "an image reference with a tag, such as registry.example.org/app:1.2",
		Doc: "An OCI image with its tag, which the node pulls as a container template. It needs PVE 9.1."},
	{Name: "checksum", Type: checksumText,
		Doc: "What the source must hash to before any unpacking, as algorithm:hex, with md5, sha1, sha224, sha256, sha384 or sha512. " +
			"As algorithm:URL it names a checksum file, such as SHA256SUMS, in which the module looks up the source."},
	{Name: "force", Type: option.Bool, Default: "false", Doc: "Send the file even if the stored one seems equal. Every run is then a change."},
	{Name: "allow", Type: option.List, Enum: []string{breakMounts},
		Doc: "Harm that the task may do. With break_mounts it removes a file that a guest still uses."},

	{Name: "dest", Refuse: "PVE decides the folder; give storage and name"},
	{Name: "mode", Refuse: "a snippet keeps its permissions, and is written as executable if it starts with #!"},
	{Name: "remote_src", Refuse: "src is a file of the machine that runs Ansible or idem-pve; for a file elsewhere use url"},
	{Name: "checksum_algorithm", Refuse: "put it before the checksum, as in checksum: sha256:..."},
	{Name: "compression", Refuse: "a source that ends in .xz, .gz, .zst or .bz2 is unpacked by itself"},
	{Name: "template", Refuse: "use appliance for a template of PVE's index, or name for a stored file"},
}

var contentText = &option.Type{Ansible: "raw", Lines: true, Parse: func(o *option.Option, raw any) (any, error) {
	switch raw.(type) {
	case map[string]any, []any:
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(raw)
		return strings.TrimSuffix(text.String(), "\n"), err
	}
	return option.Verbatim.Parse(o, raw)
}}

var checksumText = &option.Type{Ansible: "str", Parse: func(o *option.Option, raw any) (any, error) {
	parsed, err := option.Quoted.Parse(o, raw)
	if err != nil {
		return nil, err
	}
	text, _ := parsed.(string)
	digest, file, err := source.ParseChecksum(text)
	if file != nil {
		return text, nil
	}
	return string(digest), err
}}

const examples = `- name: Fetch a cloud image, ready for import_from
  idem.pve.file:
    storage: local
    content_type: import
    url: "{{ image_url }}"
  register: image

- name: Keep an installer, and verify it
  idem.pve.file:
    storage: local
    name: installer.iso
    url: "{{ iso_url }}"
    checksum: "sha256:{{ sha256sums_url }}"

- name: Keep a cloud-config as a snippet
  idem.pve.file:
    storage: local
    name: web.yaml
    content: |
      #cloud-config
      packages: [qemu-guest-agent]
  register: user_data

- name: Fetch a container template from PVE's index
  idem.pve.file:
    storage: local
    appliance: debian-12-standard

- name: Remove an ISO image, even if a guest still has it in a drive
  idem.pve.file:
    storage: local
    name: old-installer.iso
    state: absent
    allow: [break_mounts]
`
