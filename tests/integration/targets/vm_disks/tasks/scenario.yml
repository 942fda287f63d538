---
- name: Make a VM and a template with six disks each
  idem.pve.vm:
    name: "{{ prefix }}-{{ item }}"
    template: "{{ item == 'template' }}"
    scsihw: virtio-scsi-single
    disks: "{{ vm_disks_six }}"
  loop: [vm, template]
  register: made

- name: Read both configs
  ansible.builtin.uri: &configs
    url: "{{ setup_pve_url }}/qemu/{{ item }}/config"
  loop: "{{ made.results | map(attribute='vmid') | list }}"
  register: first

- name: Each disk has its storage, format and options
  ansible.builtin.assert:
    that:
      - config.template | default(0) == item
      - config.scsi0.split(',')[1:] == ['discard=on', 'iothread=1', 'size=2G', 'ssd=1']
      - config.scsi1.split(',')[1:] == ['discard=on', 'iothread=1', 'size=1G']
      - config.virtio0.split(',')[1:] == ['iothread=1', 'size=1G']
      - config.virtio0.startswith(pve_disk_storage ~ ':')
      - config.scsi3 is match(pve_qcow2_storage ~ ':.*[.]qcow2,')
      - config.virtio1 is match(pve_qcow2_storage ~ ':.*[.]raw,discard=on,')
      - config.sata0 is match(pve_qcow2_storage ~ ':.*[.]qcow2,.*ssd=1')
  vars:
    config: "{{ first.results[item].json.data }}"
  loop: [0, 1]

- name: Ask for both again, with the disks in other orders
  idem.pve.vm:
    name: "{{ prefix }}-{{ item.0 }}"
    template: "{{ item.0 == 'template' }}"
    scsihw: virtio-scsi-single
    disks: "{{ item.1 }}"
  loop: "{{ ['vm', 'template'] | product([vm_disks_six, vm_disks_six[::-1], vm_disks_six | sort(attribute='slot')]) | list }}"
  loop_control:
    label: "{{ item.0 }} {{ item.1 | map(attribute='slot') | join(' ') }}"
  register: reordered

- name: Add a disk in the middle of the list
  idem.pve.vm:
    name: "{{ prefix }}-vm"
    disks: "{{ vm_disks_six[:2] + [vm_disks_seventh] + vm_disks_six[2:] }}"
  register: added

- name: Read both configs again
  ansible.builtin.uri: *configs
  loop: "{{ made.results | map(attribute='vmid') | list }}"
  register: second

- name: The order changed nothing, and the new disk its own slot alone
  vars:
    before: "{{ first.results[0].json.data | dict2items }}"
    after: "{{ second.results[0].json.data | dict2items }}"
  ansible.builtin.assert:
    that:
      - reordered is not changed
      - added.steps | map(attribute='slot') | list == ['scsi2']
      - after | reject('in', before) | map(attribute='key') | sort == ['digest', 'scsi2']
      - before | reject('in', after) | map(attribute='key') | list == ['digest']
      - second.results[0].json.data.scsi2 == added.disks.scsi2.volume ~ ',size=3G'
      - second.results[1].json == first.results[1].json
