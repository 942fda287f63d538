package pve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Props is a parsed property string, such as "local-lvm:vm-100-disk-0,size=8G".
type Props map[string]string

// ParseProps splits a property string and keeps every key, known or not.
// The part without a key is stored under bareKey; with an empty bareKey it is an error.
// Blanks around keys and values are dropped, and so are empty parts.
func ParseProps(s, bareKey string) (Props, error) {
	props := Props{}
	for part := range strings.SplitSeq(s, ",") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		key, value, hasKey := strings.Cut(part, "=")
		if !hasKey {
			if bareKey == "" {
				return nil, fmt.Errorf("%q has no key; write it as key=value", part)
			}
			key, value = bareKey, part
		}
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if err := checkProp(key, value); err != nil {
			return nil, err
		}
		if _, taken := props[key]; taken {
			return nil, fmt.Errorf("%s is given twice; keep one", key)
		}
		props[key] = value
	}
	return props, nil
}

// Format writes the property string: the value of bareKey first, then the rest sorted by key.
// The syntax has no escaping, so a value that would add a key is an error.
func (p Props) Format(bareKey string) (string, error) {
	parts := make([]string, 0, len(p))
	for _, key := range slices.Sorted(maps.Keys(p)) {
		value := p[key]
		if err := checkProp(key, value); err != nil {
			return "", err
		}
		switch {
		case key != bareKey:
			parts = append(parts, key+"="+value)
		case strings.Contains(value, "="):
			parts = slices.Insert(parts, 0, key+"="+value)
		default:
			parts = slices.Insert(parts, 0, value)
		}
	}
	return strings.Join(parts, ","), nil
}

func checkProp(key, value string) error {
	switch {
	case key == "":
		return errors.New("a key is missing before =; write key=value")
	case strings.ContainsAny(key, ",=\r\n"):
		return fmt.Errorf("the key %q holds a comma, = or line break; remove it", key)
	case strings.TrimSpace(value) == "":
		return fmt.Errorf("%s has no value; give one or leave the key out", key)
	case strings.ContainsAny(value, ",\r\n"):
		return fmt.Errorf("the value of %s holds a comma or line break, which Proxmox cannot store there; remove it", key)
	}
	return nil
}
