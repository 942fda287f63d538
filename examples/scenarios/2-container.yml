---
# The connection comes from the PROXMOX_* environment variables.
- name: Make a container with a mount of its own
  hosts: localhost
  gather_facts: false
  vars:
    disk_storage: local-lvm
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    bridge: vmbr0
  tasks:
    - name: The wiki exists and is stopped
      idem.pve.container:
        name: wiki
        state: stopped
        ostemplate: "{{ ostemplate }}"
        description: |
          # Team wiki

          Managed by Ansible: edits made here are overwritten.
          Pages are in /srv/wiki.
        rootfs: {storage: "{{ disk_storage }}", size: 8G}
        mounts:
          mp0: {storage: "{{ disk_storage }}", size: 4G, path: /srv/wiki}
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp}
