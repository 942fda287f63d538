- name: Have a VM to add disks to
  idem.pve.vm:
    name: db
    disks:
      scsi0: {storage: local-lvm, size: 8G}

- name: Add a data disk, or grow it
  idem.pve.disk:
    guest: db
    slot: scsi1
    storage: local-lvm
    size: 100G
    discard: true

- name: Move it to another storage
  idem.pve.disk:
    guest: db
    slot: scsi1
    storage: nfs

- name: Detach it and keep its data
  idem.pve.disk:
    guest: db
    slot: scsi1
    state: detached
