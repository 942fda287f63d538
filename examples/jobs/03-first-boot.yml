---
# To clone a template of your own: -e '{build_template: false, template_name: NAME}'. PVE takes snippets by SFTP only,
# so beside the PROXMOX_* environment variables of the API this needs PROXMOX_SSH_*, or a key in the SSH agent.
- name: Make the template
  ansible.builtin.import_playbook: 01-template.yml
  vars:
    build_template: true
  when: build_template

- name: Give a VM a first boot of its own
  hosts: localhost
  gather_facts: false
  vars:
    node: pve1
    file_storage: local
    template_name: cloud-template
    time_zone: Etc/UTC
    ssh_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGl08L0wFlX81ekv2M8aNnectawgedwYEqQcMKc38zWE replace-me
    # Of a random password that was thrown away. Make yours with `openssl passwd -6`, or give a password from a vault.
    password_hash: $6$replaceme$ePuSXkwVcWDuLb/cpFhmt0Xp07oAJ/UbPSGESPVpAm0dHQUIODze4PkFhQamj2hhfnVeZ1Ked11mD0.INVn9I0
  tasks:
    - name: The vendor data installs the guest agent
      idem.pve.file:
        node: "{{ node }}"
        storage: "{{ file_storage }}"
        content_type: snippets
        name: app-vendor.yaml
        content: |
          #cloud-config
          timezone: {{ time_zone }}
          package_update: true
          packages: [qemu-guest-agent]
          runcmd:
            - [systemctl, enable, --now, qemu-guest-agent]
      register: vendor

    # vendor_data adds to the user, password and keys. user_data would replace them.
    - name: The VM boots with it
      idem.pve.vm:
        name: app
        node: "{{ node }}"
        clone: {source: "{{ template_name }}"}
        state: started
        cloud_init:
          vendor_data: "{{ vendor.volume }}"
          user: admin
          password: "{{ password_hash }}"
          ssh_keys: ["{{ ssh_key }}"]
          ipconfig:
            net0: {ip: dhcp}
        wait_for_ip: true
