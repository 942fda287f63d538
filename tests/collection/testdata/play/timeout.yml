---
- name: A task runs out of time while its container is stopped
  hosts: target
  gather_facts: false
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  tasks:
    - name: A task that ends in time
      idem.pve.container: {name: app, cores: 2}
      timeout: 600

    - name: Move a mount
      idem.pve.container:
        name: app
        mounts: {mp0: {storage: nfs}}
        allow: [restart]
      environment:
        WORKER: "{{ lookup('ansible.builtin.pipe', 'echo $PPID >' ~ (playbook_dir ~ '/worker.pid') | quote) }}"
      timeout: 600
      ignore_errors: true
      register: moved

    - name: Look at once
      idem.pve.container: {name: app}
      register: app
      failed_when: moved is not failed or app.status != 'running'
