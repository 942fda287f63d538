package guest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"idem.pve/internal/cluster"
	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
	"idem.pve/pkg/pve"
)

// heldBack reports whether an error only says that a running VM refused a hot-plug. PVE keeps that change as pending.
func (r *run) heldBack(err error) bool {
	e, ok := errors.AsType[*pve.Error](err)
	if !ok {
		return false
	}
	lines := slices.Concat([]string{e.Message}, e.Log)
	for _, key := range idem.Keys(e.Fields) {
		lines = append(lines, key+": "+e.Fields[key])
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "hotplug problem") })
	for _, line := range lines {
		r.note("the running VM refused a change, which is now pending: %s", strings.TrimSpace(line))
	}
	return len(lines) > 0
}

// lacksBridge reports whether PVE has saved an interface and then failed on its bridge, which also keeps the guest from starting.
func lacksBridge(step idem.Step, err error) bool {
	text := err.Error()
	return len(writeOf(step).keys) > 0 && strings.Contains(text, "bridge '") && strings.Contains(text, "' does not exist")
}

// withdrawInterfaces drops the pending interfaces of a write that named a missing bridge, and fails.
func (r *run) withdrawInterfaces(ctx context.Context, step idem.Step, cause error) error {
	w := writeOf(step)
	config, err := cluster.ReadConfig(ctx, r.client, w.guest)
	keys := slices.DeleteFunc(slices.Clone(w.keys), func(key string) bool { return option.SlotPrefix(key) != "net" || config.Pending[key] == "" })
	if err == nil && len(keys) > 0 {
		_, err = r.client.Do(ctx, pve.Call{Method: http.MethodPut, Path: w.guest.Path("config"),
			Params: pve.Params{"revert": strings.Join(keys, ","), "digest": config.Digest}})
	}
	remedy := "check its name"
	if err != nil || len(keys) == 0 { // a stopped container has no pending change to drop
		remedy = "PVE may have saved the change all the same, and " + w.guest.String() + " cannot start until its interface is corrected"
	}
	return fmt.Errorf("networks: node %s has no such bridge; %s (%s: %w)", w.guest.Node, remedy, step.Summary, cause)
}
