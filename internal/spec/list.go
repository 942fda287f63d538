package spec

import (
	"errors"
	"fmt"

	"idem.pve/internal/module"
	"idem.pve/pkg/idem"
)

// FromList takes a site's entries as Ansible hands them over. An entry gets each of the connection options that it does
// not give itself. Beside an error, FromList returns the entries that it could read.
func FromList(items []any, modules []*module.Module, connection map[string]any) ([]*Entry, error) {
	var entries []*Entry
	var errs []error
	for i, item := range items {
		entry, err := fromItem(item, modules)
		if err != nil {
			errs = append(errs, fmt.Errorf("entry %d: %w", i+1, err))
			continue
		}
		entry.Line = i + 1
		entry.inherit(connection)
		entries = append(entries, entry)
	}
	return entries, errors.Join(errs...)
}

func fromItem(item any, modules []*module.Module) (*Entry, error) {
	fields, _ := item.(map[string]any)
	keys := idem.Keys(fields)
	m, err := moduleOf(keys, modules)
	if err != nil {
		return nil, err
	}
	args, ok := fields[keys[0]].(map[string]any)
	if !ok {
		return nil, fmt.Errorf("must be a mapping of the options of %s", m.Name)
	}
	return &Entry{Module: m, Args: args, Listed: true, lines: map[string]int{}}, nil
}

func (e *Entry) inherit(connection map[string]any) {
	for name, value := range e.Args {
		if row := module.Connection.Find(name); row != nil && value != nil {
			e.lines[row.Name] = e.Line
		}
	}
	for name, value := range connection {
		if e.lines[module.Connection.Find(name).Name] == 0 {
			e.Args[name] = value
		}
	}
}
