---
# `stage: upgrade` takes a snapshot and upgrades the container. If that fails, the container is rolled back and runs as
# before. Once you are content with the new release, `stage: clean_up` deletes the snapshot. A tag marks the release, so
# no run upgrades twice. A run that was cut off goes on from the snapshot that it took.
# The connection comes from the PROXMOX_* environment variables.
- name: Upgrade a container, and roll it back if that fails
  hosts: localhost
  gather_facts: false
  vars:
    stage: upgrade
    release: "13"
    upgrade_tasks: ""  # a file with your own tasks, which upgrade the software and check that it works
    disk_storage: local-lvm  # one that can have snapshots
    bridge: vmbr0
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
  tasks:
    - name: The container runs
      idem.pve.container:
        name: wiki
        state: started
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ disk_storage }}", size: 4G}
        networks:
          net0: {bridge: "{{ bridge }}", ip: dhcp}

    - name: See whether it has the release
      idem.pve.guest_info:
        name: wiki
        tags: ["release-{{ release }}"]
      register: upgraded

    - name: There is a snapshot to go back to
      idem.pve.snapshot:
        guest: wiki
        name: before-{{ release }}
      when: stage == 'upgrade' and upgraded.guests == []

    - name: Upgrade
      when: stage == 'upgrade' and upgraded.guests == []
      block:
        - name: It has the memory that the release needs
          idem.pve.container:
            name: wiki
            create: false
            memory: 2G

        - name: Upgrade the software
          ansible.builtin.include_tasks: "{{ upgrade_tasks }}"
          when: upgrade_tasks != ''

        - name: Mark the release
          idem.pve.container:
            name: wiki
            create: false
            tags: ["release-{{ release }}"]
      rescue:
        - name: Go back to the snapshot
          idem.pve.snapshot:
            guest: wiki
            name: before-{{ release }}
            state: rollback
            allow: [restart]

        - name: The next try takes a new snapshot, so that its rollback cannot lose what is written until then
          idem.pve.snapshot:
            guest: wiki
            name: before-{{ release }}
            state: absent

        - name: The play still fails
          ansible.builtin.fail:
            msg: The upgrade failed at "{{ ansible_failed_task.name }}", and wiki was rolled back.

    - name: The snapshot is gone
      idem.pve.snapshot:
        guest: wiki
        name: before-{{ release }}
        state: absent
      when: stage == 'clean_up'
