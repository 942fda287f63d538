---
- name: Run the scenario and clean up
  module_defaults:
    group/idem.pve.all: "{{ pve_connection }}"
    idem.pve.vm: "{{ setup_pve_guest }}"
    ansible.builtin.uri: "{{ setup_pve_uri }}"
  block:
    - name: Run the scenario
      ansible.builtin.import_tasks: scenario.yml
  always:
    - name: Remove the VMs
      idem.pve.vm:
        name: "{{ prefix }}-{{ item }}"
        state: absent
        allow: [force_stop]
        shutdown_timeout: 1
      loop: [drill, shop]

    - name: Remove the backup
      idem.pve.backup:
        volume: "{{ backup.volume }}"
        node: "{{ pve_node }}"
        state: absent
      when: backup.volume | default('') != ''
