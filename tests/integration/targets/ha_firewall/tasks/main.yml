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
    - name: Remove the container
      idem.pve.container:
        name: "{{ prefix }}-shop"
        state: absent
