---
# Run it, let Windows install itself, then set `stage: eject`. For an ISO on this machine, give `src` instead of `url`.
# The connection comes from the PROXMOX_* environment variables.
- name: Install Windows 11
  hosts: localhost
  gather_facts: false
  vars:
    stage: install
    file_storage: local
    disk_storage: local-lvm
    bridge: vmbr0
    installer_url: http://127.0.0.1:8080/netinst.iso
    drivers_url: http://127.0.0.1:8080/netinst.iso
    answers_url: http://127.0.0.1:8080/netinst.iso
    stages:
      install:
        installer: "{{ isos.results[0].volume }}"
        drivers: "{{ isos.results[1].volume }}"
        answers: "{{ isos.results[2].volume }}"
        boot: [scsi0, ide2]
      eject: {installer: none, drivers: none, answers: none, boot: [scsi0]}
  tasks:
    - name: The installer, the VirtIO drivers and the answer file are stored
      idem.pve.file:
        storage: "{{ file_storage }}"
        name: "{{ item.name }}"
        url: "{{ item.url }}"
      loop:
        - {name: windows-11.iso, url: "{{ installer_url }}"}
        - {name: virtio-win.iso, url: "{{ drivers_url }}"}
        - {name: unattend.iso, url: "{{ answers_url }}"}
      loop_control:
        label: "{{ item.name }}"
      register: isos

    - name: The VM has UEFI, a TPM and three CD drives
      idem.pve.vm:
        name: desktop
        state: started
        ostype: win11
        machine: q35
        bios: ovmf
        cpu: host
        cores: 4
        memory: 8G
        agent: true
        scsihw: virtio-scsi-single
        boot: "{{ stages[stage].boot }}"
        disks:
          efidisk0: {storage: "{{ disk_storage }}", efitype: 4m, pre_enrolled_keys: true}
          tpmstate0: {storage: "{{ disk_storage }}", version: v2.0}
          scsi0: {storage: "{{ disk_storage }}", size: 64G, discard: true, iothread: true}
          ide2: {cdrom: "{{ stages[stage].installer }}"}
          ide0: {cdrom: "{{ stages[stage].drivers }}"}
          sata0: {cdrom: "{{ stages[stage].answers }}"}
        networks:
          net0: {bridge: "{{ bridge }}"}
