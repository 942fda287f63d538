package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
)

// An Interface is a network interface of a running guest, as a VM's agent or a container's node reports it.
type Interface struct {
	Name        string
	MAC         string `json:"hardware-address"`
	HWAddr      string
	Inet, Inet6 string
	Addresses   []struct {
		Address string `json:"ip-address"`
	} `json:"ip-addresses"`
}

// Interfaces are all those of one guest.
type Interfaces []Interface

// ReadInterfaces asks a running guest for its network interfaces.
func (r *Reader) ReadInterfaces(ctx context.Context, g Guest) (Interfaces, error) {
	if g.Type == LXC {
		return get[Interfaces](ctx, r.Client, g.Path("interfaces"), nil)
	}
	reply, err := get[struct{ Result Interfaces }](ctx, r.Client, g.Path("agent", "network-get-interfaces"), nil)
	return reply.Result, err
}

func (i Interface) addresses() []netip.Addr {
	texts := strings.Fields(i.Inet + " " + i.Inet6)
	for _, a := range i.Addresses {
		texts = append(texts, a.Address)
	}
	var addresses []netip.Addr
	seen := map[netip.Addr]bool{} // an agent may report any number
	for _, text := range texts {
		text, _, _ = strings.Cut(text, "/")
		// What follows a % is any text that the guest likes, and no routable address has it.
		if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" && !seen[address] {
			addresses, seen[address] = append(addresses, address), true
		}
	}
	return addresses
}

// Routable returns the routable addresses of the interfaces with the given MACs, in that order.
// Going by MAC leaves out what the guest has made itself, such as a Docker bridge.
func (all Interfaces) Routable(macs []string) (v4, v6 []string) {
	for _, mac := range macs {
		for _, i := range all {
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
	return v4, v6
}

func (all Interfaces) String() string {
	descriptions := make([]string, len(all))
	for n, i := range all {
		descriptions[n] = fmt.Sprintf("%s %v", i.Name, i.addresses())
	}
	return "[" + strings.Join(descriptions, ", ") + "]"
}
