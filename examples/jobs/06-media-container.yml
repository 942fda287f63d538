---
# Needs PVE 8.1. Devices, host folders and keyctl are for root@pam alone, and no token counts:
# set PROXMOX_HOST, PROXMOX_USER=root@pam and PROXMOX_PASSWORD, and no PROXMOX_TOKEN_*.
- name: Give an unprivileged container the GPU and a host folder
  hosts: localhost
  gather_facts: false
  vars:
    file_storage: local
    disk_storage: local-lvm
    bridge: vmbr0
    media_folder: /tank/media
    render_gid: 104  # of the group `render` inside the container
    ssh_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGl08L0wFlX81ekv2M8aNnectawgedwYEqQcMKc38zWE replace-me
  tasks:
    - name: The template is stored
      idem.pve.file:
        storage: "{{ file_storage }}"
        appliance: debian-12-standard
      register: debian

    - name: The media server runs
      idem.pve.container:
        name: media
        state: started
        onboot: true
        ostemplate: "{{ debian.volume }}"
        ssh_keys: ["{{ ssh_key }}"]
        unprivileged: true
        cores: 4
        memory: 4G
        features: {nesting: true, keyctl: true}
        rootfs: {storage: "{{ disk_storage }}", size: 8G}
        mounts:
          mp0: {bind: "{{ media_folder }}", path: /media}
        dev:
          dev0: {path: /dev/dri/renderD128, gid: "{{ render_gid }}"}
        networks:
          net0: {name: eth0, bridge: "{{ bridge }}", ip: dhcp}
        wait_for_ip: true
      register: media

    - name: It is in the inventory
      ansible.builtin.add_host:
        name: "{{ media.name }}"
        ansible_host: "{{ media.ip_addresses[0] }}"
        ansible_user: root
      changed_when: false
