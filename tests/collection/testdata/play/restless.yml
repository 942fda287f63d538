---
- name: A task that acts on every run
  hosts: target
  gather_facts: false
  tasks:
    - idem.pve.vm: {name: web, state: restarted}
