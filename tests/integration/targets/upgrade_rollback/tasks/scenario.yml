---
- name: Have a running container
  idem.pve.container:
    name: "{{ prefix }}-wiki"
    state: started
    memory: 512M
    ostemplate: "{{ pve_ostemplate }}"
    rootfs: {storage: "{{ pve_disk_storage }}", size: 4G}
  register: wiki

- name: Take a snapshot
  idem.pve.snapshot: &snapshot
    guest: "{{ prefix }}-wiki"
    name: before-13
    description: before the upgrade
  register: taken

- name: Ask for it again
  idem.pve.snapshot: *snapshot
  register: again

- name: Read the snapshots
  ansible.builtin.uri: &snapshots
    url: "{{ setup_pve_url }}/lxc/{{ wiki.vmid }}/snapshot"
  register: listed

- name: It was taken once
  ansible.builtin.assert:
    that:
      - taken is changed and again is not changed
      - listed.json.data | map(attribute='name') | sort == ['before-13', 'current']

- name: Upgrade, and fail
  block:
    - name: Give it more memory and a tag
      idem.pve.container:
        name: "{{ prefix }}-wiki"
        memory: 1G
        tags: [release-13]

    - name: The check of the new release fails
      ansible.builtin.fail:
  rescue:
    - name: Preview the rollback
      idem.pve.snapshot: &rollback
        guest: "{{ prefix }}-wiki"
        name: before-13
        state: rollback
        allow: [restart]
      check_mode: true
      diff: true
      register: preview

    - name: Roll back
      idem.pve.snapshot: *rollback
      register: rolled
  always:
    - name: Delete the snapshot
      idem.pve.snapshot: &gone
        guest: "{{ prefix }}-wiki"
        name: before-13
        state: absent
      register: deleted

- name: Delete it again
  idem.pve.snapshot: *gone
  register: again

- name: Read the snapshots again
  ansible.builtin.uri: *snapshots
  register: listed

- name: Read the config
  ansible.builtin.uri:
    url: "{{ setup_pve_url }}/lxc/{{ wiki.vmid }}/config"
  register: config

- name: Read the status
  ansible.builtin.uri:
    url: "{{ setup_pve_url }}/lxc/{{ wiki.vmid }}/status/current"
  register: power

- name: It runs as it did before, as previewed, and has no snapshot
  ansible.builtin.assert:
    that:
      - "'memory: 1024 -> 512' in preview.diff.prepared"
      - preview.steps == rolled.steps
      - config.json.data.memory | int == 512 and 'tags' not in config.json.data
      - power.json.data.status == 'running'
      - deleted is changed and again is not changed
      - listed.json.data | map(attribute='name') | list == ['current']
