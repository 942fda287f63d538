---
# `stage: serve` makes the guests, or finds them wherever HA has put them. `stage: drain` moves them to the spare node,
# and `stage: retire` destroys them. Put them under HA with `ha: true`; the tasks are the same either way.
# The connection comes from the PROXMOX_* environment variables.
- name: Run, move and retire guests in a cluster
  hosts: localhost
  gather_facts: false
  vars:
    stage: serve
    home_node: pve1
    spare_node: pve2
    shared_storage: nfs
    local_storage: local-lvm
    bridge: vmbr0
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    stages:
      serve: {state: started, protection: true, node: "{{ home_node }}", migrate: false}
      drain: {state: started, protection: true, node: "{{ spare_node }}", migrate: true}
      retire: {state: absent, protection: false, node: "{{ spare_node }}", migrate: false}
  tasks:
    - name: The VM migrates live
      idem.pve.vm:
        name: shop
        state: "{{ stages[stage].state }}"
        protection: "{{ stages[stage].protection }}"
        node: "{{ stages[stage].node }}"
        migrate: "{{ stages[stage].migrate }}"
        memory: 2G
        disks:
          scsi0: {storage: "{{ shared_storage }}", size: 16G}
        networks:
          net0: {bridge: "{{ bridge }}"}

    - name: The container is restarted to migrate, and takes its local volume along
      idem.pve.container:
        name: cache
        state: "{{ stages[stage].state }}"
        protection: "{{ stages[stage].protection }}"
        node: "{{ stages[stage].node }}"
        migrate: "{{ stages[stage].migrate }}"
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ local_storage }}", size: 4G}
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp}
        allow: [restart]
