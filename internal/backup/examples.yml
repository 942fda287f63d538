- name: Have a VM to back up
  idem.pve.vm:
    name: shop
    disks:
      scsi0: {storage: local-lvm, size: 8G}

- name: Back it up once, before an upgrade
  idem.pve.backup:
    guest: shop
    storage: local
    notes: before 13
    protected: true
  register: backup

- name: Have a backup of the last day, and keep three of them
  idem.pve.backup:
    guest: shop
    storage: local
    notes: daily
    max_age: 24h
    keep: 3
  register: daily

- name: Delete a backup
  idem.pve.backup:
    volume: "{{ daily.volume }}"
    state: absent
