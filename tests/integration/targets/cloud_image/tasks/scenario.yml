---
- name: Store the cloud-config under another name
  idem.pve.file:
    node: "{{ pve_node }}"
    storage: "{{ pve_file_storage }}"
    content_type: snippets
    name: "{{ prefix }}.yaml"
    src: user.yml
  register: user_data

- name: Serve the same file on loopback
  ansible.builtin.command:
    argv: ["{{ ansible_playbook_python }}", serve.py]
    chdir: "{{ role_path }}/files"
  changed_when: false
  register: served

- name: Ask for the same bytes from every kind of source
  idem.pve.file:
    node: "{{ pve_node }}"
    storage: "{{ pve_file_storage }}"
    content_type: snippets
    name: "{{ prefix }}.yaml"
    src: "{{ item.src | default(omit) }}"
    content: "{{ item.content | default(omit) }}"
    url: "{{ item.url | default(omit) }}"
  loop:
    - src: user.yml
    - src: "{{ role_path }}/files/user.yml"
    - content: "{{ lookup('ansible.builtin.file', 'user.yml', rstrip=false) }}"
    - url: http://127.0.0.1:{{ served.stdout }}/user.yml
  register: same_bytes

- name: Fetch the cloud image
  idem.pve.file: &image
    node: "{{ pve_node }}"
    storage: "{{ pve_file_storage }}"
    content_type: import
    name: "{{ prefix }}.qcow2"
    url: "{{ pve_cloud_image_url }}"
  register: image

- name: Boot a VM from both
  idem.pve.vm: &web
    name: "{{ prefix }}-web"
    state: started
    agent: true
    disks:
      virtio0: {storage: "{{ pve_disk_storage }}", size: 20G, import_from: "{{ image.volume }}"}
    networks:
      net0: {bridge: "{{ pve_bridge }}"}
    cloud_init:
      storage: "{{ pve_disk_storage }}"
      user_data: "{{ user_data.volume }}"
      ipconfig:
        net0: {ip: dhcp}
  register: web

- name: Read the config and the storage
  ansible.builtin.uri: &state
    url: "{{ setup_pve_url }}/{{ item }}"
  loop: &paths
    - qemu/{{ web.vmid }}/config
    - storage/{{ pve_file_storage }}/content
  register: first

- name: The files are listed under the returned IDs, and the VM uses them
  vars:
    config: "{{ first.results[0].json.data }}"
  ansible.builtin.assert:
    that:
      - user_data is changed and user_data.volume == pve_file_storage ~ ':snippets/' ~ prefix ~ '.yaml'
      - image is changed and image.volume == pve_file_storage ~ ':import/' ~ prefix ~ '.qcow2'
      - first.results[1].json.data | map(attribute='volid') | list is superset([user_data.volume, image.volume])
      - same_bytes is not changed
      - same_bytes.results | map(attribute='compared_by') | unique | list == ['checksum']
      - web is changed and web.status == 'running'
      - config.virtio0 == web.disks.virtio0.volume ~ ',size=20G'
      - config.cicustom == 'user=' ~ user_data.volume
      - config.ipconfig0 == 'ip=dhcp'
      - config.agent | string in ['1', 'enabled=1']

- name: Ask for the image again
  idem.pve.file: *image
  register: image_again

- name: Ask for the VM again
  idem.pve.vm: *web
  register: web_again

- name: Read the config and the storage again
  ansible.builtin.uri: *state
  loop: *paths
  register: second

- name: Nothing changed
  ansible.builtin.assert:
    that:
      - image_again is not changed and web_again is not changed
      - second.results[0].json == first.results[0].json
      - >-
        second.results[1].json.data | selectattr('volid', 'search', prefix) | sort(attribute='volid') ==
        first.results[1].json.data | selectattr('volid', 'search', prefix) | sort(attribute='volid')
