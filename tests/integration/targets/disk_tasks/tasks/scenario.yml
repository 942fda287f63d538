---
- name: Make a VM without disks
  idem.pve.vm:
    name: "{{ prefix }}-builder"
  register: builder

- name: Give it a boot disk and a swap disk
  idem.pve.disk: &disk
    guest: "{{ prefix }}-builder"
    slot: "{{ item.slot }}"
    storage: "{{ pve_disk_storage }}"
    size: "{{ item.size }}"
  loop: "{{ disk_tasks_disks }}"
  register: disks

- name: Boot from the first
  idem.pve.vm:
    name: "{{ prefix }}-builder"
    boot: order=scsi0

- name: Read its config
  ansible.builtin.uri: &config
    url: "{{ setup_pve_url }}/qemu/{{ builder.vmid }}/config"
  register: first

- name: The disks have the computed sizes
  ansible.builtin.assert:
    that:
      - disks.results | map(attribute='size_bytes') | list == [25088 * 1024 ** 2, 512 * 1024 ** 2]
      - first.json.data.scsi0 == disks.results[0].volume ~ ',size=25088M'
      - first.json.data.scsi1 == disks.results[1].volume ~ ',size=512M'
      - first.json.data.boot == 'order=scsi0'

- name: Ask for the disks again
  idem.pve.disk: *disk
  loop: "{{ disk_tasks_disks }}"
  register: again

- name: Ask for four options that could have no effect, beside one that could
  idem.pve.vm:
    name: "{{ prefix }}-builder"
    cores: 3
    disks:
      ide0: {cdrom: none, size: 1G}
      scsi1: {volume: "{{ disks.results[1].volume }}", size: 1G}
      virtio0: {storage: "{{ pve_disk_storage }}", size: 1G, ssd: true}
      scsi2: {storage: "{{ pve_disk_storage }}", size: 1G, iothraed: true}
  register: refused
  ignore_errors: true

- name: Read the config again
  ansible.builtin.uri: *config
  register: second

- name: One message names all four, and nothing was written
  ansible.builtin.assert:
    that:
      - again is not changed
      - refused is failed and refused is not changed
      - "'disks.ide0.size' in refused.msg"
      - "'disks.scsi1.size' in refused.msg"
      - "'disks.virtio0.ssd' in refused.msg"
      - "'disks.scsi2.iothraed' in refused.msg"
      - second.json == first.json
