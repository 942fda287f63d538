package qemu

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

var percentEscape = regexp.MustCompile(`%[0-9a-fA-F]{2}`)

// sshKeyLines decodes the option sshkeys. As in PVE, a stray percent sign stands for itself.
func sshKeyLines(encoded string) []string {
	text := percentEscape.ReplaceAllStringFunc(encoded, func(escape string) string {
		b, _ := strconv.ParseUint(escape[1:], 16, 8)
		return string([]byte{byte(b)})
	})
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

func checkSSHKeys(encoded string) error {
	for _, line := range sshKeyLines(encoded) {
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			return core.Errorf("SSH public key validation error")
		}
	}
	return nil
}

// recordCloudInitChange notes, before a running VM's key changes, how the config departs from the drive. An empty value is a deletion.
func (v vm) recordCloudInitChange(conf *core.Config, key, value string) {
	if !cloudInitOptions.Has(v.Version, key) && key != "name" && family(key) != "net" {
		return
	}
	changes := conf.CloudInit
	added := schema.SplitList(changes.Take("added"))
	switch wasAdded := slices.Contains(added, key); {
	case changes.Has(key):
		if changes[key] == value {
			delete(changes, key)
		}
	case wasAdded:
		if value == "" {
			added = slices.DeleteFunc(added, func(other string) bool { return other == key })
		}
	case conf.Values.Has(key):
		changes[key] = conf.Values[key]
	case value != "":
		added = append(added, key)
	}
	if slices.Sort(added); len(added) > 0 {
		changes["added"] = strings.Join(added, ",")
	}
}

func (v vm) showCloudInitChanges() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	rows := []map[string]any{}
	added := schema.SplitList(conf.CloudInit.Take("added"))
	for _, key := range added {
		rows = append(rows, map[string]any{"key": key, "pending": v.render(key, conf.Values[key])})
	}
	for _, key := range conf.Values.Keys() {
		if !cloudInitOptions.Has(v.Version, key) || family(key) == "ipconfig" || !conf.Values.Bool(key) || slices.Contains(added, key) {
			continue
		}
		row := map[string]any{"key": key, "value": v.render(key, conf.Values[key])}
		if conf.CloudInit.Bool(key) {
			row["pending"], row["value"] = row["value"], v.render(key, conf.CloudInit[key])
		}
		rows = append(rows, row)
	}
	for key := range conf.CloudInit {
		if !conf.Values.Bool(key) {
			rows = append(rows, map[string]any{"key": key, "delete": 1})
		}
	}
	return rows, nil
}

func (v vm) regenerateCloudInit() (any, error) {
	return nil, v.locked(func() error {
		conf, err := v.loadUnlocked()
		if err != nil {
			return err
		}
		return v.buildCloudInit(conf)
	})
}

// buildCloudInit brings the cloud-init drive, if there is one, up to date.
func (v vm) buildCloudInit(conf *core.Config) error {
	if err := v.writeCloudInitImage(conf.Values); err != nil || len(conf.CloudInit) == 0 {
		return err
	}
	clear(conf.CloudInit)
	return v.write(conf)
}

// writeCloudInitImage fails where making the image would, and allocates its volume again if that is gone.
func (v vm) writeCloudInitImage(conf schema.Values) error {
	for _, d := range drives(conf) {
		if !strings.Contains(d.file(), fmt.Sprintf("vm-%d-cloudinit", v.id)) {
			continue
		}
		ref, err := v.store.Parse(d.file())
		if err := cmp.Or(v.checkCloudInitSources(conf), err); err != nil {
			return err
		}
		if _, err := v.volumeSize(ref.ID); err != nil {
			if _, err := v.store.Alloc(v.Node.Name, ref.Storage, v.id, ref.Format, ref.Name, cloudInitSize); err != nil {
				return err
			}
		}
		v.Logf("generating cloud-init ISO")
	}
	return nil
}

func (v vm) checkCloudInitSources(conf schema.Values) error {
	custom := split(cicustomKeys, conf["cicustom"])
	if conf["citype"] == "opennebula" {
		clear(custom)
	}
	for _, part := range []string{"network", "user", "meta", "vendor"} {
		if custom.Has(part) {
			if err := v.checkSnippet(custom[part]); err != nil {
				return err
			}
		}
	}
	if custom.Has("network") {
		return nil
	}
	_, err := networkData(conf)
	return err
}

func (v vm) checkSnippet(volid string) error {
	ref, err := v.store.Parse(volid)
	if err := cmp.Or(err, failIf(ref.Content != "snippets", "%s is not in the snippets directory", volid)); err != nil {
		return err
	}
	host, err := v.store.HostFile(v.Node.Name, volid)
	if err != nil {
		return err
	}
	info, err := os.Stat(host)
	if err != nil {
		return err
	}
	path, _ := v.store.Path(volid)
	return failIf(info.Size() > storage.MiB, "file '%s' too long - aborting", path)
}

// dumpCloudInit shows what PVE would generate, whatever cicustom says.
func (v vm) dumpCloudInit() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	switch v.Params["type"] {
	case "network":
		return networkData(conf.Values)
	case "meta":
		return metaData(v.id, conf.Values)
	}
	if conf.Values.Has("cipassword") && v.Version >= schema.V92 && !v.Can(core.VMPath(v.id), "VM.Config.Cloudinit") {
		conf.Values["cipassword"] = maskedPassword
	}
	return userData(v.id, conf.Values), nil
}
