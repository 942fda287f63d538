---
# A web server that HA keeps running, behind a firewall that is in place before its first start.
# It filters only while the datacenter's firewall is on; the task warns if that is off.
# The connection comes from the PROXMOX_* environment variables.
- name: Run a web server under HA with a firewall
  hosts: localhost
  gather_facts: false
  vars:
    home_node: pve1
    shared_storage: nfs
    bridge: vmbr0
    ostemplate: local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst
    admin_networks: [192.0.2.0/24, "2001:db8::/64"]
    monitor_address: 192.0.2.9
    web_ports: [80, 443]
  tasks:
    - name: The shop is on shared storage, so HA can start it on any node
      idem.pve.container:
        name: shop
        node: "{{ home_node }}"
        state: started
        ostemplate: "{{ ostemplate }}"
        rootfs: {storage: "{{ shared_storage }}", size: 8G}
        networks:
          net0: {bridge: "{{ bridge }}", ip: 192.0.2.20/24, gw: 192.0.2.1, firewall: true}
        ha: {max_restart: 2, comment: the web shop}
        firewall:
          enable: true
          policy_in: DROP
          aliases: {monitor: "{{ monitor_address }}"}
          ipsets: {admins: "{{ admin_networks }}"}
          rules:
            - {type: in, action: ACCEPT, macro: SSH, source: +admins}
            - {type: in, action: ACCEPT, proto: tcp, dport: "{{ web_ports }}", comment: web}
            - {type: in, action: ACCEPT, macro: Ping, source: monitor}
