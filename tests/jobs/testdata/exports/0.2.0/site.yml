- vm:
    # TODO clone: a new VM's disks are empty; give the source to clone, or `import_from` in a disk
    # TODO cloud_init.password: a secret, which is not exported
    name: web
    vmid: 100
    state: started
    pool: production
    firewall:
      enable: true
      policy_in: REJECT
      ipfilter: true
      log_level_in: info
      aliases:
        db: 192.0.2.5
      ipsets:
        admins: ['!192.0.2.9', 192.0.2.0/24, '2001:db8::/64']
      rules:
        - {type: in, action: ACCEPT, macro: SSH, source: +admins}
        - {type: in, action: ACCEPT, iface: net0, proto: tcp, dport: [80, 443, '8000:8010'], comment: web}
        - {type: out, action: DROP, dest: db, log: info, enable: false}
    ha:
      max_restart: 2
      max_relocate: 0
      failback: false
      comment: 'shop: #1'
    node: pve1
    disks:
      scsi0: {storage: local-lvm, size: 8G, discard: "on", ssd: true, iothread: true, serial: boot, mbps_rd: 100, iops_wr: 500}
      scsi1: {storage: nfs, size: 2G, format: qcow2, cache: writeback, aio: threads, backup: false, replicate: false}
      scsi10: {storage: local-lvm, size: 512M, wwn: "0x5000c50015ea71ac", vendor: acme, product: disk}
      virtio0: {storage: local-lvm, size: 1G, ro: true, rerror: stop, werror: stop}
    description: "  a: {{ b }}\n\t# c\n- 'd\" é"
    tags: ["007", "1.10", "no", web]
    onboot: true
    startup: {order: 2, up: 30, down: 60}
    hookscript: local:snippets/a.yml
    cores: 4
    sockets: 2
    vcpus: 6
    cpu: {cputype: host, flags: [+aes, -pcid], hidden: true}
    cpulimit: 1.5
    cpuunits: 200
    memory: 4096
    balloon: 1024
    shares: 500
    boot: {order: [scsi0, net0]}
    ostype: l26
    agent: {enabled: true, fstrim_cloned_disks: true}
    scsihw: virtio-scsi-single
    hotplug: [disk, network, usb]
    smbios1: {uuid: 11111111-2222-3333-4444-000000000100}
    networks:
      net0: {bridge: vmbr0, tag: 20, firewall: true, model: virtio, mac: 'BC:24:11:00:01:00', mtu: 1400, queues: 2}
      net1: {bridge: vmbr0, link_down: true, rate: 12.5, model: e1000, mac: "12:34:56:12:34:56", trunks: ["10", "20"]}
    cloud_init:
      storage: local-lvm
      slot: ide2
      user: "0x10"
      ssh_keys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl a@example
      ipconfig:
        net0: {ip: 192.0.2.10/24, gw: 192.0.2.1, ip6: '2001:db8::a/64', gw6: '2001:db8::1'}
        net1: {ip: dhcp, ip6: auto}
      nameservers: [192.0.2.53, 192.0.2.54]
      searchdomain: [example.org]
      upgrade: false
      type: nocloud
      vendor_data: local:snippets/a.yml
    vga: {type: serial0}
    keyboard: "no"
    serial:
      serial0: {device: socket}

- vm:
    # TODO clone: a new VM's disks are empty; give the source to clone, or `import_from` in a disk
    name: windows
    vmid: 101
    node: pve1
    disks:
      efidisk0: {storage: local-lvm, efitype: 4m, pre_enrolled_keys: true}
      ide0: {cdrom: 'local:iso/debian-12.iso'}
      ide1: {cdrom: none}
      ide3: {cdrom: cdrom}
      sata0: {storage: local-lvm, size: 2G}
      tpmstate0: {storage: local-lvm, version: v2.0}
    protection: true
    cores: 2
    affinity: [0-3, "8"]
    numa: true
    numa_nodes:
      numa0: {cpus: [0-1], memory: 512, hostnodes: ["0"], policy: bind}
    boot: {order: [sata0, ide0]}
    bios: ovmf
    ostype: win11
    machine: {type: pc-q35-9.0, viommu: intel}
    hotplug: false
    localtime: true
    startdate: "2025-06-17"
    smbios1: {uuid: 11111111-2222-3333-4444-000000000101, product: w5w=, serial: YSxi, base64: true}
    vmgenid: "0"
    args: '-fw_cfg ''a: b'' #c'
    vga: {type: qxl, memory: 32}
    tablet: false
    spice_enhancements: {foldersharing: true, videostreaming: all}
    audio0: {device: AC97, driver: none}
    rng0: {source: /dev/urandom, max_bytes: 2048}
    watchdog: {model: i6300esb, action: reset}
    ivshmem: {size: 32, name: shared}
    usb:
      usb0: {host: '1234:5678', usb3: true}
      usb1: {host: spice}
    hostpci:
      hostpci0: {mapping: gpu, pcie: true, x_vga: true}
      hostpci1: {host: ["0000:02:00.0"], rombar: false, vendor_id: "0x10de"}
    migrate_downtime: 0.5

