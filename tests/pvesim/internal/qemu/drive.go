package qemu

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

func numbered(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
	}
	return keys
}

// The drive slots, in the order in which PVE scans them.
var (
	bootDriveKeys = slices.Concat(numbered("ide", 4), numbered("scsi", 31), numbered("virtio", 16), numbered("sata", 6))
	driveKeys     = slices.Concat(bootDriveKeys, []string{"efidisk0", "tpmstate0"})
	volumeKeys    = slices.Concat(driveKeys, numbered("unused", 256))
)

func isDrive(key string) bool { return slices.Contains(driveKeys, key) }

var (
	fileKeys = schema.Object{
		"file": schema.String().Check(checkDriveFile).Required().DefaultKey(), "volume": schema.Alias("file"),
		"format": enum("raw qcow qed qcow2 vmdk cloop"), "size": schema.Format("disk-size"),
	}
	busKeys = schema.Merge(
		fileKeys,
		each("backup detect_zeroes replicate shared snapshot", boolean),
		each("bps bps_rd bps_wr iops iops_rd iops_wr iops_max iops_rd_max iops_wr_max", schema.Int()),
		each("mbps mbps_rd mbps_wr mbps_max mbps_rd_max mbps_wr_max", schema.Number()),
		each("bps_max_length bps_rd_max_length bps_wr_max_length iops_max_length iops_rd_max_length iops_wr_max_length", positive),
		each("cyls heads secs", schema.Int().Until(schema.V90)),
		schema.Object{
			"aio": enum("native threads io_uring"), "cache": enum("none writethrough writeback unsafe directsync"),
			"discard": enum("ignore on"), "media": enum("cdrom disk"), "serial": schema.Format("urlencoded").MaxLen(60),
			"rerror": enum("ignore report stop"), "werror": enum("enospc ignore report stop"),
			"bps_rd_length": schema.Alias("bps_rd_max_length"), "bps_wr_length": schema.Alias("bps_wr_max_length"),
			"iops_rd_length": schema.Alias("iops_rd_max_length"), "iops_wr_length": schema.Alias("iops_wr_max_length"),
			"trans": enum("none lba auto").Until(schema.V90),
		})
	sataKeys   = schema.Merge(busKeys, schema.Object{"ssd": boolean, "wwn": schema.Pattern(`0x[0-9a-fA-F]{16}`)})
	ideKeys    = schema.Merge(sataKeys, schema.Object{"model": schema.Format("urlencoded").MaxLen(120)})
	virtioKeys = schema.Merge(busKeys, each("iothread ro", boolean))
	scsiKeys   = schema.Merge(sataKeys, virtioKeys, schema.Object{
		"queues": schema.Int().Min(2), "scsiblock": boolean,
		"product": schema.Pattern(`[\w\s-]{0,16}`).Since(schema.V82), "vendor": schema.Pattern(`[\w\s-]{0,8}`).Since(schema.V82),
	})
	keysByBus = map[string]schema.Object{
		"ide": ideKeys, "sata": sataKeys, "scsi": scsiKeys, "virtio": virtioKeys,
		"efidisk": schema.Merge(fileKeys, schema.Object{
			"efitype": enum("2m 4m"), "pre-enrolled-keys": boolean,
			"ms-cert": enum("2011 2023 2023w 2023k").Since(schema.V91).Before(schema.V92, enum("2011 2023")),
		}),
		"tpmstate": schema.Merge(fileKeys, schema.Object{"version": enum("v1.2 v2.0"), "format": enum("raw qcow2 vmdk").Since(schema.V91)}),
		"unused":   {"file": volumeID.Required().DefaultKey(), "volume": schema.Alias("file")},
	}
)

func driveOptions() schema.Object {
	byBus := map[string]schema.Prop{"unused": schema.PropertyString(keysByBus["unused"])}
	options := schema.Object{}
	for _, key := range volumeKeys {
		bus := family(key)
		if _, ok := byBus[bus]; !ok {
			byBus[bus] = schema.PropertyString(schema.Merge(keysByBus[bus], schema.Object{"import-from": schema.String().Check(checkVolumeOrPath)}))
		}
		options[key] = byBus[bus]
	}
	return options
}

func checkDriveFile(version schema.Version, file string) error {
	if file == "none" || file == "cdrom" {
		return nil
	}
	return checkVolumeOrPath(version, file)
}

