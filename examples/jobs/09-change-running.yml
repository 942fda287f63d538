---
# `size: small` makes the VM, and `size: large` changes it while it runs. What cannot be hot-plugged is listed as
# pending until a run with `hazards: [restart]`. The PCI resource mapping `gpu` must exist.
# The connection comes from the PROXMOX_* environment variables.
- name: Change a running VM
  hosts: localhost
  gather_facts: false
  vars:
    size: small
    hazards: []  # with force_stop too, the plug is pulled after shutdown_timeout
    bridge: vmbr0
    sizes:
      small: {cores: 2, memory: 2G, vlan: 10, storage: local-lvm, disk: 16G, hostpci: {}}
      large: {cores: 8, memory: 16G, vlan: 20, storage: nfs, disk: 32G, hostpci: {hostpci0: {mapping: gpu, pcie: true}}}
  tasks:
    - name: The VM runs at its size
      idem.pve.vm:
        name: render
        state: started
        machine: q35
        cores: "{{ sizes[size].cores }}"
        memory: "{{ sizes[size].memory }}"
        disks:
          scsi0: {storage: "{{ sizes[size].storage }}", size: "{{ sizes[size].disk }}"}
        networks:
          net0: {bridge: "{{ bridge }}", tag: "{{ sizes[size].vlan }}"}
        hostpci: "{{ sizes[size].hostpci }}"
        allow: "{{ hazards }}"
        shutdown_timeout: 120
      register: render

    - name: Say what waits for a restart
      ansible.builtin.debug:
        var: render.pending
