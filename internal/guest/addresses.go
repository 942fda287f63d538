package guest

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"idem.pve/internal/option"
	"idem.pve/pkg/pve"
)

const (
	addressTimeout = 5 * time.Minute
	// dhcpGrace is how long IPv4 gets to follow IPv6, which is usually there first.
	dhcpGrace = 10 * time.Second
)

// reviewWaitForIP refuses a wait that could only time out.
func (p *planner) reviewWaitForIP() {
	g := p.guest
	switch {
	case !p.args.Bool("wait_for_ip"):
	case g.Status != running:
		p.prerequisite("wait_for_ip", "%s does not run, so it gets no address; add `state: started`", p.label())
	case len(p.kind.macs(g)) == 0:
		p.refuse("wait_for_ip", "%s has no network interface; give it one in `networks`", p.label())
	case p.kind.isVM() && !pve.Text(p.fieldsOf("agent", g.Current["agent"])["enabled"]).Bool():
		p.refuse("wait_for_ip", "a VM tells its addresses through the QEMU guest agent, which is not enabled on %s; "+
			"add `agent: true`, and `allow: [restart]` if it runs", p.label())
	}
}

// macs returns the hardware addresses of the interfaces in effect, in slot order.
func (k *Kind) macs(g *State) []string {
	var macs []string
	for _, key := range g.keys() {
		if _, row := k.locate(key); row.Name == "networks" && g.Current[key] != "" {
			macs = append(macs, fmt.Sprint(k.entry(key, row, g.Current[key])["mac"]))
		}
	}
	return macs
}

// An iface is a network interface as the guest agent or a container's node reports it.
type iface struct {
	Name        string
	MAC         string `json:"hardware-address"`
	HWAddr      string
	Inet, Inet6 string
	Addresses   []struct {
		Address string `json:"ip-address"`
	} `json:"ip-addresses"`
}

func (i iface) addresses() []netip.Addr {
	texts := option.Words(i.Inet + " " + i.Inet6)
	for _, a := range i.Addresses {
		texts = append(texts, a.Address)
	}
	var addresses []netip.Addr
	for _, text := range texts {
		text, _, _ = strings.Cut(text, "/")
		if address, err := netip.ParseAddr(text); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (r *run) interfaces(ctx context.Context, g *State) ([]iface, error) {
	if !r.kind.isVM() {
		return get[[]iface](ctx, r.client, g.Path("interfaces"), nil)
	}
	reply, err := get[struct{ Result []iface }](ctx, r.client, g.Path("agent", "network-get-interfaces"), nil)
	return reply.Result, err
}

// usable returns the routable addresses of the interfaces with the given MACs, IPv4 first.
// Going by MAC leaves out what the guest has made itself, such as a Docker bridge.
func usable(interfaces []iface, macs []string) (addresses []string, hasIPv4 bool) {
	var v4, v6 []string
	for _, mac := range macs {
		for _, i := range interfaces {
			if !strings.EqualFold(i.MAC, mac) && !strings.EqualFold(i.HWAddr, mac) {
				continue
			}
			for _, address := range i.addresses() {
				if address.IsGlobalUnicast() && address.Is4() {
					v4 = append(v4, address.String())
				} else if address.IsGlobalUnicast() {
					v6 = append(v6, address.String())
				}
			}
		}
	}
	return slices.Concat([]string{}, v4, v6), len(v4) > 0
}

// expectsIPv4 reports whether the config gives the guest an IPv4 address, or leaves that to the guest.
func (r *run) expectsIPv4(g *State) bool {
	says := false
	for _, key := range g.keys() {
		if _, row := r.kind.locate(key); row.Type == option.Slots && row.Fields.Find("ip") != nil {
			if ip := r.kind.entry(key, row, g.Current[key])["ip"]; ip != nil && ip != "manual" {
				return true
			}
			says = true
		}
	}
	return !says
}

func (r *run) awaitAddresses(ctx context.Context, g *State) ([]string, error) {
	limit := r.env.Timeout(addressTimeout)
	if r.args.Has("wait_for_ip_timeout") {
		limit = time.Duration(r.args.Int("wait_for_ip_timeout")) * time.Second
	}
	addresses, saw := []string{}, ""
	var firstSeen time.Time
	err := poll(ctx, limit, func() (bool, error) {
		interfaces, err := r.interfaces(ctx, g)
		e, _ := errors.AsType[*pve.Error](err)
		switch {
		case e != nil && e.Kind == pve.Denied:
			return false, fmt.Errorf("%w; or leave the option out", err)
		case e != nil && e.Status == 501:
			return false, fmt.Errorf("needs PVE 8.1 or later for a container; upgrade PVE or leave it out (%w)", err)
		case err != nil: // the agent is not up yet
			saw = err.Error()
			return false, context.Cause(ctx)
		}
		found, hasIPv4 := usable(interfaces, r.kind.macs(g))
		if addresses, saw = append([]string{}, found...), "it shows "+describeInterfaces(interfaces); len(found) == 0 {
			return false, nil
		}
		if firstSeen.IsZero() {
			firstSeen = time.Now()
		}
		return hasIPv4 || !r.expectsIPv4(g) || time.Since(firstSeen) > dhcpGrace, nil
	})
	switch {
	case errors.Is(err, errTimeout) && len(addresses) == 0:
		return addresses, fmt.Errorf("wait_for_ip: %s has no usable address on its own interfaces (%s) after %s: %s; "+
			"check its network and guest agent, or raise wait_for_ip_timeout", g.Guest, strings.Join(r.kind.macs(g), ", "), limit, saw)
	case err != nil && !errors.Is(err, errTimeout):
		return addresses, fmt.Errorf("wait_for_ip: %w", err)
	}
	return addresses, nil
}

func describeInterfaces(interfaces []iface) string {
	descriptions := make([]string, len(interfaces))
	for n, i := range interfaces {
		descriptions[n] = fmt.Sprintf("%s %v", i.Name, i.addresses())
	}
	return "[" + strings.Join(descriptions, ", ") + "]"
}
