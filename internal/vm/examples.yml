- name: Make a template with a disk, a network and cloud-init
  idem.pve.vm:
    name: base
    template: true
    memory: 1G
    agent: true
    scsihw: virtio-scsi-single
    disks:
      scsi0: {storage: local-lvm, size: 8G, iothread: true, discard: true}
    networks:
      net0: {bridge: vmbr0}
    cloud_init:
      storage: local-lvm

- name: Clone it, configure the clone, start it and wait for its address
  idem.pve.vm:
    name: web
    clone: {source: base, full: true}
    state: started
    cores: 2
    memory: 2G
    tags: [prod, web]
    disks:
      scsi0: {size: 20G}
    networks:
      net0: {tag: 20}
    cloud_init:
      user: admin
      ipconfig:
        net0: {ip: dhcp}
    wait_for_ip: true

- name: Add cores and drop the VLAN tag, with a restart only if one is needed
  idem.pve.vm:
    name: web
    cores: 4
    unset: [networks.net0.tag]
    allow: [restart]

- name: Put it under HA, and let only SSH and the web in
  idem.pve.vm:
    name: web
    ha: {max_restart: 2}
    networks:
      net0: {firewall: true}
    firewall:
      enable: true
      rules:
        - {type: in, action: ACCEPT, macro: SSH}
        - {type: in, action: ACCEPT, proto: tcp, dport: [80, 443]}

- name: Back it up
  idem.pve.backup: {guest: web, storage: local, max_age: 24h}
  register: backup

- name: Restore a copy beside its original, with its NIC down
  idem.pve.vm:
    name: web-drill
    restore: {archive: "{{ backup.volume }}", unique: true}
    networks:
      net0: {link_down: true}
    state: started

- name: Remove the VM and its disks
  idem.pve.vm:
    name: web
    state: absent
