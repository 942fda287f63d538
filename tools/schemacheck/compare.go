package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"idem.pve/internal/option"
	"idem.pve/pkg/idem"
)

// An aspect is a way in which a row can differ from the schema.
type aspect string

const (
	missing       aspect = "missing"
	surplus       aspect = "not in the schema"
	wrongType     aspect = "type"
	wrongEnum     aspect = "enum"
	wrongRange    aspect = "range"
	wrongLength   aspect = "length"
	wrongDefault  aspect = "default"
	wrongBare     aspect = "bare key"
	wrongRequired aspect = "required"
)

// A difference is at a path in PVE's names, such as vm.scsiN.cache.
type difference struct {
	path   string
	aspect aspect
	detail string
	reason string
}

type comparison struct {
	seen        []string // the paths of the schema's keys
	differences []difference
}

func (c *comparison) differs(path string, a aspect, ours, theirs any) {
	c.differences = append(c.differences, difference{path: path, aspect: a, detail: fmt.Sprintf("ours is %q, PVE's %q", ours, theirs)})
}

// present records a key of the schema, and reports whether a row takes it. A row that refuses it is its own reason.
func (c *comparison) present(path string, o *option.Option) bool {
	c.seen = append(c.seen, path)
	switch {
	case o == nil:
		c.differences = append(c.differences, difference{path: path, aspect: missing, detail: "no row takes it"})
	case o.Refuse != "":
		c.differences = append(c.differences, difference{path, missing, "refused", o.Refuse})
	}
	return o != nil && o.Refuse == ""
}

// unknown records a row that the schema lacks, as that of another release may.
func (c *comparison) unknown(path, detail, since, until string) {
	d := difference{path: path, aspect: surplus, detail: detail}
	if since != "" {
		d.reason = "new in PVE " + since
	} else if until != "" {
		d.reason = "dropped in PVE " + until
	}
	c.differences = append(c.differences, d)
}

func (c *comparison) table(name string, rows option.Table, parameters map[string]property) {
	for _, key := range idem.Keys(parameters) {
		path, slot := name+"."+strings.Replace(key, "[n]", "N", 1), strings.Replace(key, "[n]", "0", 1)
		_, o := rows.Locate(slot)
		if named := rows.Find(slot); o == nil && named != nil && (named.Local || named.Refuse != "") {
			o = named
		}
		if c.present(path, o) && !o.Local {
			c.parameter(path, slot, o, parameters[key])
		}
	}
	c.surplusRows(name, rows, parameters)
}

func (c *comparison) surplusRows(name string, rows option.Table, parameters map[string]property) {
	for _, o := range rows {
		keys := []string{cmp.Or(o.Within, o.PVEKey())}
		switch {
		case o.Local || o.Refuse != "":
			continue
		case o.Type == option.Group:
			c.surplusRows(name, o.Fields, parameters)
			continue
		case o.Type == option.Slots:
			keys = nil
			for _, r := range o.Slots {
				number := "[n]"
				if r.Count == 1 {
					number = "0"
				}
				keys = append(keys, cmp.Or(r.Key, r.Prefix)+number)
			}
		}
		for _, key := range keys {
			if _, ok := parameters[key]; !ok {
				c.unknown(name+"."+strings.Replace(key, "[n]", "N", 1), "the row "+o.Name, o.Since, o.Until)
			}
		}
	}
}

// parameter compares a config key. A property string with just its bare key is as good as that key's value.
func (c *comparison) parameter(path, slot string, o *option.Option, p property) {
	keys := idem.Keys(p.Format.keys)
	switch {
	case o.Fields != nil && len(keys) > 0:
		c.fields(path, slot, o, p.Format.keys)
	case o.Fields != nil && p.Format.name != "": // the schema does not say what the keys are
	case o.Fields != nil && o.BareKey() != "":
		p.DefaultKey = "1"
		c.fields(path, slot, o, map[string]property{o.BareKey(): p})
	case len(keys) == 1:
		c.value(path, o, p.Format.keys[keys[0]])
	case o.Fields != nil || len(keys) > 0:
		c.differs(path, wrongType, strconv.Itoa(len(o.Fields))+" keys", strconv.Itoa(len(keys))+" keys")
	default:
		c.value(path, o, p)
	}
}

func (c *comparison) fields(path, slot string, o *option.Option, keys map[string]property) {
	taken := map[*option.Option]bool{}
	for _, key := range idem.Keys(keys) {
		p, at := keys[key], path+"."+key
		field := fieldFor(o, slot, key, p)
		if field != nil && field.PVEKey() == key {
			taken[field] = true
		}
		if !c.present(at, field) || p.Alias != "" || field.Local {
			continue
		}
		c.value(at, field, p)
		if bare := p.DefaultKey == "1"; field.Bare != bare {
			c.differs(at, wrongBare, strconv.FormatBool(field.Bare), strconv.FormatBool(bare))
		}
		if p.Optional != "1" && !field.Required && field.Default == "" {
			c.differs(at, wrongRequired, "optional", "required")
		}
	}
	for i := range o.Fields {
		if field := &o.Fields[i]; !taken[field] && field.In(slot) && !field.Local && field.Refuse == "" {
			c.unknown(path+"."+field.PVEKey(), "the field "+field.Name, field.Since, field.Until)
		}
	}
}

// fieldFor returns the field that takes a key in the given slot, or nil.
func fieldFor(o *option.Option, slot, key string, p property) *option.Option {
	if p.KeyAlias != "" { // virtio=MAC is short for model=virtio,macaddr=MAC
		if props, _ := o.ParseProps(key + "=x"); props[p.KeyAlias] != key || props[p.Alias] != "x" {
			return nil
		}
		key = p.Alias
	}
	if field := o.Fields.Find(key); field != nil && field.In(slot) {
		return field
	}
	return nil
}

func (c *comparison) value(path string, o *option.Option, p property) {
	if ours := schemaType(o.Type); ours != p.Type {
		c.differs(path, wrongType, ours, p.Type)
	}
	if theirs := p.Minimum + ".." + p.Maximum; cmp.Or(o.Range, "..") != string(theirs) {
		c.differs(path, wrongRange, cmp.Or(o.Range, ".."), theirs)
	}
	if ours := strconv.Itoa(o.MaxLen); ours != string(cmp.Or(p.MaxLength, "0")) {
		c.differs(path, wrongLength, ours, p.MaxLength)
	}
	if theirs := string(p.Default); theirs != "" && o.Canon(theirs) != o.Canon(o.Implied) {
		c.differs(path, wrongDefault, o.Implied, theirs)
	}
	if len(p.Enum) > 0 || p.Pattern == "" && p.Format.name == "" { // those two may spell out choices as well
		c.enum(path, o, p.Enum)
	}
}

func (c *comparison) enum(path string, o *option.Option, enum []scalar) {
	var ours, theirs []string
	for _, choice := range enum {
		theirs = append(theirs, string(choice))
	}
	for _, choice := range o.Enum {
		if since := o.EnumSince[choice]; since != "" && !slices.Contains(theirs, choice) {
			c.unknown(path, "the value "+choice, since, "")
		} else {
			ours = append(ours, choice)
		}
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	if !slices.Equal(ours, theirs) {
		c.differs(path, wrongEnum, ours, theirs)
	}
}

func schemaType(t *option.Type) string {
	switch t {
	case option.Bool:
		return "boolean"
	case option.Int, option.MiB:
		return "integer"
	case option.Float:
		return "number"
	}
	return "string"
}
