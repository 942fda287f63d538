- name: Have a VM to take snapshots of
  idem.pve.vm:
    name: wiki
    disks:
      scsi0: {storage: local-lvm, size: 8G}

- name: Take a snapshot before an upgrade
  idem.pve.snapshot:
    guest: wiki
    name: pre-upgrade
    description: before 13

- name: Take today's snapshot, and keep the newest three of the series
  idem.pve.snapshot:
    guest: wiki
    name: auto-20260101
    retain: {prefix: auto-, keep: 3}

- name: Go back to before the upgrade, also if the VM runs
  idem.pve.snapshot:
    guest: wiki
    name: pre-upgrade
    state: rollback
    allow: [restart]

- name: Delete the snapshot
  idem.pve.snapshot:
    guest: wiki
    name: pre-upgrade
    state: absent
