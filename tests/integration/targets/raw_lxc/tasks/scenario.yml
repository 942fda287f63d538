---
# The container stays stopped, since the node need not have a GPU, nor allow this ID map.
- name: Preview the container
  idem.pve.container: &transcoder
    name: "{{ prefix }}-transcoder"
    state: stopped
    ostemplate: "{{ pve_ostemplate }}"
    rootfs: {storage: "{{ pve_disk_storage }}", size: 2G}
    lxc:
      idmap: [u 0 100000 65536, g 0 100000 104, g 104 993 1, g 105 100105 65431]
      cgroup2.devices.allow: c 226:128 rwm
      lxc.mount.entry: /dev/dri/renderD128 dev/dri/renderD128 none bind,optional,create=file
  check_mode: true
  register: preview

- name: Make it
  idem.pve.container: *transcoder
  register: transcoder

- name: Read its config
  ansible.builtin.uri: &config
    url: "{{ setup_pve_url }}/lxc/{{ transcoder.vmid }}/config"
  register: first

- name: It is as asked, and as previewed
  ansible.builtin.assert:
    that:
      - transcoder is changed and preview.steps == transcoder.steps
      - first.json.data.lxc | map('first') | list == ['lxc.cgroup2.devices.allow'] + ['lxc.idmap'] * 4 + ['lxc.mount.entry']
      - first.json.data.lxc[1:5] | map('last') | list == ['u 0 100000 65536', 'g 0 100000 104', 'g 104 993 1', 'g 105 100105 65431']

- name: Ask again
  idem.pve.container: *transcoder
  register: again

- name: Read the config again
  ansible.builtin.uri: *config
  register: second

- name: Take the GPU away
  idem.pve.container:
    name: "{{ prefix }}-transcoder"
    lxc: {cgroup2.devices.allow: []}
    unset: [lxc.mount.entry]

- name: Read the config without it
  ansible.builtin.uri: *config
  register: third

- name: The second run changed nothing, and the ID map has stayed
  ansible.builtin.assert:
    that:
      - again is not changed and second.json == first.json
      - third.json.data.lxc == first.json.data.lxc[1:5]
