package pvesim

import "idem.pve/tests/pvesim/internal/firewall"

// Firewall is the firewall of a VMID. Its maps are never nil.
type Firewall struct {
	Options map[string]string
	Aliases map[string]string   // the address by the name, in its spelling
	IPSets  map[string][]string // the addresses by the name; "!" marks nomatch
	Rules   []string            // as the file has them: "IN SSH(ACCEPT) -source +admins # comment"; "|" marks a disabled one
}

// Firewall returns a guest's firewall, or with 0 the datacenter's. The guest need not exist.
// ReadFile shows the whole file, /etc/pve/firewall/VMID.fw.
func (s *Sim) Firewall(vmid int) Firewall {
	var f *firewall.File
	s.cluster.Do(func() { f = firewall.Load(s.cluster, vmid) })
	shown := Firewall{Options: f.Options, Aliases: map[string]string{}, IPSets: map[string][]string{}}
	for _, alias := range f.Aliases {
		shown.Aliases[alias.Values["name"]] = alias.Values["cidr"]
	}
	for name, set := range f.IPSets {
		shown.IPSets[name] = []string{}
		for _, entry := range set.Entries {
			shown.IPSets[name] = append(shown.IPSets[name], firewall.FormatAddress(entry))
		}
	}
	for _, rule := range f.Rules {
		shown.Rules = append(shown.Rules, firewall.RuleLine(rule))
	}
	return shown
}
