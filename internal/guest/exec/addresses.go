package exec

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/cluster"
	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

const (
	addressTimeout = 5 * time.Minute
	// dhcpGrace is how long IPv4 gets to follow IPv6, which is usually there first.
	dhcpGrace = 10 * time.Second
)

// expectsIPv4 reports whether the config gives the guest an IPv4 address, or leaves that to the guest.
func (r *run) expectsIPv4(g *model.State) bool {
	configuresAddresses := false
	for _, key := range g.Keys() {
		if _, row := r.task.Locate(key); row.Type == option.Slots && row.Fields.Find("ip") != nil {
			if ip := r.task.Entry(key, g.Current[key])["ip"]; ip != nil && ip != "manual" {
				return true
			}
			configuresAddresses = true
		}
	}
	return !configuresAddresses
}

// awaitAddresses does the waiting of wait_for_ip. It returns the addresses with IPv4 first.
func (r *run) awaitAddresses(ctx context.Context, g *model.State) ([]string, error) {
	limit, macs := r.env.Timeout(addressTimeout), r.task.MACs(g)
	if r.task.Args.Has("wait_for_ip_timeout") {
		limit = time.Duration(r.task.Args.Int("wait_for_ip_timeout")) * time.Second
	}
	addresses, lastSeen := []string{}, ""
	var firstAddressAt time.Time
	err := cluster.Poll(ctx, limit, func() (bool, error) {
		interfaces, err := r.reader.ReadInterfaces(ctx, g.Guest)
		e, _ := errors.AsType[*pve.Error](err)
		switch {
		case e != nil && e.Kind == pve.Denied:
			return false, fmt.Errorf("%w; or leave the option out", err)
		case e != nil && e.Status == http.StatusNotImplemented:
			return false, fmt.Errorf("needs PVE 8.1 or later for a container; upgrade PVE or leave it out (%w)", err)
		case err != nil: // the agent is not up yet
			lastSeen = err.Error()
			return false, context.Cause(ctx)
		}
		v4, v6 := interfaces.Routable(macs)
		if addresses, lastSeen = append([]string{}, slices.Concat(v4, v6)...), "it shows "+interfaces.String(); len(addresses) == 0 {
			return false, nil
		}
		if firstAddressAt.IsZero() {
			firstAddressAt = time.Now()
		}
		return len(v4) > 0 || !r.expectsIPv4(g) || time.Since(firstAddressAt) > dhcpGrace, nil
	})
	switch {
	case errors.Is(err, cluster.ErrTimeout) && len(addresses) == 0:
		return addresses, fmt.Errorf("wait_for_ip: %s has no usable address on its own interfaces (%s) after %s: %s; "+
			"check its network and guest agent, or raise wait_for_ip_timeout", g.Guest, strings.Join(macs, ", "), limit, lastSeen)
	case err != nil && !errors.Is(err, cluster.ErrTimeout):
		return addresses, fmt.Errorf("wait_for_ip: %w", err)
	}
	return addresses, nil
}