- vm:
    # TODO clone: a new VM's disks are empty; give the source to clone, or `import_from` in a disk
    # TODO disks.unused0: left out because local-lvm:vm-102-disk-1 is detached, and a task cannot make a volume so
    name: "1e3"
    vmid: 102
    node: pve1
    disks:
      scsi0: {storage: local-lvm, size: 2254857830B}
      virtio3: {from: {guest: 100, slot: scsi1}, ro: true}
    cores: 2
    boot: {order: [scsi0]}
    smbios1: {uuid: 11111111-2222-3333-4444-000000000102}
    vmgenid: "0"

- vm:
    name: web
    vmid: 103
    node: pve2
    cores: 2
    smbios1: {uuid: 11111111-2222-3333-4444-000000000103}
    vmgenid: "0"

- vm:
    vmid: 104
    ha: true
    node: pve2
    cores: 2
    smbios1: {uuid: 11111111-2222-3333-4444-000000000104}
    vmgenid: "0"

- vm:
    # TODO clone: a new VM's disks are empty; give the source to clone, or `import_from` in a disk
    name: linked
    vmid: 105
    node: pve1
    disks:
      scsi0: {storage: nfs, size: 1G, format: qcow2}
    cores: 2
    boot: {order: [scsi0]}
    smbios1: {uuid: 11111111-2222-3333-4444-000000000105}
    vmgenid: "0"

- vm:
    # TODO clone: a new VM's disks are empty; give the source to clone, or `import_from` in a disk
    name: base
    vmid: 900
    node: pve1
    disks:
      scsi0: {storage: nfs, size: 1G, format: qcow2}
    template: true
    cores: 2
    boot: {order: [scsi0]}
    smbios1: {uuid: 11111111-2222-3333-4444-000000000900}
    vmgenid: "0"

- container:
    # TODO env: left out because it may hold secrets
    # TODO ostemplate: the template to create it from, which PVE does not record
    name: app
    vmid: 200
    pool: production
    lxc:
      cgroup2.devices.allow: c 226:128 rwm
      idmap:
        - u 0 100000 65536
        - g 0 100000 65536
    firewall:
      rules:
        - {type: in, action: ACCEPT, proto: icmp, icmp_type: echo-request}
    node: pve1
    rootfs: {storage: local-lvm, size: 2G, mountoptions: [noatime, nodev]}
    mounts:
      mp0: {storage: local-lvm, size: 1G, path: /srv/a b, backup: true, acl: true}
      mp1: {bind: /srv/media, path: /media, ro: true, shared: true}
      mp10: {storage: nfs, size: 1G, path: /data, replicate: false}
    unprivileged: true
    description: |-
      two
      lines
    tags: [app, prod]
    onboot: true
    startup: {order: 1}
    cores: 2
    cpulimit: 0.5
    memory: 1024
    swap: 0
    networks:
      net0: {name: eth0, bridge: vmbr0, tag: 20, firewall: true, ip: 192.0.2.20/24, gw: 192.0.2.1, ip6: auto, mac: 'BC:24:11:00:02:00', type: veth}
      net1: {name: lan0, bridge: vmbr0, rate: 10, ip: dhcp, mac: 'BC:24:11:00:02:01', mtu: 1400, type: veth}
    nameservers: [192.0.2.53]
    searchdomain: [example.org]
    features: {nesting: true, keyctl: true}
    dev:
      dev0: {path: /dev/fuse, mode: "0660", gid: 44}
    timezone: Europe/Vienna
    ostype: debian
    arch: amd64
    tty: 1
    cmode: shell

- container:
    # TODO env: left out because it may hold secrets
    # TODO ostemplate: the template to create it from, which PVE does not record
    name: "null"
    vmid: 201
    state: started
    node: pve1
    rootfs: {storage: local-lvm, size: 1G}
    mounts:
      mp0: {from: {guest: 200, slot: mp0}, path: /shared}
    unprivileged: true
    cores: 2
    memory: 512
    swap: 512
    ostype: debian
    arch: amd64

- container:
    # TODO ostemplate: the template to create it from, which PVE does not record
    name: linked
    vmid: 202
    node: pve1
    rootfs: {storage: local-lvm, size: 1G}
    mounts:
      mp0: {storage: local-lvm, size: 1G, path: /a, quota: true}
    unprivileged: false
    cores: 2
    memory: 512
    swap: 512
    features: {mount: [cifs, nfs]}
    timezone: host
    ostype: debian
    arch: amd64

- container:
    # TODO ostemplate: the template to create it from, which PVE does not record
    name: base
    vmid: 901
    node: pve1
    rootfs: {storage: local-lvm, size: 1G}
    mounts:
      mp0: {storage: local-lvm, size: 1G, path: /a, quota: true}
    unprivileged: false
    template: true
    cores: 2
    memory: 512
    swap: 512
    features: {mount: [cifs, nfs]}
    timezone: host
    ostype: debian
    arch: amd64
