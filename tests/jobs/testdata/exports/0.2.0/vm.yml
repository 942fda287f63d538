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
