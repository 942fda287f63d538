package qemu

import (
	"cmp"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

func mayAskAgent(r *core.Request) error {
	if r.Version < schema.V90 {
		return needs("VM.Monitor")(r)
	}
	return core.NeedsAny("/vms/{vmid}", "VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted")(r)
}

func agentEnabled(conf schema.Values) bool { return split(agentKeys, conf["agent"]).Bool("enabled") }

func (v vm) checkAgent() error {
	conf, err := v.load()
	if err != nil {
		return err
	}
	return cmp.Or(
		failIf(!conf.Values.Has("agent"), "No QEMU guest agent configured"),
		failIf(!v.running(), "VM %d is not running", v.id),
		failIf(!agentEnabled(conf.Values) || v.guest().Paused, "QEMU guest agent is not running"),
	)
}

func (v vm) agentPing() (any, error) {
	return map[string]any{"result": map[string]any{}}, v.checkAgent()
}

func (v vm) agentInterfaces() (any, error) {
	if err := v.checkAgent(); err != nil {
		return nil, err
	}
	result := []map[string]any{}
	for _, nic := range v.guest().ReportedInterfaces(configuredInterfaces(v.guest().Conf.Values, v.bootedWith())) {
		row := map[string]any{"name": nic.Name, "hardware-address": nic.MAC}
		var addresses []map[string]any
		for _, cidr := range nic.Addresses {
			address, prefix, _ := strings.Cut(cidr, "/")
			kind := "ipv4"
			if strings.Contains(address, ":") {
				kind = "ipv6"
			}
			addresses = append(addresses, map[string]any{"ip-address": address, "ip-address-type": kind, "prefix": number(prefix)})
		}
		if addresses != nil {
			row["ip-addresses"] = addresses
		}
		result = append(result, row)
	}
	return map[string]any{"result": result}, nil
}

// A lastBoot is the config that a VM had at one of its starts.
type lastBoot struct {
	start int
	conf  schema.Values
}

// bootedWith returns the config from which cloud-init set the guest up. It reads its drive only at a boot.
func (v vm) bootedWith() schema.Values {
	if last, ok := v.guest().Private.(lastBoot); ok && last.start == v.guest().Starts {
		return last.conf
	}
	return v.guest().Conf.Values
}

// configuredInterfaces lists the NICs, with their static addresses if a cloud-init drive carried them in at the boot.
func configuredInterfaces(conf, booted schema.Values) []core.Interface {
	var nics []core.Interface
	for _, key := range nicSlots(conf) {
		nic := core.Interface{Name: interfaceName(key), MAC: split(nicKeys, conf[key])["macaddr"]}
		ip, _ := addressing(booted, key)
		for _, address := range []string{ip["ip"], ip["ip6"]} {
			if strings.Contains(address, "/") && cloudInitSlot(booted, "") != "" {
				nic.Addresses = append(nic.Addresses, address)
			}
		}
		nics = append(nics, nic)
	}
	return nics
}
