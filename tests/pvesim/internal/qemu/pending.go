package qemu

import (
	"fmt"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

// applyPending carries out all pending changes of a stopped VM, whoever asked for them. One that fails stays pending.
func (v vm) applyPending(conf *core.Config, problems schema.Problems) error {
	if len(conf.Pending)+len(conf.Deletes) == 0 {
		return nil
	}
	failed := func(key string, err error) bool {
		if err != nil {
			problems[key] = fmt.Sprintf("unable to apply pending change %s : %v\n", key, err)
			v.Logf("%s", problems[key])
		}
		return err != nil
	}
	for _, key := range core.SortedKeys(conf.Deletes) {
		if isDrive(key) && conf.Values.Has(key) && failed(key, v.removeDrive(conf, key)) {
			continue
		}
		delete(conf.Deletes, key)
		delete(conf.Values, key)
	}
	conf.CleanupPending()

	newCloudInit := false
	for _, key := range conf.Pending.Keys() {
		if isDrive(key) {
			if conf.Values.Has(key) && failed(key, v.replaceDrive(conf, key)) {
				continue
			}
			newCloudInit = newCloudInit || driveAt(key, conf.Pending[key]).isCloudInit()
		}
		conf.Values[key] = conf.Pending.Take(key)
	}
	if err := v.write(conf); err != nil || !newCloudInit {
		return err
	}
	return v.buildCloudInit(conf)
}

// replaceDrive detaches the old volume even if it is the new one too: saving the config then drops its unusedN.
func (v vm) replaceDrive(conf *core.Config, key string) error {
	old, next := driveAt(key, conf.Values[key]), driveAt(key, conf.Pending[key])
	cert := next.Values["ms-cert"]
	if old.file() == next.file() && cert != old.Values["ms-cert"] && strings.HasPrefix(cert, "2023") && v.Version >= schema.V92 {
		delete(next.Values, "ms-cert")
		if next.Bool("pre-enrolled-keys") {
			next.Values["ms-cert"] = "2023k"
		}
		conf.Pending[key] = next.String()
	}
	return v.detach(conf, old)
}
