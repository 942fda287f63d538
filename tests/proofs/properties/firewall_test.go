package properties

import (
	"cmp"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"idem.pve/tests/moduletest"
	"idem.pve/tests/pvesim"
)

// A firewallRule is for incoming TCP. Without a port it matches all.
type firewallRule struct {
	action, port, comment string
	disabled              bool
}

// line is the rule as PVE's file has it.
func (r firewallRule) line() string {
	line := map[bool]string{true: "|"}[r.disabled] + "IN " + r.action + " -p tcp"
	if r.port != "" {
		line += " -dport " + r.port
	}
	if r.comment != "" {
		line += " # " + r.comment
	}
	return line
}

func (w *world) drawRules(pool []firewallRule) []firewallRule {
	var rules []firewallRule
	for range pick(w, "rules", 0, 1, 2, 3, 4, 5) {
		r := pick(w, "rule", pool...)
		if r.disabled = w.chance(8, "disabled"); w.chance(8, "comment") {
			r.comment = "a note"
		}
		rules = append(rules, r)
	}
	return rules
}

// lets reports whether a firewall lets a port in.
func lets(f pvesim.Firewall, port string) bool {
	if f.Options["enable"] != "1" {
		return true
	}
	for _, line := range f.Rules {
		_, ports, hasPorts := strings.Cut(line, "-dport ")
		if line[0] != '|' && (!hasPorts || slices.Contains(words(ports), port)) {
			return strings.Contains(line, "ACCEPT")
		}
	}
	return f.Options["policy_in"] == "ACCEPT"
}

func TestNoStepOfARandomFirewallLocksOutOrLetsIn(t *testing.T) {
	t.Parallel()
	var pool []firewallRule
	for _, port := range []string{"22", "80", "443", "22,80", ""} {
		pool = append(pool, firewallRule{action: "ACCEPT", port: port}, firewallRule{action: "DROP", port: port})
	}
	c := moduletest.New(t, pvesim.Options{})
	c.Do("POST", "/nodes/pve1/qemu", "vmid=100", "name=web")
	rapid.Check(t, func(rt *rapid.T) {
		w := &world{T: rt}
		const route = "/nodes/pve1/qemu/100/firewall/"
		for range c.Firewall(liveID).Rules {
			c.Do("DELETE", route+"rules/0")
		}
		for _, r := range slices.Backward(w.drawRules(pool)) {
			c.Do("POST", route+"rules", "type=in", "proto=tcp", "action="+r.action, "dport="+r.port, "comment="+r.comment,
				"enable="+map[bool]string{true: "0", false: "1"}[r.disabled])
		}
		c.Do("PUT", route+"options", "enable="+pick(w, "was on", "1", "1", "0"), "policy_in="+pick(w, "old policy", "DROP", "ACCEPT"))

		want := pvesim.Firewall{Options: props{"enable": pick(w, "on", "1", "1", "0"), "policy_in": pick(w, "policy", "DROP", "ACCEPT")}}
		rules := []any{}
		for _, r := range w.drawRules(pool) {
			fields := given(props{"type": "in", "proto": "tcp", "action": r.action, "dport": r.port, "comment": r.comment, "enable": fmt.Sprint(!r.disabled)})
			rules, want.Rules = append(rules, fields), append(want.Rules, r.line())
		}
		asked := moduletest.Task{Module: "vm", Args: map[string]any{"vmid": liveID, "firewall": map[string]any{
			"enable": want.Options["enable"], "policy_in": want.Options["policy_in"], "rules": rules,
		}}}
		if fault := holdFirewall(c, asked, want); fault != "" {
			rt.Fatalf("%s\n\nwith the task %s", fault, asJSON(asked.Args))
		}
	})
}

// holdFirewall runs a task, and returns the promise that it broke, if any.
func holdFirewall(c *moduletest.Cluster, asked moduletest.Task, want pvesim.Firewall) string {
	var mu sync.Mutex
	states := []pvesim.Firewall{c.Firewall(liveID)}
	preview := c.Run(asked, true)
	c.Intercept(func(r pvesim.Request) pvesim.Fault {
		if r.Method != http.MethodGet {
			mu.Lock()
			defer mu.Unlock()
			states = append(states, c.Firewall(liveID))
		}
		return pvesim.None
	})
	result := c.Run(asked, false)
	c.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	for _, between := range states {
		for _, port := range []string{"22", "80", "443", "25"} {
			if was := lets(states[0], port); was == lets(want, port) && was != lets(between, port) {
				return fmt.Sprintf("on the way from %v, %v lets port %s in: %t", states[0], between, port, !was)
			}
		}
	}
	switch got := c.Firewall(liveID); {
	case result.Failed() || preview.Failed():
		return cmp.Or(result.Text("msg"), preview.Text("msg"))
	case !slices.Equal(want.Rules, got.Rules) || !reflect.DeepEqual(want.Options, got.Options):
		return fmt.Sprintf("%v became %v", states[0], got)
	case !reflect.DeepEqual(preview["diff"], result["diff"]) || !reflect.DeepEqual(preview["firewall"], result["firewall"]):
		return fmt.Sprintf("from %v, the preview is %v, and the apply %v", states[0], preview, result)
	case c.Run(asked, false).Changed():
		return fmt.Sprintf("the second run wrote %q", c.Writes())
	}
	return ""
}

// checkOutsideTheConfig is promises 4 and 5 for HA and the firewall of any random task. HA must not change the power later.
func (w *world) checkOutsideTheConfig(o *outcome) {
	w.Idle()
	guest, exists := w.state().guests[o.vmid]
	if !exists || o.state == "absent" {
		return
	}
	inHA, named := o.identity["ha"].(bool)
	if !named {
		inHA = o.underHA && o.vmid == liveID
	}
	if resource := w.HAResource(o.vmid); inHA != (resource != nil) || guest.Running != o.after.guests[o.vmid].Running {
		o.fault("HA: the resource is %v, and the guest runs: %t", resource, guest.Running)
	}
	if f := w.Firewall(o.vmid); (o.identity["firewall"] != nil) != slices.Equal(f.Rules, []string{"IN SSH(ACCEPT)"}) {
		o.fault("firewall: it is %v", f)
	}
}
