package qemu

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

var qemuVersions = map[schema.Version]string{
	schema.V80: "8.0.2", schema.V81: "8.1.2", schema.V82: "8.1.5", schema.V83: "9.0.2", schema.V84: "9.2.0",
	schema.V90: "10.0.2", schema.V91: "10.1.2", schema.V92: "10.1.2",
}

// newestMachine returns the version in the name of a release's newest machine type.
func newestMachine(version schema.Version) string {
	qemu := qemuVersions[version]
	if version == schema.V84 {
		return "9.2+pve1"
	}
	return qemu[:strings.LastIndex(qemu, ".")]
}

var dottedVersion = regexp.MustCompile(`(?:^|-)(\d+)\.(\d+)`)

// machineRank orders the versions of QEMU and of machine types: 1001 for pc-q35-10.1, 0 for q35.
func machineRank(name string) int {
	match := dottedVersion.FindStringSubmatch(name)
	if match == nil {
		return 0
	}
	return number(match[1])*100 + number(match[2])
}

func isWindows(ostype string) bool { return strings.HasPrefix(ostype, "w") }

// versionedMachine returns the machine type that a VM would boot with.
func versionedMachine(version schema.Version, conf schema.Values) string {
	name := split(machineKeys, conf["machine"])["type"]
	if name == "" && conf["arch"] == "aarch64" {
		name = "virt"
	}
	if prefix, unversioned := map[string]string{"": "pc-i440fx-", "pc": "pc-i440fx-", "q35": "pc-q35-", "virt": "virt-"}[name]; unversioned {
		return prefix + newestMachine(version)
	}
	return name
}

// pinnedMachine returns the option machine for an OS type: Windows gets a fixed version.
func (v vm) pinnedMachine(conf schema.Values, ostype string) (string, error) {
	machine := split(machineKeys, conf["machine"])
	if pinned := versionedMachine(v.Version, conf); isWindows(ostype) && pinned != machine["type"] {
		machine["type"] = pinned
		v.Logf("pinning machine type to '%s' for Windows guest OS", pinned)
	}
	return machineKeys.Print(machine), checkMachine(machine)
}

func checkMachine(machine schema.Values) error {
	intel, bits := machine["viommu"] == "intel", machine["aw-bits"]
	return cmp.Or(
		failIf(intel && !strings.Contains(machine["type"], "q35"), "to use Intel vIOMMU please set the machine type to q35"),
		failIf(intel && bits != "" && !among(bits, "39 48"), "Intel vIOMMU supports only 39 or 48 bits as address width"),
		failIf(bits != "" && !machine.Has("viommu"), "cannot set aw-bits if no vIOMMU is configured"),
	)
}

func checkClipboard(value string) error {
	vga := split(vgaKeys, value)
	return failIf(vga.Has("clipboard") && (vga["type"] == "none" || family(vga["type"]) == "serial"),
		"vga type %s is not compatible with VNC clipboard", vga["type"])
}

func newUUID() string {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// withMAC prints a NIC in PVE's form, with a new address if it has none.
func (v vm) withMAC(nic schema.Values) string {
	if !nic.Has("macaddr") {
		nic["macaddr"] = v.NewMAC()
	}
	return nicKeys.Print(nic)
}
