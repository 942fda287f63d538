---
# The connection comes from the PROXMOX_* environment variables.
- name: Split a VM's space into a boot disk and a swap disk
  hosts: localhost
  gather_facts: false
  vars:
    disk_storage: local-lvm
    total_mib: 25600
    swap_mib: 512
  tasks:
    - name: The VM exists
      idem.pve.vm:
        name: builder
        memory: 1G
        boot: {order: [scsi0]}

    - name: The boot disk has all but the swap
      idem.pve.disk:
        guest: builder
        slot: scsi0
        storage: "{{ disk_storage }}"
        size: "{{ total_mib - swap_mib }}M"

    - name: The swap disk is left out of backups
      idem.pve.disk:
        guest: builder
        slot: scsi1
        storage: "{{ disk_storage }}"
        size: "{{ swap_mib }}M"
        backup: false
