package qemu

import (
	"crypto/sha1"
	"fmt"
	"net/url"
	"regexp"
	"strconv"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
)

const maskedPassword = "**********"

// render returns a config value as a reply holds it.
func (v vm) render(key, value string) any {
	if key == "cipassword" {
		return maskedPassword
	}
	return allOptions.JSON(v.Version, key, value)
}

func (v vm) showConfig() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	values, err := conf.Shown(v.Params.Bool("current"), v.Params["snapshot"])
	reply := make(map[string]any, len(values))
	for key, value := range values {
		reply[key] = v.render(key, value)
	}
	return reply, err
}

func (v vm) showPending() (any, error) {
	conf, err := v.load()
	if err != nil {
		return nil, err
	}
	return conf.PendingRows(v.render), nil
}

// write saves a config, with what PVE's writer and parser do to a VM's values on the way.
func (v vm) write(conf *core.Config) error {
	if smp := conf.Values.Take("smp"); smp != "" && !conf.Values.Bool("sockets") {
		conf.Values["sockets"] = smp
		delete(conf.Values, "cores")
	}
	keys := len(conf.Values) + len(conf.Pending)
	for _, section := range []schema.Values{conf.Values, conf.Pending} {
		for key := range section {
			if err := v.normalise(section, key); err != nil {
				return err
			}
		}
	}
	skipped := keys > len(conf.Values)+len(conf.Pending)
	if changes := conf.CloudInit; cloudInitSlot(conf.Values, "") == "" {
		conf.CloudInit = schema.Values{}
		defer func() { conf.CloudInit = changes }()
	}
	if err := v.Write(core.VM, v.id, conf); err != nil || !skipped {
		return err
	}
	// A line that the parser skips is in the file all the same, until the next write.
	stored := v.guest().Conf
	stored.Digest = fmt.Sprintf("%x", sha1.Sum([]byte(stored.Digest)))
	return nil
}

var (
	plainNumber = regexp.MustCompile(`^\d+(\.\d+)?$`)
	quoted      = regexp.MustCompile(`^"(.*)"$`)
)

func (v vm) normalise(section schema.Values, key string) error {
	value := section[key]
	n, isInteger := allOptions.JSON(v.Version, key, value).(int64)
	switch {
	case isInteger && !plainNumber.MatchString(value):
		return core.Errorf("unable to parse value of '%s' - type check ('integer') failed - got '%s'", key, value)
	case isInteger:
		section[key] = strconv.FormatInt(n, 10)
	case (key == "cpulimit" || key == "migrate_downtime") && !plainNumber.MatchString(value):
		return core.Errorf("unable to parse value of '%s' - type check ('number') failed - got '%s'", key, value)
	case value == "":
		// It reads back as one space, and the parser skips the line if the option's format forbids that.
		if _, problems := (schema.Object{key: allOptions[key]}).Validate(v.Version, url.Values{key: {" "}}); len(problems) > 0 {
			delete(section, key)
		}
	case quoted.MatchString(value) && among(key, "args ciuser cipassword searchdomain"):
		section[key] = value[1 : len(value)-1]
	}
	return nil
}

// removeConfig undoes a reservation. Unlike a destroy, it leaves the ACLs of the VMID alone.
func (v vm) removeConfig() {
	path := core.VMPath(v.id)
	grants, granted := v.Access.ACL[path]
	v.Remove(v.id, false)
	if granted {
		v.Access.ACL[path] = grants
	}
}
