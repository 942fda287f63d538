package container

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"idem.pve/internal/option"
)

// rawPrefix starts the key of every raw line. A task may leave it out.
const rawPrefix = "lxc."

// The keys of raw lines that PVE keeps. It hides any other line, and erases it at its next write.
var (
	rawFamilies = []string{"cgroup2.", "cgroup.", "prlimit.", "limit.", "net."}
	rawKeys     = strings.Fields(`
		apparmor.allow_incomplete apparmor.allow_nesting apparmor.profile apparmor.raw arch autodev cap.drop cap.keep
		console.logfile console.path devtty.dir environment group hook.autodev hook.clone hook.destroy hook.mount hook.post-stop
		hook.pre-mount hook.pre-start hook.start hook.stop hook.version idmap include init.cmd kmsg log.file log.level
		mount.auto mount.entry mount.fstab pty.max rootfs.mount seccomp.notify.cookie seccomp.notify.proxy seccomp.profile
		selinux.context signal.halt signal.reboot signal.stop start.auto start.delay start.order sysctl.fs.mqueue
		sysctl.kernel.msgmax sysctl.kernel.msgmnb sysctl.kernel.msgmni sysctl.kernel.sem sysctl.kernel.shm_rmid_forced
		sysctl.kernel.shmall sysctl.kernel.shmmax sysctl.kernel.shmmni tty.max uts.name`)
	rawKeysSince9 = strings.Fields(`environment.hooks init.cwd init.gid init.groups init.uid`)
	// LXC has renamed these, but old configs still have them.
	legacyRawKeys = strings.Fields(`
		aa_allow_incomplete aa_profile console devttydir haltsignal id_map init_cmd logfile loglevel mount network.flags network.hwaddr
		network.ipv4 network.ipv4.gateway network.ipv6 network.ipv6.gateway network.link network.mtu network.name network.script.down
		network.script.up network.type pts rebootsignal se_context seccomp stopsignal tty utsname`)

	// optionForRawKey has our option for each key that PVE writes by itself.
	optionForRawKey = map[string]string{"environment.runtime": "env", "rootfs.path": "rootfs", "rootfs.options": "rootfs"}
)

// rawKeyName checks a key, and returns it without its prefix.
func rawKeyName(key string) (string, error) {
	name := strings.TrimPrefix(strings.TrimSpace(key), rawPrefix)
	isInFamily := slices.ContainsFunc(rawFamilies, func(family string) bool { return strings.HasPrefix(name, family) && name != family })
	switch {
	case strings.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz0123456789_.-") != "":
		return "", errors.New("is no key of a raw line; PVE keeps only those of lower-case letters, digits, _, - and dots")
	case optionForRawKey[name] != "":
		return "", errors.New("is PVE's own to write; use `" + optionForRawKey[name] + "`")
	case isInFamily || slices.Contains(slices.Concat(rawKeys, rawKeysSince9, legacyRawKeys), name):
		return name, nil
	}
	var known option.Table
	for _, key := range rawKeys {
		known = append(known, option.Option{Name: key, Type: option.String})
	}
	return "", errors.New("is no key of a raw line that PVE keeps" + known.Suggest(name))
}

// rawValues is the values of one key: a list, or one text. Each is a line of its own, and may be empty.
var rawValues = &option.Type{Ansible: "raw", Parse: parseRawValues, Secrets: rawSecrets, Blank: true, Lines: true}

var sectionHeader = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*\[[A-Za-z][\w:-]*\]\s*$`) })

// parseRawValues quotes no value in its errors, since people keep secrets in lxc.environment.
func parseRawValues(o *option.Option, raw any) (any, error) {
	if text, _ := raw.(string); !sectionHeader().MatchString(text) {
		var err error
		if raw, err = option.Unpack(raw); err != nil {
			return nil, err
		}
	}
	list, isList := raw.([]any)
	if _, isMapping := raw.(map[string]any); isMapping {
		return nil, errors.New("must be a text or a list; write a key with its dots, such as cgroup2.devices.allow")
	} else if !isList {
		list = []any{raw}
	}
	values := []string{}
	for i, item := range list {
		parsed, err := option.Verbatim.Parse(o, item)
		value := strings.TrimSpace(strings.TrimPrefix(fmt.Sprint(parsed), "\ufeff"))
		switch {
		case err != nil:
			return nil, fmt.Errorf("value %d: %w", i+1, err)
		case strings.ContainsFunc(value, breaksLine):
			return nil, fmt.Errorf("value %d holds a line break or control character; give several lines as a list", i+1)
		case sectionHeader().MatchString(value):
			return nil, fmt.Errorf("value %d is a [section] of the config file, and no value; remove it", i+1)
		}
		values = append(values, value)
	}
	return values, nil
}

func breaksLine(r rune) bool {
	return r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp)
}

func rawSecrets(_ *option.Option, raw any) []string {
	unpacked, _ := option.Unpack(raw)
	values, isList := unpacked.([]any)
	if !isList {
		values = []any{unpacked}
	}
	var secrets []string
	for _, value := range values {
		if text, _ := value.(string); isSecretRawValue(text) {
			secrets = append(secrets, strings.TrimSpace(text))
		}
	}
	return secrets
}

// isSecretRawValue reports whether a value sets a variable that `env` would mask.
func isSecretRawValue(value string) bool {
	name, _, _ := strings.Cut(strings.TrimSpace(value), "=")
	return !strings.ContainsFunc(name, notInVariableName) && isSecretVariable(value)
}
