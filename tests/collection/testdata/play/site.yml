---
- name: A whole site is one task
  hosts: target
  gather_facts: false
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  vars:
    guests:
      - vm:
          name: web
          cores: "{{ 1 + 1 }}"
          onboot: "{{ omit }}"
          cloud_init: {storage: local-lvm, user_data: "local:snippets/vaulted.yml", password: MARKED-password}
      - file: {storage: local, content_type: snippets, src: vaulted.yml}
      - idem.pve.file: {storage: local, content_type: snippets, src: plain.yml}
  tasks:
    - name: Entries from a variable
      idem.pve.site:
        entries: "{{ guests }}"
      register: fleet

    - name: Entries as text
      idem.pve.site: 'entries=[{"file":{"storage":"local","content_type":"snippets","src":"nested/deep.yml"}}]'

    - name: A vaulted source under a key in other letters
      idem.pve.site:
        entries:
          - File: {storage: local, content_type: snippets, name: capital.yml, Src: vaulted.yml}
          - File: {storage: local, content_type: snippets, Src: gone.yml, State: absent}

    - name: A source that is not there
      idem.pve.site:
        entries:
          - vm: {name: never}
          - file: {storage: local, src: missing.iso}
      register: missing
      ignore_errors: true

    - name: The results are in the order given
      ansible.builtin.assert:
        that:
          - fleet.entries | map(attribute='module') | list == ['vm', 'file', 'file']
          - fleet.entries[1].volume == 'local:snippets/vaulted.yml'
          - "ansible_check_mode or 'entry 2: src: the controller has no missing.iso' in missing.msg"