func checkVolumeOrPath(_ schema.Version, file string) error {
	if isPath(file) {
		return nil
	}
	return schema.CheckFormat("pve-volume-id", file)
}

func isPath(file string) bool { return strings.HasPrefix(file, "/") }

// A drive is the value of a drive slot or of an unusedN.
type drive struct {
	key string
	schema.Values
}

var (
	newDisk       = regexp.MustCompile(`^([^/:\s]+):(\d+(?:\.\d+)?)$`)
	cloudInitFile = regexp.MustCompile(`[:/](?:vm-\d+-)?cloudinit(?:\.(?:raw|qcow|qcow2|qed|vmdk|cloop))?$`)
	errBadDrive   = errors.New("unable to parse drive options")
)

func driveAt(key, value string) drive { return drive{key, split(keysByBus[family(key)], value)} }

// drives returns the drives of a section, in PVE's order.
func drives(section schema.Values) []drive { return drivesAt(section, driveKeys) }

// volumes is drives with the unused volumes and the saved state.
func volumes(section schema.Values) []drive {
	found := drivesAt(section, volumeKeys)
	if section.Has("vmstate") {
		found = append(found, drive{"vmstate", schema.Values{"file": section["vmstate"]}})
	}
	return found
}

func drivesAt(section schema.Values, keys []string) []drive {
	var found []drive
	for _, key := range keys {
		if section.Has(key) {
			found = append(found, driveAt(key, section[key]))
		}
	}
	return found
}

func (d drive) String() string { return busKeys.Print(d.Values) }

func (d drive) file() string { return d.Values["file"] }

// storage is empty for a path, none and cdrom.
func (d drive) storage() string {
	id, _, _ := storage.Split(d.file())
	return id
}

func (d drive) size() int64 {
	size, _ := schema.ParseSize(d.Values["size"])
	return size
}

func (d drive) setSize(size int64) { d.Values["size"] = strconv.FormatInt(size, 10) }

// isCDROM holds for a cloud-init drive too.
func (d drive) isCDROM() bool { return d.Values["media"] == "cdrom" }

func (d drive) isCloudInit() bool { return cloudInitFile.MatchString(d.file()) }

// isMedium holds for a CD drive that is not cloud-init's.
func (d drive) isMedium() bool { return d.isCDROM() && !d.isCloudInit() }

func (d drive) asksForCloudInit() bool { return d.file() == d.storage()+":cloudinit" }

// allocates reports whether writing the drive makes a new volume.
func (d drive) allocates() bool { return d.asksForCloudInit() || newDisk.MatchString(d.file()) }

// parseDrive applies the rules between a drive's keys, which the schema does not know.
func parseDrive(key, value string) (drive, error) {
	d := driveAt(key, value)
	for _, limit := range []string{"bps", "bps_rd", "bps_wr"} {
		if d.Take(limit) == "" {
			continue
		}
		if d.Has("m" + limit) {
			return d, errBadDrive
		}
		d.Values["m"+limit] = "0.000" // PVE converts the fact that there was a limit, not the limit.
	}
	for _, way := range []string{"", "_rd", "_wr"} {
		lacks := func(option, needed string) bool { return d.Bool(option) && !d.Bool(needed) }
		clashes := func(unit string) bool { return way != "" && d.Bool(unit+way) && d.Bool(unit) }
		if lacks("mbps"+way+"_max", "mbps"+way) || lacks("bps"+way+"_max_length", "mbps"+way+"_max") ||
			lacks("iops"+way+"_max_length", "iops"+way+"_max") || clashes("mbps") || clashes("iops") {
			return d, errBadDrive
		}
	}
	if d.isCDROM() && (d.Bool("snapshot") || d.Has("format") || family(key) == "virtio") {
		return d, errBadDrive
	}
	return d, nil
}

// cloudInitSlot returns the key of a section's cloud-init drive, not counting the slot skip.
func cloudInitSlot(section schema.Values, skip string) string {
	for _, d := range drives(section) {
		if d.key != skip && d.isCloudInit() {
			return d.key
		}
	}
	return ""
}

