package vm

import (
	"idem.pve/internal/guest/task"
	"idem.pve/internal/option"
)

var cpuOptions = option.Table{
	{Name: "cores", Type: option.Int, Range: "1..", Implied: "1", Privilege: privCPU, Doc: "Cores in each socket."},
	{Name: "sockets", Type: option.Int, Range: "1..", Implied: "1", Privilege: privCPU, Doc: "CPU sockets."},
	{Name: "smp", Type: option.Int, Refuse: "PVE turns it into `sockets`, so use that"},
	{Name: "vcpus", Type: option.Int, Range: "1..", Hot: "cpu", Privilege: privCPU, Doc: "How many of the cores are plugged in, if not all."},
	{Name: "cpu", Type: option.Props, Privilege: privCPU, Doc: "The processor that the guest sees.", Fields: option.Table{
		{Name: "cputype", Type: option.String, Bare: true, Required: true, Doc: "The model, such as `host`, `x86-64-v2-AES` or `custom-NAME`."},
		{Name: "flags", Type: option.Set, Sep: ";", Pattern: `[+-][\w.-]+`, Form: "a flag with its sign, such as +aes or -pcid",
			Doc: "Features to add (`+aes`) or take away (`-pcid`)."},
		{Name: "hidden", Type: option.Bool, Implied: "0", Doc: "Hide from the guest that it runs on KVM."},
		{Name: "hv_vendor_id", Key: "hv-vendor-id", Type: option.String, Pattern: `[a-zA-Z0-9]{1,12}`, Form: "up to 12 letters and digits",
			Doc: "The Hyper-V vendor that a Windows guest sees."},
		{Name: "phys_bits", Key: "phys-bits", Type: option.String, Pattern: `host|[89]|[1-5]\d|6[0-4]`, Form: "host, or a number from 8 to 64",
			Doc: "The width of physical addresses, or `host` for the node's."},
		{Name: "guest_phys_bits", Key: "guest-phys-bits", Type: option.Int, Range: "32..64", Since: "9.1",
			Doc: "How many of those bits the guest may use."},
		{Name: "level", Type: option.Int, Range: "0..4294967295", Since: "9.2", Doc: "The highest basic CPUID leaf that the guest can query."},
		{Name: "reported_model", Key: "reported-model", Type: option.String,
			Refuse: "PVE takes it only in a custom CPU model, so define one and name it in `cputype`"},
	}},
	{Name: "cpulimit", Type: option.Float, Range: "0..128", Implied: "0", Hot: option.Always, Privilege: privCPU,
		Doc: "The most CPU time that the VM gets, in cores; 0 is no limit."},
	task.CPUUnitsOption("1..262144"),
	{Name: "affinity", Type: option.Set, Pattern: rangePattern, Form: rangeForm, RootOnly: task.LogInAsRoot,
		Doc: "The node's cores that the VM may run on."},
	{Name: "numa", Type: option.Bool, Implied: "0", Privilege: privCPU, Doc: "Show the guest a NUMA layout, which memory hot-plug needs."},
	{Name: "numa_nodes", Type: option.Slots, Slots: []option.SlotRange{{Prefix: "numa", Count: 8}}, Privilege: privCPU,
		Doc: "The guest's NUMA nodes.", Fields: option.Table{
			{Name: "cpus", Type: option.Set, Sep: ";", Required: true, Pattern: rangePattern, Form: rangeForm, Doc: "The guest's CPUs in this node."},
			{Name: "memory", Type: option.MiB, Doc: "This node's share of the memory; a bare number is MiB."},
			{Name: "hostnodes", Type: option.Set, Sep: ";", Pattern: rangePattern, Form: rangeForm, Doc: "The host's NUMA nodes that supply it."},
			{Name: "policy", Type: option.String, Enum: []string{"preferred", "bind", "interleave"}, Doc: "How memory is taken from `hostnodes`."},
		}},
	{Name: "amd_sev", Key: "amd-sev", Type: option.Props, Since: "8.3", RootOnly: task.LogInAsRoot,
		Doc: "Encrypt the guest's memory with AMD SEV.", Fields: option.Table{
			{Name: "type", Type: option.String, Bare: true, Required: true, Enum: []string{"std", "es", "snp"},
				EnumSince: map[string]string{"snp": "8.4"}, Doc: "The generation of SEV."},
			{Name: "allow_smt", Key: "allow-smt", Type: option.Bool, Implied: "1", Since: "8.4", Doc: "Let an SNP guest run on a node with SMT."},
			{Name: "kernel_hashes", Key: "kernel-hashes", Type: option.Bool, Implied: "0", Doc: "Include the kernel in the launch measurement."},
			{Name: "no_debug", Key: "no-debug", Type: option.Bool, Implied: "0", Doc: "Forbid debugging the guest."},
			{Name: "no_key_sharing", Key: "no-key-sharing", Type: option.Bool, Implied: "0", Doc: "Forbid sharing keys with other guests."},
		}},
	{Name: "intel_tdx", Key: "intel-tdx", Type: option.Props, Since: "9.1", RootOnly: task.LogInAsRoot,
		Doc: "Isolate the guest with Intel TDX.", Fields: option.Table{
			{Name: "type", Type: option.String, Bare: true, Required: true, Enum: []string{"tdx"}, Doc: "The kind of TDX."},
			{Name: "attestation", Type: option.Bool, Default: "1", Doc: "Connect the guest to the quote generation service."},
			{Name: "vsock_cid", Key: "vsock-cid", Type: option.Int, Range: "2..", Default: "2", Doc: "That service's vsock address."},
			{Name: "vsock_port", Key: "vsock-port", Type: option.Int, Range: "0..", Default: "4050", Doc: "That service's vsock port."},
		}},
}

var memoryOptions = option.Table{
	{Name: "memory", Type: option.MiB, Range: "16..", Implied: "512", Hot: "memory", Privilege: privMemory,
		Doc: "The VM's memory, such as `2G`; a bare number is MiB."},
	{Name: "balloon", Type: option.MiB, Range: "0..", Hot: option.Always, Privilege: privMemory,
		Doc: "The least memory that ballooning leaves the guest; 0 removes the balloon device."},
	{Name: "shares", Type: option.Int, Range: "0..50000", Implied: "1000", Hot: option.Always, Privilege: privMemory,
		Doc: "The VM's weight when spare memory is handed out; 0 turns automatic ballooning off."},
	{Name: "allow_ksm", Key: "allow-ksm", Type: option.Bool, Implied: "1", Since: "9.1", Privilege: privMemory,
		Doc: "Let the node merge this VM's memory pages with identical ones."},
	{Name: "hugepages", Type: option.String, Enum: []string{"any", "2", "1024"}, RootOnly: task.LogInAsRoot,
		Doc: "Back the memory with huge pages of this many MiB."},
	{Name: "keephugepages", Type: option.Bool, Implied: "0", RootOnly: task.LogInAsRoot,
		Doc: "Keep the huge pages reserved while the VM is off."},
}
