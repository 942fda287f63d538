package firewall

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

var (
	logLevels = []string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug", "nolog"}
	policy    = schema.Enum("ACCEPT", "REJECT", "DROP")
	flag      = schema.Bool()

	guestOptions = schema.Object{
		"enable": flag, "macfilter": flag, "dhcp": flag, "ndp": flag, "radv": flag, "ipfilter": flag,
		"policy_in": policy, "policy_out": policy, "log_level_in": schema.Enum(logLevels...), "log_level_out": schema.Enum(logLevels...),
	}
	datacenterOptions = schema.Object{
		"enable": schema.Int().Min(0), "ebtables": flag, "policy_in": policy, "policy_out": policy,
		"policy_forward": schema.Enum("ACCEPT", "DROP").Since(schema.V83),
		"log_ratelimit": schema.PropertyString(schema.Object{
			"enable": flag.Required().DefaultKey(), "rate": schema.Pattern(`[1-9][0-9]*/(second|minute|hour|day)`), "burst": schema.Int().Min(0),
		}),
	}
	// guestFileOptions adds those that only an edit of the file can set.
	guestFileOptions = schema.Merge(guestOptions, schema.Object{
		"ips": flag, "ips_queues": schema.Pattern(`\d+(:\d+)?`), "layer2_protocols": schema.Pattern(`\S+`),
	})
)

// trialSeconds is how long the datacenter's firewall stays on after an enable above 1, which guards against a lock-out.
const trialSeconds = 60

func (f *File) parseOption(line string) {
	table := guestFileOptions
	if f.place == inDatacenter {
		table = datacenterOptions
	}
	key, value, _ := strings.Cut(line, ":")
	key, value = strings.ToLower(key), strings.Trim(value, whiteSpace)
	if strings.HasPrefix(key, "policy_") {
		value = strings.ToUpper(value)
	} else if strings.HasPrefix(key, "log_level_") {
		value = strings.ToLower(value)
	}
	if _, problems := table.Validate(f.version, url.Values{key: {value}}); len(problems) > 0 {
		return
	}
	f.Options[key] = value
	if since := int64(f.Options.Int("enable")); since > 1 && time.Now().Unix()-since > trialSeconds {
		f.Options["enable"] = "0"
	}
}

func (o owner) registerOptions() {
	table := guestOptions
	if o.place == inDatacenter {
		table = datacenterOptions
	}
	o.forwarded = true
	o.read("/options", nil, func(r *core.Request, f *File) (any, error) { return rowsOf(r, Entry{Values: f.Options})[0], nil })
	o.write("PUT", "/options", schema.Merge(table, schema.Object{"delete": deleteParam, "digest": digestParam}), func(r *core.Request, f *File) error {
		if err := checkDigest(r, Entry{Values: f.Options}); err != nil {
			return err
		}
		for _, key := range schema.SplitList(r.Params["delete"]) {
			if !table.Has(r.Version, key) {
				return core.BadParam("delete", "no such option '%s'", key)
			}
			delete(f.Options, key)
		}
		if r.Params.Int("enable") > 1 {
			r.Params["enable"] = strconv.FormatInt(time.Now().Unix(), 10)
		}
		for key, value := range r.Params {
			if table.Has(r.Version, key) {
				f.Options[key] = value
			}
		}
		return nil
	})
}
