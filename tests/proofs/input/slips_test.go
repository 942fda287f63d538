package input

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"idem.pve/internal/option"
	"idem.pve/tests/moduletest"
)

// refusedUnquoted requires of both front ends one message with the parts and without the mark, before any request.
func refusedUnquoted(t *testing.T, tasks map[string][]string) {
	t.Helper()
	c := furnished(t)
	c.ResetRequests()
	for text, parts := range tasks {
		task := moduletest.Parse(text)
		for name, apply := range frontEnds {
			t.Run(name+"/"+text, func(t *testing.T) {
				message := apply(t, c.Login, task.Module, asJSON(with(validTasks[task.Module], task.Args)))
				requireClear(t, message, parts...)
				requireNoSecret(t, c.Login, message)
			})
		}
	}
	assert.Empty(t, c.Requests())
}

// YAML reads {password:abc} as one key without a value.
func TestAKeyThatRunsOnIntoItsValue(t *testing.T) {
	t.Parallel()
	const cause = "space after the colon is missing"
	refusedUnquoted(t, map[string][]string{
		`vm: {api_password:MARKED}`:                   {"api_password: ", cause, "`api_password: VALUE`"},
		`vm: {cloud_init: {password:MARKED}}`:         {"cloud_init.password: ", cause},
		`vm: {cloud_init: {password=MARKED}}`:         {"cloud_init.password: ", "`password: VALUE`"},
		`vm: {cloud_init: {password:MARKED: MARKED}}`: {"cloud_init.password: ", cause},
		`vm: {networks: {net0:MARKED}}`:               {"networks.net0: ", cause},
		`vm: {networks: {net0: {bridge:MARKED}}}`:     {"networks.net0.bridge: ", cause},
		`vm: {extra: {token:MARKED}}`:                 {"extra.token: ", cause},
		`vm: {extra: {token=MARKED: a}}`:              {"extra.token: ", cause},
		`container: {env: {DB_PASSWORD:MARKED}}`:      {"env: ", cause, "`DB_PASSWORD: VALUE`"},
		`container: {env: {TOKEN:MARKED: a}}`:         {"env: ", cause, "`TOKEN: VALUE`"},
	})
	for _, tc := range []struct{ spec, argument, want string }{
		{`{password:MARKED,MARKED}`, "name=app", "quote the secret"},
		{`{password:MARKED, password:MARKED}`, "name=app", "password is given twice"},
		{`{name: app}`, "password:MARKED=a", "argument 1 is not key=value"},
	} {
		out := program(t, nil, tc.spec, "container", "plan", "-f", "-", tc.argument)
		assert.Contains(t, out.stderr, tc.want)
		requireNoSecret(t, nil, out.all())
	}
}

func TestAFilesTextInPlaceOfItsName(t *testing.T) {
	t.Parallel()
	const asPath = "give that file's path"
	refusedUnquoted(t, map[string][]string{
		`vm: {cloud_init: {user_data: "#cloud-config\npassword: MARKED"}}`:       {"cloud_init.user_data: ", "text of a file", "idem.pve.file"},
		`vm: {cloud_init: {user_data: "#cloud-config password: MARKED"}}`:        {"cloud_init.user_data: ", "text of a file"},
		`vm: {cloud_init: {vendor_data: "password: MARKED\n"}}`:                  {"cloud_init.vendor_data: ", "text of a file"},
		`vm: {cloud_init: {cicustom: "#cloud-config\npassword: MARKED"}}`:        {"cloud_init.cicustom: ", "line break"},
		`vm: {hookscript: "#!/bin/sh\nlogin MARKED"}`:                            {"hookscript: ", "text of a file"},
		`file: {ssh_key_file: "-----BEGIN OPENSSH PRIVATE KEY-----\nMARKED"}`:    {"ssh_key_file: ", "text of a key", asPath},
		`file: {ssh_key_file: "-----BEGIN OPENSSH PRIVATE KEY----- MARKED"}`:     {"ssh_key_file: ", asPath},
		`file: {ssh_key_file: b3BlbnNzaC1rZXktdjEMARKED}`:                        {"ssh_key_file: ", asPath},
		`file: {ssh_key_file: LS0tLS1CRUdJTiMARKED}`:                             {"ssh_key_file: ", asPath},
		`file: {ssh_known_hosts: "pve1 ssh-ed25519 AAAAC3NzaC1lZDI1NTE5MARKED"}`: {"ssh_known_hosts: ", asPath},
		`disk: {ca_path: "-----BEGIN CERTIFICATE-----\nMARKED"}`:                 {"ca_path: ", asPath},
	})
}

func TestNoRowQuotesSeveralLines(t *testing.T) {
	t.Parallel()
	for _, m := range moduletest.Modules {
		walk(m.AllOptions(), nil, func(path []string, o *option.Option) {
			if o.Name == "unset" { // each of its words that is no option is named
				return
			}
			for _, text := range []string{"#cloud-config\npassword: " + mark, "a=" + mark + "\r\nb=" + mark, mark + "\n" + mark + "=a"} {
				assert.NotContains(t, load(m, taskWith(m, path, text)), mark, "%s %v", m.Name, path)
			}
		})
	}
}

func TestAURLInPlaceOfAVolume(t *testing.T) {
	t.Parallel()
	tasks := map[string][]string{}
	for text, path := range map[string]string{
		`vm: {disks: {scsi1: {storage: nfs, import_from: "URL"}}}`: "disks.scsi1.import_from",
		`vm: {disks: {scsi1: "nfs:0,import-from=URL"}}`:            "disks.scsi1",
		`vm: {disks: {scsi1: {volume: "URL"}}}`:                    "disks.scsi1.volume",
		`vm: {disks: {ide0: {cdrom: "URL"}}}`:                      "disks.ide0.cdrom",
		`vm: {disks: {ide0: "URL,media=cdrom"}}`:                   "disks.ide0",
		`vm: {cloud_init: {user_data: "URL"}}`:                     "cloud_init.user_data",
		`vm: {cloud_init: {cicustom: "user=URL"}}`:                 "cloud_init.cicustom",
		`vm: {hookscript: "local:URL"}`:                            "hookscript",
		`container: {ostemplate: "URL"}`:                           "ostemplate",
		`container: {rootfs: "URL"}`:                               "rootfs",
		`disk: {slot: scsi1, storage: nfs, import_from: "URL"}`:    "import_from",
	} {
		tasks[strings.Replace(text, "URL", "https://127.0.0.1/MARKED.qcow2?jwt=MARKED", 1)] = []string{path + ": ", "a URL", "idem.pve.file first"}
	}
	refusedUnquoted(t, tasks)
}

func TestOddNamesAreStillNames(t *testing.T) {
	t.Parallel()
	for _, m := range moduletest.Modules {
		for _, text := range []string{
			`vm: {disks: {ide0: {cdrom: "local:iso/Disc 1: setup #2.iso"}}, ssh_key_file: "/PRIVATE KEYS/a: b"}`,
			`vm: {disks: {scsi1: "/dev/disk/by-path/ip-192.0.2.1:3260-iscsi-a:b-lun-0,\n  backup=0\n"}}`,
			`container: {mounts: {mp0: "/srv/smb://a,mp=/smb://a"}}`,
		} {
			if task := moduletest.Parse(text); task.Module == m.Name {
				task.Args = with(validTasks[m.Name], task.Args)
				assert.Empty(t, load(m, task), text)
			}
		}
	}
}
