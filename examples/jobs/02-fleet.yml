---
# To clone a template of your own: -e '{build_template: false, template_name: NAME}'. Its image must start the
# QEMU guest agent, or no address is ever reported; 03-first-boot.yml shows how to install it.
# The pool must exist. The connection comes from the PROXMOX_* environment variables.
- name: Make the template
  ansible.builtin.import_playbook: 01-template.yml
  vars:
    build_template: true
  when: build_template

- name: Clone a fleet
  hosts: localhost
  gather_facts: false
  vars:
    template_name: cloud-template
    disk_storage: local-lvm
    bridge: vmbr0
    pool: web
    ssh_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGl08L0wFlX81ekv2M8aNnectawgedwYEqQcMKc38zWE replace-me
    members:
      - {name: web-1, node: pve1, ip: 192.0.2.11/24}
      - {name: web-2, node: pve1, ip: 192.0.2.12/24}  # any node will do
  tasks:
    - name: Each clone is configured before its first start
      idem.pve.vm:
        name: "{{ item.name }}"
        node: "{{ item.node }}"
        pool: "{{ pool }}"
        clone: {source: "{{ template_name }}", full: true, storage: "{{ disk_storage }}"}
        state: started
        cores: 2
        memory: 2G
        disks:
          scsi0: {size: 20G}
        networks:
          net0: {bridge: "{{ bridge }}", tag: 20}
        cloud_init:
          user: admin
          ssh_keys: ["{{ ssh_key }}"]
          nameservers: [192.0.2.53]
          ipconfig:
            net0: {ip: "{{ item.ip }}", gw: 192.0.2.1}
        wait_for_ip: true
      loop: "{{ members }}"
      register: clones

    - name: The clones are in the inventory
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: fleet
        ansible_host: "{{ item.ip_addresses[0] }}"
        ansible_user: admin
      loop: "{{ clones.results }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false

- name: Configure the fleet
  hosts: fleet
  gather_facts: false
  tasks:
    - name: Put your roles here, after ansible.builtin.wait_for_connection
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} is at {{ ansible_host }}"
