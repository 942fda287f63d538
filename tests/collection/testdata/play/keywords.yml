---
- name: The connection comes from the group's defaults
  hosts: target
  gather_facts: false
  collections: [idem.pve]
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
    idem.pve.vm: {cores: 2}
  tasks:
    - name: A loop with a handler
      idem.pve.vm:
        name: loop-{{ item }}
      loop: [a, b]
      notify: Report

    - name: A short name, and a value that YAML reads as a date
      vm: {name: short-name, cores: 3, description: 2024-02-29}

    - name: No log
      idem.pve.vm: {name: quiet, description: "{{ 'hidden-by' }}-no-log"}
      no_log: true

    - name: Async with polling
      idem.pve.vm: {name: polled, cores: 6}
      async: 120
      poll: 1
      register: polled

    - name: Async without
      idem.pve.vm: {name: detached, cores: 7}
      async: 120
      poll: 0
      changed_when: false
      register: job

    - name: Wait for it
      ansible.builtin.async_status:
        jid: "{{ job.ansible_job_id }}"
      register: detached
      until: detached is finished
      retries: 120
      delay: 1

    - name: A failure can be caught
      idem.pve.vm: {name: never, coers: 1}
      register: refused
      ignore_errors: true

    - name: The results came back
      ansible.builtin.assert:
        that:
          - polled.name == 'polled' and detached.name == 'detached'
          - refused is failed and 'cores' in refused.msg
  handlers:
    - name: Report
      idem.pve.vm: {name: loop-a}

- name: The connection comes from the play's environment
  hosts: target
  gather_facts: false
  environment: "{{ pve_environment }}"
  tasks:
    - name: No connection option
      idem.pve.vm: {name: by-environment, cores: 4}

- name: The play's host cannot be reached, as it is the guest to be made
  hosts: not_yet_made
  gather_facts: false
  module_defaults:
    group/idem.pve.all: "{{ pve }}"
  tasks:
    - name: Delegate
      idem.pve.vm: {name: delegated, cores: 5}
      delegate_to: target
