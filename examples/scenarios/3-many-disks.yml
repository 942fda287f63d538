---
# Disks are known by slot: the order of the list means nothing, and a new entry touches its slot alone.
# The connection comes from the PROXMOX_* environment variables.
- name: Make a VM and a template with six disks each
  hosts: localhost
  gather_facts: false
  vars:
    disk_storage: local-lvm
    qcow2_storage: nfs
  tasks:
    - name: The VM has disks on three buses and two storages
      idem.pve.vm:
        name: warehouse
        memory: 4G
        scsihw: virtio-scsi-single
        disks: &six_disks
          - {slot: scsi0, storage: "{{ disk_storage }}", size: 8G, iothread: true, discard: true, ssd: true}
          - {slot: scsi1, storage: "{{ disk_storage }}", size: 4G, iothread: true, discard: true}
          - {slot: scsi3, storage: "{{ qcow2_storage }}", size: 2G, format: qcow2}
          - {slot: virtio0, storage: "{{ disk_storage }}", size: 2G, iothread: true}
          - {slot: virtio1, storage: "{{ qcow2_storage }}", size: 1G, format: raw, discard: true}
          - {slot: sata0, storage: "{{ qcow2_storage }}", size: 1G, format: qcow2, ssd: true}

    - name: The template has the same layout
      idem.pve.vm:
        name: warehouse-template
        template: true
        memory: 4G
        scsihw: virtio-scsi-single
        disks: *six_disks
