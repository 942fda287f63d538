package firewall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"idem.pve/internal/guest/model"
	"idem.pve/internal/option"
)

// values returns the firewall as a person would write it.
func (s *state) values() map[string]any {
	values, aliases, sets, rules := map[string]any{}, map[string]any{}, map[string]any{}, []any{}
	for _, o := range settings {
		if s.options[o.Name] != "" {
			values[o.Name] = o.Export(s.options[o.Name])
		}
	}
	for name, a := range s.aliases {
		aliases[name] = aliasRow.Export(a.address)
	}
	for name, entries := range s.sets {
		sets[name] = spellEntries(entries)
	}
	for _, r := range s.rules {
		rules = append(rules, r.values())
	}
	values["aliases"], values["ipsets"], values["rules"] = aliases, sets, rules
	return values
}

func spellEntries(entries []entry) []string {
	words := make([]string, len(entries))
	for i, e := range entries {
		words[i] = e.String()
	}
	return inOrder(words)
}

// Export leaves out what no task could state, as PVE lists a file that was edited by hand with its mistakes.
func (Aspect) Export(g *model.State, leaveOut func(path, why string)) any {
	s, err := stateOf(g)
	if err != nil {
		leaveOut("firewall", "it cannot be read: "+err.Error())
		return nil
	}
	values := s.values()
	for _, key := range []string{"aliases", "ipsets"} {
		named, _ := values[key].(map[string]any)
		for name, value := range named {
			if _, err := decode(key, map[string]any{name: value}); err != nil {
				leaveOut("firewall."+key+"."+name, "a task could not state it: "+err.Error())
				delete(named, name)
			}
		}
		if len(named) == 0 {
			delete(values, key)
		}
	}
	if err := checkStatable(s.rules, values["rules"]); err != nil {
		leaveOut("firewall.rules", "a task could not state them all: "+err.Error())
		delete(values, "rules")
	} else if len(s.rules) == 0 {
		delete(values, "rules")
	}
	if len(values) == 0 {
		return nil
	}
	return values
}

// checkStatable returns why a task with the exported rules would be refused, or would ask for others.
func checkStatable(rules []rule, exported any) error {
	decoded, err := decode("rules", exported)
	if err != nil {
		return option.Split(err)[0]
	}
	wanted := wantedRules(decoded)
	for i, r := range wanted {
		if field, fault := r.fault(); fault != "" {
			return fmt.Errorf("%s: %s", option.Join(rulePath(i), field), fault)
		}
	}
	if !slices.EqualFunc(wanted, rules, func(a, b rule) bool { return a.identity == b.identity }) {
		return errors.New("a comment has characters that a task drops")
	}
	return nil
}

// decode reads one key of an export as a task would.
func decode(key string, value any) (option.Values, error) {
	text, _ := json.Marshal(map[string]any{"firewall": map[string]any{key: value}}) // it is only texts, numbers and booleans
	var raw map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&raw); err != nil {
		return nil, err
	}
	values, err := option.Table{Aspect{}.Option()}.Decode(raw, option.Input{})
	return values.Sub("firewall"), err
}
