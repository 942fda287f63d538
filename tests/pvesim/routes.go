package pvesim

import (
	"idem.pve/tests/pvesim/internal/access"
	"idem.pve/tests/pvesim/internal/backup"
	"idem.pve/tests/pvesim/internal/cluster"
	"idem.pve/tests/pvesim/internal/firewall"
	"idem.pve/tests/pvesim/internal/ha"
	"idem.pve/tests/pvesim/internal/lxc"
	"idem.pve/tests/pvesim/internal/qemu"
	"idem.pve/tests/pvesim/internal/storage"
)

// register puts the parts of the API together.
func (s *Sim) register(fingerprint string) {
	s.auth = access.Register(s.cluster)
	cluster.Register(s.cluster, s.storages, fingerprint)
	ha.Register(s.cluster)
	firewall.Register(s.cluster)
	storage.Register(s.cluster, s.storages)
	qemu.Register(s.cluster, s.storages)
	lxc.Register(s.cluster, s.storages)
	s.backups = backup.Register(s.cluster, s.storages, qemu.BackupPlugin(s.storages), lxc.BackupPlugin(s.storages))
}
