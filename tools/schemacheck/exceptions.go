package main

import (
	"path"
	"slices"
)

// An exception is a difference that is meant. Its path may hold *.
type exception struct {
	path   string
	aspect aspect
	reason string
}

const (
	requestParameter = "a parameter of the request, not a key of the config"
	restoreParameter = "a parameter for restoring a backup, not a key of the config"
	volumeSources    = "a slot keeps its volume, or gets one by storage and size or another source"
)

var exceptions = []exception{
	{"vm.background_delay", missing, requestParameter},
	{"vm.import-working-storage", missing, requestParameter},
	{"container.ha-managed", missing, requestParameter},
	{"container.ignore-unpack-errors", missing, requestParameter},
	{"container.bwlimit", missing, restoreParameter},
	{"container.unique", missing, restoreParameter},

	{"vm.*.file", wrongRequired, volumeSources},
	{"container.*.volume", wrongRequired, volumeSources},
	{"vm.*.cdrom", surplus, "it stands for file and media=cdrom"},
	{"container.mpN.bind", surplus, "it stands for a volume that is a path"},

	{"*.cpuunits", wrongDefault, "it depends on the node's cgroup version"},
	{"vm.tpmstate0.format", wrongEnum, "one row serves all drives"},
	{"vm.machine.aw-bits", wrongType, "a count of bits is whole"},
	{"vm.numaN.memory", wrongType, "memory is given in whole MiB"},
	{"vm.tdf", wrongDefault, "without the key, a Windows guest has it on"},
	{"vm.vcpus", wrongDefault, "0 cannot be written; without the key, all cores are plugged in"},
	{"vm.vga.type", wrongDefault, "it depends on the architecture, the OS and the machine version"},
	{"vm.vmgenid", wrongDefault, "only creation makes one; without the key there is none"},
	{"container.arch", wrongDefault, "creation detects it; without the key a container does not start"},
	{"container.swap", wrongDefault, "only creation writes 512; without the key there is no swap"},
	{"container.netN.rate", wrongRange, "a negative limit means nothing"},
}

// formerExceptions are needed only for the schemas of older releases, and so are never stale.
var formerExceptions = []exception{
	{"vm.*.format", wrongEnum, "QEMU cannot open the format cow, which PVE listed until 8.4"},
	{"vm.tpmstate0.format", surplus, "a TPM's state has a format from PVE 9.1"},
	{"vm.tpmstate0.version", wrongDefault, "the schema said v2.0 until PVE 8.3, but the code took v1.2"},
}

func (e exception) covers(at string) bool {
	matched, _ := path.Match(e.path, at)
	return matched
}

// explain gives the differences their reasons, and returns the stale exceptions.
// One for a key that this schema lacks is not stale, since another release may need it.
func (c *comparison) explain(exceptions []exception) []exception {
	var stale []exception
	for _, e := range exceptions {
		used := false
		for i, d := range c.differences {
			if d.reason == "" && d.aspect == e.aspect && e.covers(d.path) {
				c.differences[i].reason, used = e.reason, true
			}
		}
		if !used && slices.ContainsFunc(c.seen, e.covers) {
			stale = append(stale, e)
		}
	}
	return stale
}
