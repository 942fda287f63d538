---
- name: Preview the container
  idem.pve.container: &wiki
    name: "{{ prefix }}-wiki"
    state: stopped
    ostemplate: "{{ pve_ostemplate }}"
    description: |
      # Team wiki

      Pages are in /srv/wiki: 100% of them, "as is".
    rootfs: {storage: "{{ pve_disk_storage }}", size: 8G}
    mounts:
      mp0: {storage: "{{ pve_disk_storage }}", size: 4G, path: /srv/wiki}
    networks:
      net0: {name: eth0, bridge: "{{ pve_bridge }}", ip: dhcp}
  check_mode: true
  register: preview

- name: Make it
  idem.pve.container: *wiki
  register: wiki

- name: Read its config
  ansible.builtin.uri: &config
    url: "{{ setup_pve_url }}/lxc/{{ wiki.vmid }}/config"
  register: first

- name: It is as asked, and as previewed
  vars:
    config: "{{ first.json.data }}"
  ansible.builtin.assert:
    that:
      - wiki is changed and wiki.status == 'stopped'
      - preview.steps | map(attribute='action') | list == wiki.steps | map(attribute='action') | list
      - wiki.vmid >= pve_vmid_range.split('-')[0] | int and wiki.vmid <= pve_vmid_range.split('-')[1] | int
      - config.rootfs == wiki.rootfs.volume ~ ',size=8G'
      - config.mp0.split(',') == [wiki.mounts.mp0.volume, 'mp=/srv/wiki', 'size=4G']
      - config.net0.split(',') is superset(['name=eth0', 'ip=dhcp', 'hwaddr=' ~ wiki.networks.net0.mac])
      - >-
        config.description.splitlines() == ['# Team wiki', '', 'Pages are in /srv/wiki: 100% of them, "as is".']

- name: Ask again
  idem.pve.container: *wiki
  register: again

- name: Read the config again
  ansible.builtin.uri: *config
  register: second

- name: Nothing changed
  ansible.builtin.assert:
    that:
      - again is not changed and again.steps == []
      - second.json == first.json
