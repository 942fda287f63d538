package guestinfo

import (
	"context"
	"maps"
	"slices"
	"sync"

	"idem.pve/internal/cluster"
	"idem.pve/internal/container"
	"idem.pve/internal/fleet"
	"idem.pve/internal/guest"
	"idem.pve/internal/module"
	"idem.pve/internal/option"
	"idem.pve/internal/report"
	"idem.pve/internal/vm"
)

// The values of the option Details.
const (
	Config    = "config"
	Addresses = "addresses"
	Snapshots = "snapshots"
	Backups   = "backups"
)

// Keys has the key under which each detail is returned.
var Keys = map[string]string{Config: "config", Addresses: "ip_addresses", Snapshots: "snapshots", Backups: "backups"}

var kinds = map[string]*guest.Kind{cluster.QEMU: vm.Kind, cluster.LXC: container.Kind}

// An Info is what is told about one guest.
type Info struct {
	fleet.Guest
	Facts   map[string]any
	Address string // the first that it reports, or else its static one; "" without details
}

// Read returns the guests that match decoded fleet.Filters, with the given details, and warnings for what it could not read.
func Read(ctx context.Context, env *module.Env, filters option.Values, details []string) ([]Info, []string, error) {
	r := &reader{Survey: fleet.NewSurvey(env), details: details, secrets: report.FindSecrets(module.Connection, env.Args, nil)}
	var detail fleet.Detail[Info]
	if len(details) > 0 {
		detail = r.describe
	}
	rows, err := fleet.Read(ctx, r.Survey, filters, detail)
	guests := make([]Info, len(rows))
	for i, row := range rows {
		guests[i] = Info{Guest: row.Guest, Facts: row.Facts(), Address: row.Details.Address}
		maps.Copy(guests[i].Facts, row.Details.Facts)
	}
	return guests, r.Warnings(), err
}

// A reader reads the details of guests.
type reader struct {
	*fleet.Survey
	details []string
	secrets *report.Secrets
	broken  sync.Map // by node and storage, why its backups cannot be listed
}

func (r *reader) describe(ctx context.Context, g *cluster.Found) (Info, error) {
	kind := kinds[g.Type]
	info := Info{Facts: map[string]any{}, Address: kind.StaticAddress(g)}
	for _, detail := range r.details {
		var value any
		var err error
		switch detail {
		case Config:
			value = kind.ConfigOf(g)
		case Addresses:
			addresses := r.addresses(ctx, g)
			if len(addresses) > 0 {
				info.Address = addresses[0]
			}
			value = append([]string{}, addresses...)
		case Snapshots:
			value, err = r.snapshots(ctx, g)
		case Backups:
			value, err = r.backups(ctx, g.Guest)
		}
		if err != nil {
			return Info{}, err
		}
		info.Facts[Keys[detail]] = r.hide(value)
	}
	return info, nil
}

// addresses asks a running container's node, or a running VM's agent if it has one.
// Any failure is only a warning, since whoever runs the agent could otherwise break the list of all guests.
func (r *reader) addresses(ctx context.Context, g *cluster.Found) []string {
	kind := kinds[g.Type]
	if g.Status != cluster.Running || g.Type == cluster.QEMU && kind.Entry("agent", g.Current["agent"])["enabled"] != true {
		return nil
	}
	interfaces, err := r.Interfaces(ctx, g.Guest)
	if err != nil {
		r.Warn("the addresses are not known: "+fleet.Cause(err), g.Guest)
	}
	return kind.Addresses(g, interfaces)
}

// hide masks the login's secrets, and the credentials of any URL, in the texts of a value.
func (r *reader) hide(value any) any {
	switch value := value.(type) {
	case string:
		return r.secrets.Hide(value)
	case []string:
		value = slices.Clone(value)
		for i, item := range value {
			value[i] = r.secrets.Hide(item)
		}
		return value
	case []map[string]any:
		for _, item := range value {
			r.hide(item)
		}
	case map[string]any:
		for key, field := range value {
			value[key] = r.hide(field)
		}
	}
	return value
}
