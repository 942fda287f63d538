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
