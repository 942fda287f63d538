package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/internal/report"
)

// Assign sets options from arguments such as disks.scsi0.size=20G. They win over what the file says.
func (e *Entry) Assign(table option.Table, arguments []string) error {
	if e.Args == nil {
		e.Args, e.lines = map[string]any{}, map[string]int{}
	}
	root := &option.Option{Type: option.Group, Fields: table}
	var errs []error
	var paths []string
	for i, argument := range arguments {
		key, value, ok := strings.Cut(argument, "=")
		if _, runsOn := option.CutKey(key); !ok || runsOn || slices.Contains(strings.Split(key, "."), "") {
			errs = append(errs, notAssignment(i, argument))
			continue
		}
		alone := map[string]any{}
		path := assign(root, alone, key, value)
		overlaps := func(other string) bool {
			return strings.HasPrefix(other+".", path+".") || strings.HasPrefix(path, other+".")
		}
		switch {
		case report.FindSecrets(table, alone, nil).Any():
			errs = append(errs, secretArgument(table, path))
		case slices.ContainsFunc(paths, overlaps):
			errs = append(errs, fmt.Errorf("%s: is given twice on the command line; keep one", path))
		default:
			assign(root, e.Args, key, value)
			maps.DeleteFunc(e.lines, func(other string, _ int) bool { return strings.HasPrefix(other, path+".") })
			e.lines[path] = 0
		}
		paths = append(paths, path)
	}
	return errors.Join(errs...)
}

// notAssignment does not quote the argument, which may be a secret that lost its key.
func notAssignment(index int, argument string) error {
	if slices.Contains([]string{".yml", ".yaml", ".json"}, strings.ToLower(filepath.Ext(argument))) {
		return fmt.Errorf("argument %d is not key=value; put -f before a spec file", index+1)
	}
	return fmt.Errorf("argument %d is not key=value; write no space around the =, and quote a value that has spaces", index+1)
}

func secretArgument(table option.Table, path string) error {
	remedy := "put it in a spec file, or pipe one to `-f -`"
	if o := table.Find(path); o != nil && o.Secret && o.Env != "" {
		remedy = "set " + o.Env + " in the environment"
	}
	return fmt.Errorf("%s: holds a secret, and other users can read the command line; %s", path, remedy)
}

// assign sets a dotted key in the fields of o, in place of any other spelling, and returns its usual path.
func assign(o *option.Option, fields map[string]any, key, value string) string {
	first, rest, _ := strings.Cut(key, ".")
	if o != nil && o.HasDottedKeys() {
		first, rest = key, ""
	}
	field, name := child(o, first)
	var old any
	for spelt := range fields {
		if _, usual := child(o, spelt); usual == name {
			old = fields[spelt]
			delete(fields, spelt)
		}
	}
	if rest == "" {
		fields[name] = value
		return name
	}
	sub := asMapping(field, old)
	fields[name] = sub
	return option.Join(name, assign(field, sub, rest, value))
}

// asMapping brings a value to the form in which a part of it can be replaced and the rest is kept.
func asMapping(o *option.Option, value any) map[string]any {
	fields := map[string]any{}
	if unpacked, err := option.Unpack(value); err == nil {
		value = unpacked
	}
	switch value := value.(type) {
	case map[string]any:
		return value
	case []any:
		for i, item := range value {
			entry, _ := item.(map[string]any)
			slot, _ := entry["slot"].(string)
			if fields[slot] != nil {
				slot += " (again)" // so that decoding still refuses it
			}
			delete(entry, "slot")
			fields[cmp.Or(slot, fmt.Sprintf("entry %d", i+1))] = item
		}
	case string:
		if o == nil {
			break
		}
		props, err := o.ParseProps(value)
		if err != nil {
			fields[value] = "" // likewise
		}
		for key, text := range props {
			fields[key] = text
		}
	}
	return fields
}
