package lxc

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"idem.pve/tests/pvesim/internal/core"
	"idem.pve/tests/pvesim/internal/schema"
	"idem.pve/tests/pvesim/internal/storage"
)

// unpack reads the template and puts what it tells into the config.
func (a api) unpack(r *core.Request, values schema.Values) error {
	volid := r.Params["ostemplate"]
	shown, host := volid, a.disks.HostPath(r.Node.Name, volid)
	if _, _, ok := storage.Split(volid); ok {
		var err error
		if host, err = a.disks.HostFile(r.Node.Name, volid); err != nil {
			return err
		}
		shown, _ = a.disks.Path(volid) // it was just found
	}
	r.Logf("extracting archive '%s'", shown)
	if err := r.Work(); err != nil {
		return err
	}
	var template storage.OSTemplate
	var err error
	r.Unlocked(func() { template, err = storage.ReadOSTemplate(host) })
	switch {
	case err != nil && !errors.Is(err, storage.ErrUnpack):
		return core.Errorf("can't find file '%s'", volid)
	case err != nil && !r.Params.Bool("ignore-unpack-errors"):
		return core.Errorf("command '%s' failed: exit code 2", tarCommand(r.VMID(), volid, values.Bool("unprivileged")))
	case template.OCI != nil:
		r.Logf("Detected OCI archive")
		adoptImage(values, template.OCI)
	}
	if values["ostype"] != "unmanaged" {
		values["ostype"], err = detectOS(template) // the template wins over the caller
		return err
	}
	return nil
}

func tarCommand(vmid int, archive string, unprivileged bool) string {
	command := "tar xpf - "
	if unprivileged {
		command = "lxc-usernsexec -m u:0:100000:65536 -m g:0:100000:65536 -- " + command
	}
	command += map[string]string{".gz": "-z ", ".bz2": "-j ", ".xz": "-J ", ".zst": "--zstd "}[path.Ext(archive)]
	return fmt.Sprintf("%s--totals --one-file-system -p --sparse --numeric-owner --acls --xattrs '--xattrs-include=user.*' "+
		"'--xattrs-include=security.capability' '--warning=no-file-ignored' '--warning=no-xattr-write' "+
		"-C /var/lib/lxc/%d/rootfs --skip-old-files --anchored --exclude './dev/*'", command, vmid)
}

var (
	releaseID     = regexp.MustCompile(`(?m)^ID=["']?([\w.-]+)`)
	distributions = map[string]string{
		"alpine": "alpine", "archlinux": "archlinux", "arch": "archlinux", "centos": "centos", "debian": "debian", "devuan": "devuan",
		"fedora": "fedora", "gentoo": "gentoo", "nixos": "nixos", "ubuntu": "ubuntu", "openEuler": "openeuler", "sles": "opensuse",
		"opensuse": "opensuse", "opensuse-leap": "opensuse", "opensuse-tumbleweed": "opensuse", "opensuse-slowroll": "opensuse",
		"openeuler": "openeuler", "rocky": "centos", "almalinux": "centos",
	}
	telltales = [][2]string{
		{"debian_version", "debian"}, {"devuan_version", "devuan"}, {"SuSE-brand", "opensuse"}, {"fedora-release", "fedora"},
		{"centos-release", "centos"}, {"redhat-release", "centos"}, {"arch-release", "archlinux"}, {"alpine-release", "alpine"},
		{"gentoo-release", "gentoo"},
	}
)

func detectOS(template storage.OSTemplate) (string, error) {
	if id := releaseID.FindStringSubmatch(template.OSRelease); id != nil && distributions[id[1]] != "" {
		return distributions[id[1]], nil
	}
	for _, telltale := range telltales {
		if template.Files[telltale[0]] {
			return telltale[1], nil
		}
	}
	if template.Files["os-release"] {
		return "", core.Errorf("unable to detect OS distribution")
	}
	return "unmanaged", nil
}

// adoptImage takes over an OCI image's settings, overwriting those that the caller gave.
func adoptImage(values schema.Values, image *storage.OCIConfig) {
	if command := slices.Concat(image.Entrypoint, image.Cmd); len(command) > 0 && command[0] != "/sbin/init" {
		values["entrypoint"], values["cmode"] = commandLine(command), "console"
		for key, text := range values {
			if family(key) == "net" {
				nic := split(nicKeys, text)
				nic["host-managed"] = nic.Or("host-managed", "1")
				values[key] = nicKeys.Print(nic)
			}
		}
	}
	if len(image.Env) > 0 {
		values["env"] = strings.Join(image.Env, "\x00")
	}
	values[rawKey] = "lxc.signal.halt=" + cmp.Or(image.StopSignal, "SIGTERM")
	if image.WorkingDir != "" {
		values[rawKey] = "lxc.init.cwd=" + image.WorkingDir + "\x00" + values[rawKey]
	}
}

var plainWord = regexp.MustCompile(`^[\w!%+,./:@^-]+$`)

func commandLine(words []string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
