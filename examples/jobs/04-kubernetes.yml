---
# Set image_url to the packed disk image of Talos, Fedora CoreOS or the like. Needs PVE 8.4.
# To grow the cluster, add a member or raise its memory or disk. The loop takes one VM at a time, but does not
# wait for Kubernetes: drain a member before you change what restarts it.
# The connection comes from the PROXMOX_* environment variables.
- name: Spread a Kubernetes cluster over the nodes
  hosts: localhost
  gather_facts: false
  vars:
    file_storage: local
    disk_storage: local-lvm
    bridge: vmbr0
    image_url: http://127.0.0.1:8080/cloud.qcow2.xz
    nodes: [pve1, pve2]
    members:
      - {name: k8s-control-1, role: control, node: pve1, memory: 4G, disk: 20G, mac: "BC:24:11:00:08:01"}
      - {name: k8s-worker-1, role: worker, node: pve2, memory: 8G, disk: 40G, mac: "BC:24:11:00:08:11"}
  tasks:
    - name: Each node has the image, unpacked
      idem.pve.file:
        node: "{{ item }}"
        storage: "{{ file_storage }}"
        content_type: import
        url: "{{ image_url }}"
      loop: "{{ nodes }}"
      register: images

    # A CSI driver's disks are in slots that this task does not list, so they stay.
    - name: Each member runs
      idem.pve.vm:
        name: "{{ item.name }}"
        node: "{{ item.node }}"
        state: started
        tags: [k8s, "{{ item.role }}"]
        onboot: true
        ostype: l26
        cpu: host
        cores: 2
        memory: "{{ item.memory }}"
        balloon: 0
        agent: true
        scsihw: virtio-scsi-single
        boot: [scsi0]
        disks:
          scsi0: {storage: "{{ disk_storage }}", size: "{{ item.disk }}", import_from: "{{ images.results[0].volume }}", discard: true}
        networks:
          net0: {bridge: "{{ bridge }}", mac: "{{ item.mac }}"}
        allow: [restart]
        wait_for_ip: true
      loop: "{{ members }}"
      register: vms

    - name: The members are in the inventory, for the bootstrap
      ansible.builtin.add_host:
        name: "{{ item.name }}"
        groups: "k8s_{{ item.item.role }}"
        ansible_host: "{{ item.ip_addresses[0] }}"
      loop: "{{ vms.results }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false
