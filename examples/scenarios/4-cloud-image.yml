---
# Set image_url to your distribution's cloud image. PVE takes snippets by SFTP only, so beside the
# PROXMOX_* environment variables of the API this needs PROXMOX_SSH_*, or a key in the SSH agent.
- name: Boot a VM from a cloud image with a cloud-config of its own
  hosts: localhost
  gather_facts: false
  vars:
    file_storage: local
    disk_storage: local-lvm
    image_url: http://127.0.0.1:8080/cloud.qcow2
    bridge: vmbr0
  tasks:
    - name: The cloud-config is a snippet
      idem.pve.file:
        storage: "{{ file_storage }}"
        content_type: snippets
        src: files/user.yml
        name: web.yaml
      register: user_data

    - name: The cloud image is ready to import
      idem.pve.file:
        storage: "{{ file_storage }}"
        content_type: import
        url: "{{ image_url }}"
      register: image

    - name: The VM runs from the image, grown to 20G
      idem.pve.vm:
        name: web
        state: started
        cores: 2
        memory: 2G
        agent: true
        disks:
          virtio0: {storage: "{{ disk_storage }}", size: 20G, import_from: "{{ image.volume }}", discard: true}
        networks:
          net0: {bridge: "{{ bridge }}"}
        cloud_init:
          storage: "{{ disk_storage }}"
          user_data: "{{ user_data.volume }}"
          ipconfig:
            net0: {ip: dhcp}
