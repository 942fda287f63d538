---
# All five scenarios in one run. `make demo` plays this on the simulator.
- name: Keep a database's volume apart from the container that uses it
  ansible.builtin.import_playbook: scenarios/1-shared-volume.yml

- name: Make a container with a mount of its own
  ansible.builtin.import_playbook: scenarios/2-container.yml

- name: Make a VM and a template with six disks each
  ansible.builtin.import_playbook: scenarios/3-many-disks.yml

- name: Boot a VM from a cloud image with a cloud-config of its own
  ansible.builtin.import_playbook: scenarios/4-cloud-image.yml

- name: Split a VM's space into a boot disk and a swap disk
  ansible.builtin.import_playbook: scenarios/5-disk-tasks.yml
