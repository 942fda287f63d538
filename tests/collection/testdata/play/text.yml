---
- name: VM 100 has a name and a description that look like templates
  hosts: target
  gather_facts: false
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  tasks:
    - name: Replace the description
      idem.pve.vm: {vmid: 100, description: plain}
      register: replaced

    - name: Get a warning
      idem.pve.vm: {vmid: 100, name: another, state: absent}
      register: warned

    - name: Fail
      idem.pve.vm: {vmid: 100, state: absent}
      register: refused
      ignore_errors: true

    - name: Fail in the action plugin
      idem.pve.file: {storage: local, src: "{{ replaced.name }}", name: a.iso}
      register: missing
      ignore_errors: true

    - name: Send it back, with async
      idem.pve.vm: {name: copy, description: "{{ replaced.name }}"}
      async: 120
      poll: 1
      register: polled

    - name: Keep it in a fact
      ansible.builtin.set_fact:
        kept: "{{ replaced.name }}"

    - {name: Show the result, ansible.builtin.debug: {msg: "{{ replaced.name }}"}}
    - {name: Show the diff, ansible.builtin.debug: {msg: "{{ replaced.diff }}"}}
    - {name: Show the warning, ansible.builtin.debug: {msg: "{{ warned.warnings }}"}}
    - {name: Show the failure, ansible.builtin.debug: {msg: "{{ refused.msg }}"}}
    - {name: Show the plugin's failure, ansible.builtin.debug: {msg: "{{ missing.msg }}"}}
    - {name: Show the async result, ansible.builtin.debug: {msg: "{{ polled.diff }}"}}
    - {name: Show the fact, ansible.builtin.debug: {msg: "{{ kept }}"}}
