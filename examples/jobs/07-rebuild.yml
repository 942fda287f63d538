---
# `stage: first` makes db-1 with an empty data volume. To rebuild, set `successor` to a new name, `predecessor` to the
# one in use, and `stage: hand_over`. Once the successor works, `stage: retire` destroys the predecessor.
# A run that was cut off is finished by the next. The connection comes from the PROXMOX_* environment variables.
- name: Rebuild a container and keep its data and its MAC
  hosts: localhost
  gather_facts: false
  vars:
    stage: first
    predecessor: db-1
    successor: db-2
    disk_storage: local-lvm
    bridge: vmbr0
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    mac: "BC:24:11:00:07:01"
    stages:
      first:
        name: "{{ predecessor }}"
        data: {storage: "{{ disk_storage }}", size: 8G, path: /var/lib/data, backup: true}
      hand_over: &successor
        name: "{{ successor }}"
        data: {take_from: {guest: "{{ predecessor }}", slot: mp0}, path: /var/lib/data, backup: true}
      retire: *successor
  tasks:
    - name: The predecessor is stopped, and stays so
      idem.pve.container:
        name: "{{ predecessor }}"
        create: false
        state: stopped
        onboot: false
      when: stage == 'hand_over'

    - name: The container in use owns the data
      idem.pve.container:
        name: "{{ stages[stage].name }}"
        state: started
        onboot: true
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ disk_storage }}", size: 4G}
        mounts:
          mp0: "{{ stages[stage].data }}"
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp, mac: "{{ mac }}"}

    # Last, so that it is never reached while the predecessor has the data.
    - name: The predecessor is gone
      idem.pve.container:
        name: "{{ predecessor }}"
        state: absent
      when: stage == 'retire'
