---
- name: YAML has values that JSON lacks
  hosts: target
  gather_facts: false
  ignore_errors: true
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  tasks:
    - idem.pve.file: {storage: local, name: a.yml, content: !!binary AP/+gA==}
    - idem.pve.vm: {name: web, cpulimit: .inf}
    - idem.pve.vm: {name: web, disks: {2024-02-29: {size: 1G}}}
