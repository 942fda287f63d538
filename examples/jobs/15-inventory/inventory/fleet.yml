---
# The guests that there should be. To add one, add a line.
fleet:
  hosts:
    web-1: {address: 192.0.2.11, purpose: web}
    web-2: {address: 192.0.2.12, purpose: web}
    db-1: {address: 192.0.2.21, purpose: db, memory: 8G}
  vars:
    ansible_user: admin
    memory: 2G
    guest:  # each host's entry of the site
      vm:
        name: "{{ inventory_hostname }}"
        clone: {source: cloud-template}
        state: started
        tags: ["{{ purpose }}"]
        memory: "{{ memory }}"
        cloud_init:
          user: "{{ ansible_user }}"
          ssh_keys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGl08L0wFlX81ekv2M8aNnectawgedwYEqQcMKc38zWE replace-me]
          ipconfig:
            net0: {ip: "{{ address }}/24", gw: 192.0.2.1}
