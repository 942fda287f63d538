package qemu

import (
	"cmp"
	"strings"

	"idem.pve/tests/pvesim/internal/schema"
)

var resizeParams = schema.Object{
	"disk": schema.Enum(driveKeys...).Required(), "size": schema.Pattern(`\+?\d+(\.\d+)?[KMGT]?`).Required(),
	"digest": schema.Digest(), "skiplock": boolean,
}

// resize checks everything, even that the VM exists, only inside its task.
func (v vm) resize() (any, error) {
	if err := v.checkRootParams("skiplock"); err != nil {
		return nil, err
	}
	return v.forkLocked("resize", vm.grow)
}

func (v vm) grow() error {
	conf, err := v.load()
	if err != nil {
		return err
	}
	key := v.Params["disk"]
	d := driveAt(key, conf.Values[key])
	_, parseErr := v.store.Parse(d.file())
	actual, sizeErr := v.volumeSize(d.file())
	amount, relative := strings.CutPrefix(v.Params["size"], "+")
	size, _ := schema.ParseSize(amount)
	if relative {
		size += actual
	}
	if err := cmp.Or(
		v.checkDigest(conf, v.Params["digest"]),
		v.checkLock(conf),
		failIf(!conf.Values.Has(key), "disk '%s' does not exist", key),
		parseErr,
		failIf(d.isCDROM(), "you can't resize a cdrom"),
		v.checkSpace(d.storage()),
		sizeErr,
		failIf(size < actual, "shrinking disks is not supported"),
	); err != nil || size == actual {
		return err
	}
	if err := v.Work(); err != nil {
		return err
	}
	if err := v.store.Resize(v.Node.Name, d.file(), size); err != nil {
		return err
	}
	d.setSize(size) // as asked for, though the storage may have rounded it up
	conf.Values[key] = d.String()
	return v.write(conf)
}
