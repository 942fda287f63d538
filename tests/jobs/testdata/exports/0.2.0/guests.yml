# The requests that make the guests of which the other files here are the exports. Nothing is left to chance,
# so MACs and UUIDs are given. Never edit the exports: people have files like them.
- POST /pools: {poolid: production}
- POST /cluster/mapping/pci: {id: gpu, map: "node=pve1,id=10de:2204,path=0000:01:00.0"}
- POST /nodes/pve1/qemu:
    vmid: 100
    name: web
    pool: production
    description: "  a: {{ b }}\n\t# c\n- 'd\" é"
    tags: no;007;1.10;web
    onboot: 1
    startup: order=2,up=30,down=60
    hookscript: local:snippets/a.yml
    cores: 4
    sockets: 2
    vcpus: 6
    cpulimit: 1.5
    cpuunits: 200
    cpu: host,flags=+aes;-pcid,hidden=1
    memory: 4096
    balloon: 1024
    shares: 500
    ostype: l26
    scsihw: virtio-scsi-single
    hotplug: disk,network,usb
    agent: 1,fstrim_cloned_disks=1
    boot: order=scsi0;net0
    serial0: socket
    vga: serial0
    scsi0: local-lvm:8,discard=on,ssd=1,iothread=1,serial=boot,mbps_rd=100,iops_wr=500
    scsi1: nfs:2,format=qcow2,backup=0,cache=writeback,replicate=0,aio=threads
    scsi10: local-lvm:0.5,wwn=0x5000c50015ea71ac,vendor=acme,product=disk
    virtio0: local-lvm:1,ro=1,rerror=stop,werror=stop
    ide2: local-lvm:cloudinit
    net0: virtio=BC:24:11:00:01:00,bridge=vmbr0,tag=20,firewall=1,mtu=1400,queues=2
    net1: e1000=12:34:56:12:34:56,bridge=vmbr0,trunks=10;20,link_down=1,rate=12.5
    ciuser: "0x10"
    cipassword: not-exported
    ciupgrade: 0
    citype: nocloud
    cicustom: vendor=local:snippets/a.yml
    nameserver: 192.0.2.53 192.0.2.54
    searchdomain: example.org
    sshkeys: ssh-ed25519%20AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl%20a%40example
    ipconfig0: ip=192.0.2.10/24,gw=192.0.2.1,ip6=2001:db8::a/64,gw6=2001:db8::1
    ipconfig1: ip=dhcp,ip6=auto
    smbios1: uuid=11111111-2222-3333-4444-000000000100
    vmgenid: 21111111-2222-3333-4444-000000000100
- POST /nodes/pve1/qemu/100/status/start: {}
- PUT /nodes/pve1/qemu/100/config: {keyboard: "no"} # pending
- POST /nodes/pve1/qemu:
    vmid: 101
    name: windows
    ostype: win11
    cores: 2
    bios: ovmf
    machine: pc-q35-9.0,viommu=intel
    efidisk0: local-lvm:1,efitype=4m,pre-enrolled-keys=1
    tpmstate0: local-lvm:1,version=v2.0
    sata0: local-lvm:2
    ide0: local:iso/debian-12.iso,media=cdrom
    ide1: none,media=cdrom
    ide3: cdrom,media=cdrom
    usb0: host=1234:5678,usb3=1
    usb1: spice
    hostpci0: mapping=gpu,pcie=1,x-vga=1
    hostpci1: 0000:02:00.0,rombar=0,vendor-id=0x10de
    audio0: device=AC97,driver=none
    rng0: source=/dev/urandom,max_bytes=2048
    watchdog: model=i6300esb,action=reset
    ivshmem: size=32,name=shared
    vga: qxl,memory=32
    spice_enhancements: foldersharing=1,videostreaming=all
    numa: 1
    numa0: cpus=0-1,memory=512,hostnodes=0,policy=bind
    affinity: 0-3,8
    localtime: 1
    tablet: 0
    hotplug: 0
    startdate: 2025-06-17
    migrate_downtime: 0.5
    args: "-fw_cfg 'a: b' #c"
    protection: 1
    smbios1: uuid=11111111-2222-3333-4444-000000000101,serial=YSxi,product=w5w=,base64=1
    vmgenid: 0
- POST /nodes/pve1/qemu:
    vmid: 102
    name: 1e3
    cores: 2
    scsi0: local-lvm:1
    scsi1: local-lvm:1
    virtio3: nfs:100/vm-100-disk-0.qcow2,ro=1
    smbios1: uuid=11111111-2222-3333-4444-000000000102
    vmgenid: 0
