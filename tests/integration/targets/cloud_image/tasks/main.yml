---
- name: Run the scenario and clean up
  module_defaults:
    group/idem.pve.all: "{{ pve_connection }}"
    idem.pve.vm: "{{ setup_pve_guest }}"
    idem.pve.container: "{{ setup_pve_guest }}"
    ansible.builtin.uri: "{{ setup_pve_uri }}"
  block:
    - name: Run the scenario
      ansible.builtin.import_tasks: scenario.yml
  always:
    - name: Remove the VM
      idem.pve.vm:
        name: "{{ prefix }}-web"
        state: absent
        shutdown_timeout: 10
        allow: [force_stop]

    - name: Remove the files
      idem.pve.file:
        node: "{{ pve_node }}"
        storage: "{{ pve_file_storage }}"
        content_type: "{{ item.type }}"
        name: "{{ prefix }}{{ item.suffix }}"
        state: absent
      loop:
        - {type: snippets, suffix: .yaml}
        - {type: import, suffix: .qcow2}
