package lxc

import (
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// A change is what one request asks of a config.
type change struct {
	set              schema.Values
	deletes, reverts []string
}

// An editor changes a loaded config: every change is first made pending, then applied if it can be.
// The caller writes the config.
type editor struct {
	api
	r       *core.Request
	vmid    int
	conf    *core.Config
	running bool
}

func (a api) editorOf(r *core.Request, vmid int, conf *core.Config) editor {
	return editor{api: a, r: r, vmid: vmid, conf: conf, running: r.IsRunning(core.CT, vmid)}
}

// update returns the keys that could not be applied as problems, and an error if the change is refused.
// It applies only the keys of this change, whatever else is pending.
func (e editor) update(c change) (schema.Problems, error) {
	for _, key := range c.reverts {
		delete(e.conf.Pending, key)
		delete(e.conf.Deletes, key)
	}
	for _, key := range c.deletes {
		if err := e.queueDelete(key); err != nil {
			return nil, err
		}
	}
	for _, key := range c.set.Keys() {
		value, err := e.accept(key, c.set[key])
		if err != nil {
			return nil, err
		}
		e.conf.Pending[key] = value
		delete(e.conf.Deletes, key)
	}
	e.conf.CleanupPending()
	return e.applyPending(func(key string) bool { return c.set.Has(key) || slices.Contains(c.deletes, key) }), nil
}

func (e editor) queueDelete(key string) error {
	if !e.conf.Values.Has(key) && !e.conf.Pending.Has(key) {
		return nil
	}
	switch family(key) {
	case "memory", "rootfs", "ostype":
		return core.Errorf("unable to delete required option '%s'", key)
	case "unprivileged":
		return core.Errorf("unable to delete read-only option: '%s'", key)
	case "mp", "unused":
		if err := e.conf.CheckProtection("can't remove CT %d drive '%s'", e.vmid, key); err != nil {
			return err
		}
	}
	e.conf.Deletes[key] = false
	return nil
}

// accept checks a new value and returns it as it is to be stored.
func (e editor) accept(key, value string) (string, error) {
	switch family(key) {
	case "rootfs", "mp":
		return value, e.checkMount(key, value)
	case "hookscript":
		return value, e.disks.CheckHookscript(e.r.Node.Name, value)
	case "nameserver", "searchdomain":
		return strings.Join(schema.SplitList(value), " "), nil
	case "unprivileged":
		return "", core.Errorf("unable to modify read-only option: '%s'", key)
	case "tags":
		return e.r.UniqueTags(value), nil
	case "net":
		return value, checkNIC(e.r.Node, key, split(nicKeys, value))
	case "dev":
		return value, checkDevice(split(deviceKeys, value))
	}
	return value, nil
}

func (e editor) checkMount(key, value string) error {
	if err := e.conf.CheckProtection("can't update CT %d drive '%s'", e.vmid, key); err != nil {
		return err
	}
	m, err := parseMount(key, value)
	if err != nil {
		return err
	}
	if m.isVolume() {
		id, err := m.storageID()
		if err != nil {
			return err
		}
		s, err := e.disks.Config(id)
		if err != nil {
			return err
		}
		if !s.Holds("rootdir") {
			return core.Errorf("storage '%s' does not allow content type 'rootdir' (Container)", id)
		}
	}
	return checkIDMap(m.Values["idmap"])
}

func checkNIC(node *core.Node, key string, nic schema.Values) error {
	const bridgeMTU = 1500
	if nic.Bool("mtu") {
		if err := checkBridgeExists(node, nic); err != nil {
			return err
		}
		if nic.Int("mtu") > bridgeMTU {
			return core.Errorf("%s: MTU size '%s' is bigger than bridge MTU '%d'", key, nic["mtu"], bridgeMTU)
		}
	}
	if nic.Bool("host-managed") && !nic.Bool("link_down") && nic["ip6"] == "auto" {
		return core.Errorf("%s: SLAAC is not supported for host-managed network configuration.", key)
	}
	return nil
}

func checkBridgeExists(node *core.Node, nic schema.Values) error {
	if !slices.Contains(node.Bridges, nic["bridge"]) {
		return core.Errorf("bridge '%s' does not exist", nic["bridge"])
	}
	return nil
}

// nodeDevice matches the devices that a node has.
var nodeDevice = regexp.MustCompile(`^/dev/(null|zero|full|u?random|fuse|kvm|kfd|ppp|net/tun|` +
	`(tty|sd|nvme|loop|video|nvidia|apex_)\w*|(dri|snd|bus/usb|serial/by-id|disk/by-id)/.+)$`)

func checkDevice(device schema.Values) error {
	if !device.Has("path") {
		return core.Errorf("Path has to be defined")
	}
	if !nodeDevice.MatchString(device["path"]) {
		return core.Errorf("Device %s does not exist", device["path"])
	}
	return nil
}
