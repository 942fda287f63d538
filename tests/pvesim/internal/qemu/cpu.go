package qemu

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const qemuCPUModels = `
486 a64fx athlon Broadwell Broadwell-IBRS Broadwell-noTSX Broadwell-noTSX-IBRS Cascadelake-Server Cascadelake-Server-noTSX
Cascadelake-Server-v2 Cascadelake-Server-v4 Cascadelake-Server-v5 ClearwaterForest Conroe Cooperlake Cooperlake-v2 core2duo
coreduo cortex-a35 cortex-a53 cortex-a55 cortex-a57 cortex-a710 cortex-a72 cortex-a76 EPYC EPYC-Genoa EPYC-Genoa-v2
EPYC-IBPB EPYC-Milan EPYC-Milan-v2 EPYC-Milan-v3 EPYC-Rome EPYC-Rome-v2 EPYC-Rome-v3 EPYC-Rome-v4 EPYC-Rome-v5 EPYC-Turin
EPYC-v3 EPYC-v4 EPYC-v5 GraniteRapids GraniteRapids-v2 GraniteRapids-v3 Haswell Haswell-IBRS Haswell-noTSX
Haswell-noTSX-IBRS host Icelake-Client Icelake-Client-noTSX Icelake-Server Icelake-Server-noTSX Icelake-Server-v3
Icelake-Server-v4 Icelake-Server-v5 Icelake-Server-v6 Icelake-Server-v7 IvyBridge IvyBridge-IBRS KnightsMill kvm32 kvm64 max
Nehalem Nehalem-IBRS neoverse-n1 neoverse-n2 neoverse-v1 Opteron_G1 Opteron_G2 Opteron_G3 Opteron_G4 Opteron_G5 Penryn
pentium pentium2 pentium3 phenom qemu32 qemu64 SandyBridge SandyBridge-IBRS SapphireRapids SapphireRapids-v2
SapphireRapids-v3 SapphireRapids-v4 SierraForest SierraForest-v2 SierraForest-v3 Skylake-Client Skylake-Client-IBRS
Skylake-Client-noTSX-IBRS Skylake-Client-v4 Skylake-Server Skylake-Server-IBRS Skylake-Server-noTSX-IBRS Skylake-Server-v4
Skylake-Server-v5 Westmere Westmere-IBRS`

const (
	abstractCPUModels = "x86-64-v2 x86-64-v2-AES x86-64-v3 x86-64-v4"
	cpuFlags          = "aes amd-no-ssb amd-ssbd hv-evmcs hv-tlbflush ibpb md-clear nested-virt pcid pdpe1gb spec-ctrl ssbd virt-ssbd"
)

var cpuKeys = schema.Object{
	"cputype":         schema.String().DefaultKey(),
	"flags":           schema.Pattern(`[+-][\w.-]+(;[+-][\w.-]+)*`),
	"guest-phys-bits": schema.Int().Range(32, 64).Since(schema.V91),
	"hidden":          boolean,
	"hv-vendor-id":    schema.Pattern(`[a-zA-Z0-9]{1,12}`),
	"level":           schema.Int().Range(0, 4294967295).Since(schema.V92),
	"phys-bits":       schema.String().Check(checkPhysBits),
	"reported-model":  enum(qemuCPUModels),
}

// checkCPU knows no custom model, as a fresh cluster does not.
func checkCPU(version schema.Version, value string) error {
	cpu := split(cpuKeys, value)
	model := cpu["cputype"]
	customName, custom := strings.CutPrefix(model, "custom-")
	flags := slices.DeleteFunc(strings.Fields(cpuFlags), func(flag string) bool { return flag == "nested-virt" && version < schema.V91 })
	unknownFlag := slices.ContainsFunc(schema.SplitList(cpu["flags"]), func(flag string) bool { return !slices.Contains(flags, flag[1:]) })
	return cmp.Or(
		failIf(model == "", "CPU is missing cputype"),
		failIf(custom, "Custom cputype '%s' not found", customName),
		failIf(!among(model, qemuCPUModels) && !among(model, abstractCPUModels),
			"Built-in cputype '%s' is not defined (missing 'custom-' prefix?)", model),
		failIf(unknownFlag, "VM-specific CPU flags must be a subset of: %s", strings.Join(flags, ", ")),
		failIf(cpu.Has("reported-model"), "Property 'reported-model' not allowed in VM-specific CPU config."),
	)
}

func checkPhysBits(_ schema.Version, value string) error {
	bits, _ := strconv.Atoi(value)
	return failIf(value != "host" && (bits < 8 || bits > 64), "value must be an integer between 8 and 64 or 'host'")
}

var cpuRange = regexp.MustCompile(`^\s*(\d+)(?:-(\d+))?\s*$`)

func checkCPUSet(_ schema.Version, value string) error {
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' }) {
		match := cpuRange.FindStringSubmatch(part)
		if match == nil || match[2] != "" && number(match[2]) < number(match[1]) {
			return core.Errorf("unable to parse cpuset option")
		}
	}
	return nil
}

// number reads digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func maxCPUs(conf schema.Values) int { return max(conf.Int("sockets"), 1) * max(conf.Int("cores"), 1) }

// memoryMiB reads the option memory, which may be empty.
func memoryMiB(value string) int { return cmp.Or(split(memoryKeys, value).Int("current"), 512) }
