---
- name: Use what a guest's owner wrote
  hosts: pve_tag_web
  gather_facts: false
  tasks:
    - name: Keep it in a fact, which Ansible evaluates once more
      ansible.builtin.set_fact:
        kept: "{{ pve_config.description }}"

    - name: Ask guest_info for it too
      idem.pve.guest_info: {vmid: "{{ pve_vmid }}", details: [config]}
      delegate_to: localhost
      register: info

    - name: Show it
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }} at {{ ansible_host }} in {{ group_names | join(',') }}:
          {{ pve_config.description }} | {{ kept }} | {{ note }} | {{ info.guests[0].config.description }}
