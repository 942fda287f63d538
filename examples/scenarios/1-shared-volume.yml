---
# The data lives in a container that never runs, so the workload can be removed and rebuilt at will.
# The connection comes from the PROXMOX_* environment variables.
- name: Keep a database's volume apart from the container that uses it
  hosts: localhost
  gather_facts: false
  vars:
    disk_storage: local-lvm
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    bridge: vmbr0
  tasks:
    - name: A stopped, protected container owns the volume
      idem.pve.container:
        name: data
        state: stopped
        protection: true
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ disk_storage }}", size: 1G}
        mounts:
          mp0: {storage: "{{ disk_storage }}", size: 1G, path: /mnt/data}
      register: data

    - name: The workload borrows it
      idem.pve.container:
        name: workload
        state: started
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ disk_storage }}", size: 1G}
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp}
        mounts:
          mp0: {volume: "{{ data.mounts.mp0.volume }}", path: /mnt/mysql-data}
