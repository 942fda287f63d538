---
- name: Start the original
  idem.pve.vm:
    name: "{{ prefix }}-shop"
    state: started
    disks:
      scsi0: {storage: "{{ pve_disk_storage }}", size: 1G}
    networks:
      net0: {model: virtio, bridge: "{{ pve_bridge }}"}
  register: shop

- name: Back it up
  idem.pve.backup:
    guest: "{{ prefix }}-shop"
    storage: "{{ pve_file_storage }}"
    notes: "{{ prefix }}"
  register: backup

- name: Preview the copy
  idem.pve.vm: &drill
    name: "{{ prefix }}-drill"
    state: started
    restore: {archive: "{{ backup.volume }}", unique: true}
    networks:
      net0: {link_down: true}
  check_mode: true
  register: preview

- name: Restore it
  idem.pve.vm: *drill
  register: drill

- name: Read its config
  ansible.builtin.uri: &config
    url: "{{ setup_pve_url }}/qemu/{{ drill.vmid }}/config?current=1"
  register: first

- name: Read the status of the original
  ansible.builtin.uri:
    url: "{{ setup_pve_url }}/qemu/{{ shop.vmid }}/status/current"
  register: original

- name: It runs beside the original, as previewed and with its NIC down
  vars:
    config: "{{ first.json.data }}"
  ansible.builtin.assert:
    that:
      - drill.steps | map(attribute='action') | list == ['restore', 'update', 'start']
      - preview.steps == drill.steps
      - drill.vmid != shop.vmid and original.json.data.status == 'running'
      - config.net0.split(',') is superset(['link_down=1', 'bridge=' ~ pve_bridge])
      - shop.networks.net0.mac not in config.net0
      - config.scsi0 == drill.disks.scsi0.volume ~ ',size=1G' and drill.disks.scsi0.volume != shop.disks.scsi0.volume

- name: Ask again
  idem.pve.vm: *drill
  register: again

- name: Read the config again
  ansible.builtin.uri: *config
  register: second

- name: Nothing changed
  ansible.builtin.assert:
    that:
      - again is not changed and again.steps == []
      - second.json == first.json
