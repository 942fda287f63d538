package guests

import "testing"

func TestText(t *testing.T) {
	play(t, map[string]scenario{
		"a path beyond Latin-1 is sent as its bytes": {
			task:  `container: {vmid: 100, ostemplate: $OS, rootfs: "nfs:1", mounts: {mp0: {storage: local-lvm, size: 1, path: /数据}}, description: 数据}`,
			steps: lines{"create"}, result: pairs{"mounts.mp0.path": "/数据"},
		},
		"and does not garble its neighbours": {
			given: lines{"ct 100 mp0=local-lvm:1,mp=/é"}, task: `container: {vmid: 100, mounts: {mp0: {path: /é}, mp1: {storage: nfs, size: 1, path: /€}}}`,
			steps: lines{"update mp1"},
		},
		"a path in Latin-1 stays so": {
			given: lines{"ct 100 mp0=local-lvm:1,mp=/é"}, task: `container: {vmid: 100, mounts: {mp0: {backup: true}}}`,
			steps: lines{"update mp0"}, writes: lines{"PUT lxc/100/config mp0=" + disk1 + ",backup=1,mp=/é,size=1G"},
		},
		"a user and a Windows password": {
			given: lines{"vm 100 ostype=win11 ide2=nfs:cloudinit"}, task: `vm: {vmid: 100, cloud_init: {user: Иван, password: пароль€}}`, steps: lines{"update"},
		},
		"a description that ends in a pasted space": {given: lines{"vm 100"}, task: `vm: {vmid: 100, description: "note\u00a0"}`, steps: lines{"update"}},
	})
}
