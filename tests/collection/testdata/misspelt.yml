---
- name: One correct task and four with a typo
  hosts: localhost
  tasks:
    - name: Correct
      idem.pve.vm:
        name: web
        memory: 2G
        tags: [web]
        disks:
          scsi0: {storage: local-lvm, size: 8G}

    - name: VM
      idem.pve.vm: {name: web, coers: 2}

    - name: Container
      idem.pve.container: {vmid: 100, hostnmae: wiki}

    - name: Disk
      idem.pve.disk: {guest: web, slot: scsi1, szie: 8G}

    - name: File
      idem.pve.file: {storage: local, src: tools.iso, chekcsum: "md5:0"}
