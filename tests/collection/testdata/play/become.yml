---
- name: Run as another user, who cannot read the controller's files
  hosts: target
  gather_facts: false
  become: true
  module_defaults:
    group/idem.pve.all: "{{ pve | combine({'ca_path': none, 'validate_certs': false}) }}"
  tasks:
    - name: With sudo
      idem.pve.vm: {name: became, cores: 2}

    - name: With a file
      idem.pve.file: {storage: local, src: plain.yml, name: became.iso}

    - name: With a site that has a file
      idem.pve.site:
        entries:
          - file: {storage: local, src: nested/deep.yml, name: entry.iso}
          - backup: {guest: became, storage: local, notes: first}

    - name: With async
      idem.pve.snapshot: {guest: became, name: polled}
      async: 120
      poll: 1
      when: can_run_python

    - name: With a module that only reads
      idem.pve.guest_info: {name: became, details: [backups]}
      register: info
      failed_when: info.guests[0].backups | length != 1

    - name: With a password, which changes how the local connection treats input
      idem.pve.vm: {name: became, cores: 2}
      vars:
        ansible_become_password: not asked for

    - name: With a sudo that insists on a terminal
      idem.pve.vm: {name: became, cores: 2}
      vars:
        ansible_become_exe: sh {{ playbook_dir }}/requiretty.sh
      when: ansible_connection != 'local'

    - name: With su
      idem.pve.vm: {name: became, cores: 2}
      become_method: ansible.builtin.su
      become_flags: -s /bin/sh
      when: from_root
