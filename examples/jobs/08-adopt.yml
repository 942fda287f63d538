---
# Put in the names or VMIDs of your guests and of a pool, and preview with --check --diff; nightly, that reports drift.
# Only what a task names is managed. `idem-pve export` prints all that a guest has, as a start for a fuller task.
# The connection comes from the PROXMOX_* environment variables.
- name: Adopt guests that were made by hand
  hosts: localhost
  gather_facts: false
  vars:
    vm_name: legacy-db
    container_id: 200
    container_name: proxy
    pool: production
  tasks:
    - name: The database, found by name on any node, starts first and is protected
      idem.pve.vm:
        name: "{{ vm_name }}"
        create: false
        pool: "{{ pool }}"
        onboot: true
        startup: {order: 1, up: 30}
        protection: true
        tags: [db, production]
        description: |
          Managed by Ansible.
          Edits to these notes are overwritten.
        unset: [cpulimit]

    - name: The proxy, found by VMID, starts after it
      idem.pve.container:
        vmid: "{{ container_id }}"
        name: "{{ container_name }}"  # a guard: the task fails if that VMID is another guest
        create: false
        pool: "{{ pool }}"
        onboot: true
        startup: {order: 2}
        tags: [proxy, production]