- PUT /nodes/pve1/qemu/102/config: {delete: scsi1} # leaves unused0
- PUT /nodes/pve1/qemu/102/resize: {disk: scsi0, size: 2.1G}
- POST /nodes/pve2/qemu: {vmid: 103, name: web, cores: 2, smbios1: uuid=11111111-2222-3333-4444-000000000103, vmgenid: 0}
- POST /nodes/pve2/qemu: {vmid: 104, cores: 2, smbios1: uuid=11111111-2222-3333-4444-000000000104, vmgenid: 0}
- POST /cluster/ha/resources: {sid: "vm:104", state: stopped}
- POST /nodes/pve1/qemu: {vmid: 900, name: base, cores: 2, scsi0: "nfs:1,format=qcow2", smbios1: uuid=11111111-2222-3333-4444-000000000900, vmgenid: 0}
- POST /nodes/pve1/qemu/900/template: {}
- POST /nodes/pve1/qemu/900/clone: {newid: 105, name: linked}
- PUT /nodes/pve1/qemu/105/config: {smbios1: uuid=11111111-2222-3333-4444-000000000105, vmgenid: 0}
- POST /nodes/pve1/lxc:
    vmid: 200
    ostemplate: &debian local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    hostname: app
    pool: production
    description: "two\nlines"
    tags: app;prod
    unprivileged: 1
    onboot: 1
    startup: order=1
    cores: 2
    cpulimit: 0.5
    memory: 1024
    swap: 0
    timezone: Europe/Vienna
    nameserver: 192.0.2.53
    searchdomain: example.org
    features: nesting=1,keyctl=1
    cmode: shell
    tty: 1
    env: "MODE=a b\0PORT=80"
    rootfs: local-lvm:2,mountoptions=noatime;nodev
    mp0: local-lvm:1,mp=/srv/a b,backup=1,acl=1
    mp1: /srv/media,mp=/media,ro=1,shared=1
    mp10: nfs:1,mp=/data,replicate=0
    dev0: /dev/fuse,mode=0660,gid=44
    net0: name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:02:00,ip=192.0.2.20/24,gw=192.0.2.1,ip6=auto,tag=20,firewall=1
    net1: name=lan0,bridge=vmbr0,hwaddr=BC:24:11:00:02:01,ip=dhcp,mtu=1400,rate=10
- POST /nodes/pve1/lxc:
    vmid: 201
    ostemplate: *debian
    hostname: "null"
    cores: 2
    rootfs: local-lvm:1
    mp0: local-lvm:vm-200-disk-1,mp=/shared
    env: DB_PASSWORD=not-exported
    start: 1
- POST /nodes/pve1/lxc:
    vmid: 901
    ostemplate: *debian
    hostname: base
    cores: 2
    unprivileged: 0
    features: mount=nfs;cifs
    timezone: host
    rootfs: local-lvm:1
    mp0: local-lvm:1,mp=/a,quota=1
- POST /nodes/pve1/lxc/901/template: {}
- POST /nodes/pve1/lxc/901/clone: {newid: 202, hostname: linked}
- POST /cluster/ha/resources: {sid: "vm:100", state: started, max_restart: 2, max_relocate: 0, failback: 0, comment: "shop: #1"}
- POST /nodes/pve1/qemu/100/firewall/aliases: {name: db, cidr: 192.0.2.5, comment: database}
- POST /nodes/pve1/qemu/100/firewall/ipset: {name: admins}
- POST /nodes/pve1/qemu/100/firewall/ipset/admins: {cidr: 192.0.2.0/24}
- POST /nodes/pve1/qemu/100/firewall/ipset/admins: {cidr: 192.0.2.9, nomatch: 1, comment: printer}
- POST /nodes/pve1/qemu/100/firewall/ipset/admins: {cidr: "2001:db8::/64"}
- POST /nodes/pve1/qemu/100/firewall/rules: {type: out, action: DROP, dest: db, log: info}
- POST /nodes/pve1/qemu/100/firewall/rules: {type: in, action: ACCEPT, enable: 1, proto: tcp, dport: "80,443,8000:8010", iface: net0, comment: web}
- POST /nodes/pve1/qemu/100/firewall/rules: {type: in, action: ACCEPT, enable: 1, macro: SSH, source: +admins}
- PUT /nodes/pve1/qemu/100/firewall/options: {enable: 1, policy_in: REJECT, ipfilter: 1, log_level_in: info}
- POST /nodes/pve1/lxc/200/firewall/rules: {type: in, action: ACCEPT, enable: 1, proto: icmp, icmp-type: echo-request}
- EDIT 200:
    lines: |-
      lxc.idmap: u 0 100000 65536
      lxc.idmap: g 0 100000 65536
      lxc.cgroup2.devices.allow: c 226:128 rwm
