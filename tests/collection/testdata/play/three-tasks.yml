---
- name: Three tasks
  hosts: target
  gather_facts: false
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  tasks:
    - idem.pve.vm: {name: web}
    - idem.pve.disk: {guest: web, slot: scsi0, storage: local-lvm, size: 1G}
    - idem.pve.container: {name: old, state: absent}
