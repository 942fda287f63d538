---
- name: The configuration says where the tests may work
  ansible.builtin.assert:
    that: lookup('ansible.builtin.vars', item, default='') | string | length > 0
    fail_msg: integration_config.yml has no {{ item }}. See integration_config.yml.template.
    quiet: true
  loop: [pve_connection, pve_node, pve_vmid_range, pve_disk_storage, pve_qcow2_storage, pve_file_storage]

- name: Draw a prefix that nothing on the cluster has
  ansible.builtin.set_fact:
    prefix: idem-test-{{ '%012x' | format((2**48) | random) }}