// normaliseDrives checks the drives among a request's options and prints them in PVE's form.
func (v vm) normaliseDrives(options schema.Values) error {
	for _, key := range options.Keys() {
		if !isDrive(key) {
			continue
		}
		d, err := parseDrive(key, options[key])
		if err != nil {
			return core.BadParam(key, "%v", err)
		}
		if err := checkImportSyntax(d); err != nil {
			return err
		}
		if err := v.resolvePath(d); err != nil {
			return err
		}
		if d.storage() != "" && !d.allocates() && v.Version >= schema.V84 {
			ref, err := v.store.Parse(d.file())
			if err != nil {
				return err
			}
			if ref.Content == "iso" && !d.isCDROM() {
				return core.BadParam(key, "explicit 'media=cdrom' is required for iso images")
			}
		}
		options[key] = d.String()
	}
	return nil
}

func checkImportSyntax(d drive) error {
	if !d.Has("import-from") {
		return nil
	}
	if match := newDisk.FindStringSubmatch(d.file()); match == nil || strings.Trim(match[2], "0.") != "" {
		return core.BadParam(d.key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
	}
	for _, needed := range map[string][]string{"efidisk0": {"efitype", "pre-enrolled-keys"}, "tpmstate0": {"version"}}[d.key] {
		if !d.Has(needed) {
			return core.BadParam(d.key, "need to specify '%s' when using 'import-from'", needed)
		}
	}
	return nil
}

// resolvePath turns a path in a storage into its volume ID, and fills in media where it is evident.
func (v vm) resolvePath(d drive) error {
	file := d.file()
	if !d.Has("media") && (file == "none" || file == "cdrom") {
		d.Values["media"] = "cdrom"
	}
	if !isPath(file) || strings.HasPrefix(file, "/dev/") || strings.Contains(file, ":") {
		return nil
	}
	ref, ok := v.store.VolumeAt(v.Node.Name, file)
	if !ok {
		return core.BadParam(d.key, "unable to associate path '%s' to any storage", file)
	}
	if !d.Has("media") && ref.Content == "iso" {
		d.Values["media"] = "cdrom"
	}
	if want := map[string]string{"disk": "images", "cdrom": "iso"}[d.Values["media"]]; want != "" && want != ref.Content {
		return core.BadParam(d.key, "unexpected media type (%s != %s)", ref.Content, want)
	}
	d.Values["file"] = ref.ID
	return nil
}

// resolveCDROMAlias turns the option cdrom into ide2.
func resolveCDROMAlias(options schema.Values) {
	if value := options.Take("cdrom"); strings.Contains(value, "media=") {
		options["ide2"] = value
	} else if value != "" {
		options["ide2"] = value + ",media=cdrom"
	}
}

func bootOrder(conf schema.Values) []string {
	return schema.SplitList(split(bootKeys, conf["boot"])["order"])
}

func printBootOrder(devices []string) string {
	if len(devices) == 0 {
		return ""
	}
	return "order=" + strings.Join(devices, ";")
}

// bootDisks returns the drive slots that the VM boots from.
func bootDisks(conf schema.Values) []string {
	if !conf.Bool("boot") || split(bootKeys, conf["boot"]).Has("legacy") {
		return strings.Fields(conf["bootdisk"])
	}
	return slices.DeleteFunc(bootOrder(conf), func(device string) bool { return !isDrive(device) })
}

// defaultBootOrder is the first disk, the first CD drive and the first NIC.
func defaultBootOrder(conf schema.Values) []string {
	var order []string
	candidates := drivesAt(conf, bootDriveKeys)
	for _, cdrom := range []bool{false, true} {
		if i := slices.IndexFunc(candidates, func(d drive) bool { return d.isCDROM() == cdrom }); i >= 0 {
			order = append(order, candidates[i].key)
		}
	}
	nics := nicSlots(conf)
	return append(order, nics[:min(len(nics), 1)]...)
}

// nicSlots returns the NICs by number.
func nicSlots(conf schema.Values) []string {
	return slices.DeleteFunc(numbered("net", maxNICs), func(key string) bool { return !conf.Has(key) })
}

// effectiveBootOrder also spells out a boot option of the old kind, such as "cdn".
func effectiveBootOrder(conf schema.Values) []string {
	boot := split(bootKeys, conf.Or("boot", "cdn"))
	if !boot.Has("legacy") {
		return bootOrder(conf)
	}
	var order []string
	for _, letter := range boot["legacy"] {
		for _, d := range drives(conf) {
			if d.isMedium() && letter == 'd' || !d.isMedium() && letter == 'c' && d.key == conf["bootdisk"] {
				order = append(order, d.key)
			}
		}
		if letter == 'n' {
			order = append(order, nicSlots(conf)...)
		}
	}
	return order
}
