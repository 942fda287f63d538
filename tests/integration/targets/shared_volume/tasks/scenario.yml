---
- name: A stopped, protected container owns the volume
  idem.pve.container: &data
    name: "{{ prefix }}-data"
    state: stopped
    protection: true
    ostemplate: "{{ pve_ostemplate }}"
    rootfs: {storage: "{{ pve_disk_storage }}", size: 1G}
    mounts:
      mp0: {storage: "{{ pve_disk_storage }}", size: 1G, path: /mnt/data}
  register: data

- name: The workload borrows it
  idem.pve.container: &workload
    name: "{{ prefix }}-workload"
    state: started
    ostemplate: "{{ pve_ostemplate }}"
    rootfs: {storage: "{{ pve_disk_storage }}", size: 1G}
    mounts:
      mp0: {volume: "{{ data.mounts.mp0.volume }}", path: /mnt/mysql-data}
  register: workload

- name: Read both configs
  ansible.builtin.uri: &configs
    url: "{{ setup_pve_url }}/lxc/{{ item }}/config"
  loop: ["{{ data.vmid }}", "{{ workload.vmid }}"]
  register: first

- name: Both containers have the one volume
  ansible.builtin.assert:
    that:
      - data is changed and data.status == 'stopped'
      - workload is changed and workload.status == 'running'
      - first.results[0].json.data.protection == 1
      - first.results[0].json.data.mp0.split(',') == [data.mounts.mp0.volume, 'mp=/mnt/data', 'size=1G']
      - first.results[1].json.data.mp0.split(',')[:2] == [data.mounts.mp0.volume, 'mp=/mnt/mysql-data']

- name: Ask for the owner again
  idem.pve.container: *data
  register: data_again

- name: Ask for the workload again
  idem.pve.container: *workload
  register: workload_again

- name: Try to remove the owner while the workload uses its volume
  idem.pve.container:
    name: "{{ prefix }}-data"
    state: absent
    protection: false
  register: refused
  ignore_errors: true

- name: Read both configs again
  ansible.builtin.uri: *configs
  loop: ["{{ data.vmid }}", "{{ workload.vmid }}"]
  register: second

- name: The rerun changed nothing, and the refusal names the borrower
  ansible.builtin.assert:
    that:
      - data_again is not changed and workload_again is not changed
      - refused is failed and refused is not changed
      - prefix ~ '-workload' in refused.msg
      - second.results | map(attribute='json') | list == first.results | map(attribute='json') | list

- name: Remove the workload
  idem.pve.container:
    name: "{{ prefix }}-workload"
    state: absent
    allow: [force_stop]
  register: removed

- name: List the storage
  ansible.builtin.uri:
    url: "{{ setup_pve_url }}/storage/{{ pve_disk_storage }}/content"
  register: listed

- name: Rebuild the workload
  idem.pve.container: *workload
  register: rebuilt

- name: The volume survived, and the new workload has it
  ansible.builtin.assert:
    that:
      - removed is changed and removed.status == 'absent'
      - workload.rootfs.volume not in listed.json.data | map(attribute='volid')
      - data.mounts.mp0.volume in listed.json.data | map(attribute='volid')
      - rebuilt.steps[0].action == 'create'
      - rebuilt.mounts.mp0.volume == data.mounts.mp0.volume
