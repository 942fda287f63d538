- name: Keep data in a stopped, protected container
  idem.pve.container:
    name: data
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    protection: true
    rootfs: {storage: local-lvm, size: 1G}
    mounts:
      mp0: {storage: local-lvm, size: 8G, path: /data}

- name: Run a container that borrows that volume
  idem.pve.container:
    name: app
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    state: started
    cores: 2
    memory: 1G
    features: {nesting: true}
    rootfs: {storage: local-lvm, size: 4G}
    networks:
      net0: {bridge: vmbr0, ip: dhcp}
    mounts:
      mp0:
        from: {guest: data, slot: mp0}
        path: /srv
    wait_for_ip: true

- name: Give it the TUN device by raw lines, which go by SSH
  idem.pve.container:
    name: app
    allow: [restart]
    lxc:
      cgroup2.devices.allow: c 10:200 rwm
      mount.entry: /dev/net/tun dev/net/tun none bind,create=file

- name: Remove it; the borrowed volume stays
  idem.pve.container:
    name: app
    state: absent
