---
- name: VM 100 has a name, a snapshot and a backup whose texts look like templates
  hosts: target
  gather_facts: false
  vars_files: [vault.yml]
  module_defaults:
    group/idem.pve.all: "{{ pve | combine({'api_token_secret': vaulted_secret}) }}"
  tasks:
    - name: Read the guest, with async
      idem.pve.guest_info: {vmid: 100, details: [config, snapshots, backups]}
      async: 120
      poll: 1
      register: info

    - name: Replace the snapshot's description, in a loop
      idem.pve.snapshot: {guest: 100, name: "{{ item }}", description: plain}
      loop: [planted]
      register: described
      changed_when: described.diff is defined

    - name: Get a warning
      idem.pve.snapshot: {guest: 100, name: PLANTED, state: absent}
      register: warned

    - name: Find the backup by the notes that were read
      idem.pve.backup: {guest: 100, storage: local, notes: "{{ info.guests[0].backups[0].notes }}"}
      register: found
      failed_when: found is changed or found.volume != info.guests[0].backups[0].volume

    - name: No log
      idem.pve.backup: {guest: 100, storage: local, notes: "{{ 'hidden-by' }}-no-log"}
      no_log: true

    - name: No log, and a failure
      idem.pve.site:
        entries: [{snapshot: {guest: 100, name: quiet, description: "{{ 'hidden-by' }}-no-log", state: rollback}}]
      no_log: true
      ignore_errors: true

    - name: Send the text back in a site, with async
      idem.pve.site:
        entries:
          - vm: {name: copy, description: "{{ info.guests[0].config.description }}"}
          - snapshot: {guest: copy, name: first}
      async: 120
      poll: 1
      register: copied

    - name: Fail in a site
      idem.pve.site:
        entries: [{snapshot: {guest: 100, name: missing, state: rollback}}]
      register: refused
      ignore_errors: true

    - {name: Show the guest, ansible.builtin.debug: {msg: "{{ info.guests[0].config.description }}"}}
    - {name: Show the snapshots, ansible.builtin.debug: {msg: "{{ info.guests[0].snapshots }}"}}
    - {name: Show the backups, ansible.builtin.debug: {msg: "{{ info.guests[0].backups }}"}}
    - {name: Show the diff, ansible.builtin.debug: {msg: "{{ described.results[0].diff }}"}}
    - {name: Show the warning, ansible.builtin.debug: {msg: "{{ warned.warnings }}"}}
    - {name: Show the entries, ansible.builtin.debug: {msg: "{{ copied.entries }}"}}
    - {name: Show the failure, ansible.builtin.debug: {msg: "{{ refused.msg }}"}}
