---
# Run it as: ansible-playbook -i inventory playbook.yml
# It clones the template of 01-template.yml. The connection comes from the PROXMOX_* environment variables.
- name: Build the fleet
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Every host of the group has its guest
      idem.pve.site:
        entries: "{{ groups['fleet'] | map('extract', hostvars, 'guest') | list }}"

    - name: The new guests are in the inventory
      ansible.builtin.meta: refresh_inventory

- name: Configure the web servers
  hosts: pve_tag_web
  gather_facts: false
  tasks:
    - name: Put your roles here, after ansible.builtin.wait_for_connection
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} is guest {{ pve_vmid }} at {{ ansible_host }}"
