---
- name: Files are found on the controller, as `copy` finds them
  hosts: target
  gather_facts: false
  vars_files: [vault.yml]
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
    idem.pve.file: {storage: local, content_type: snippets}
  roles: [snippet]
  tasks:
    - name: The name is the source's, whatever copy of it travels
      idem.pve.file:
        src: "{{ item }}"
      loop: [plain.yml, 'files\nested\deep.yml', vaulted.yml]

    - name: An absolute path
      idem.pve.file: {src: "{{ playbook_dir }}/files/with space Ü.yml", name: absolute.yml}

    - name: A vaulted file with async
      idem.pve.file: {src: vaulted.yml, name: async.yml}
      async: 120
      poll: 1

    - name: A vaulted value
      idem.pve.file: {content: "{{ vaulted_text }}", name: inline.yml}

    - name: Removal needs only the name
      idem.pve.file: {src: gone/user.yaml, state: Absent}

    - name: A preview allows for an earlier task that makes the file
      idem.pve.file: {src: not-there.yaml}
      check_mode: true
      changed_when: false

    - name: Content that is no text
      idem.pve.file: {content: "{{ 'AP/+gA==' | b64decode }}", name: binary.yml}
      register: binary
      ignore_errors: true

    - name: A missing file, a folder, a URL and a file's text
      idem.pve.file:
        src: "{{ item }}"
      loop: [not-there.yaml, nested, "http://bob:secret@127.0.0.1/a.yml", "#cloud-config\npassword: secret"]
      register: refused
      ignore_errors: true

    - name: All say what is wrong
      ansible.builtin.assert:
        that:
          - playbook_dir ~ '/files/not-there.yaml' in refused.results[0].msg
          - "'is not a file' in refused.results[1].msg"
          - "'`url`' in refused.results[2].msg and 'secret' not in refused.results[2].msg"
          - "'`content`' in refused.results[3].msg and 'secret' not in refused.results[3].msg"
          - "'not text' in binary.msg"
