---
# Raw lines are written on the node, so beside an API token this needs root's SSH login: set the PROXMOX_* and PROXMOX_SSH_* variables.
# The node must let root map its group `render`: with that group's ID as 993, /etc/subgid needs the line `root:993:1`.
- name: Give an unprivileged container the GPU through an ID map
  hosts: localhost
  gather_facts: false
  vars:
    disk_storage: local-lvm
    bridge: vmbr0
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    node_render_gid: 993  # `getent group render` on the node
  tasks:
    - name: The transcoder runs
      idem.pve.container:
        name: transcoder
        state: started
        allow: [restart]
        ostemplate: "{{ ostemplate }}"
        unprivileged: true
        rootfs: {storage: "{{ disk_storage }}", size: 8G}
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp}
        lxc:
          # Group 104, which is `render` inside, is the node's. All other IDs keep PVE's default map.
          idmap:
            - u 0 100000 65536
            - g 0 100000 104
            - g 104 {{ node_render_gid }} 1
            - g 105 100105 65431
          cgroup2.devices.allow: c 226:128 rwm
          mount.entry: /dev/dri/renderD128 dev/dri/renderD128 none bind,optional,create=file
