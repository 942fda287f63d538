---
# `stage: drill` restores a copy of `shop` from a backup of the last day, and boots it beside the original with its NIC down.
# Look at its console, and then `stage: clean_up` destroys the copy. The connection comes from the PROXMOX_* environment variables.
- name: Prove that a backup can be restored
  hosts: localhost
  gather_facts: false
  vars:
    stage: drill
    backup_storage: local
    disk_storage: local-lvm
    bridge: vmbr0
  tasks:
    - name: The original runs
      idem.pve.vm:
        name: shop
        state: started
        onboot: true
        disks:
          scsi0: {storage: "{{ disk_storage }}", size: 8G}
        networks:
          net0: {model: virtio, bridge: "{{ bridge }}"}

    - name: It has a backup of the last day
      idem.pve.backup:
        guest: shop
        storage: "{{ backup_storage }}"
        max_age: 24h
      register: backup
      when: stage == 'drill'

    # The copy has the original's IP address, so it must never reach the network, nor start with the node.
    - name: A copy runs from that backup, with its NIC down
      idem.pve.vm:
        name: shop-drill
        state: started
        restore: {archive: "{{ backup.volume }}", storage: "{{ disk_storage }}", unique: true}
        onboot: false
        networks:
          net0: {link_down: true}
      when: stage == 'drill'

    - name: The copy is gone
      idem.pve.vm:
        name: shop-drill
        state: absent
        allow: [force_stop]
      when: stage == 'clean_up'
