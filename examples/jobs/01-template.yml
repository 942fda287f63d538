---
# Set image_url to your distribution's cloud image, and image_checksum to the one that it publishes.
# Needs PVE 8.4, and `import` content on file_storage. The connection comes from the PROXMOX_* environment variables.
- name: Turn a cloud image into a template
  hosts: localhost
  gather_facts: false
  vars:
    node: pve1
    file_storage: local
    disk_storage: local-lvm
    bridge: vmbr0
    template_name: cloud-template
    image_url: http://127.0.0.1:8080/cloud.img
    image_checksum: sha256:4b5e98b5f30ffced10c0ce945939ea14aee943ead7b57ab120342b5fb86e6fa4
  tasks:
    - name: The image is ready to import, under a name that PVE accepts
      idem.pve.file:
        node: "{{ node }}"
        storage: "{{ file_storage }}"
        content_type: import
        url: "{{ image_url }}"
        checksum: "{{ image_checksum }}"
      register: image

    - name: The template holds a copy of the image, grown to 8G
      idem.pve.vm:
        name: "{{ template_name }}"
        node: "{{ node }}"
        template: true
        ostype: l26
        memory: 1G
        agent: true
        scsihw: virtio-scsi-single
        boot: [scsi0]
        vga: serial0
        serial:
          serial0: socket
        disks:
          scsi0: {storage: "{{ disk_storage }}", size: 8G, import_from: "{{ image.volume }}", discard: true, iothread: true}
        networks:
          net0: {bridge: "{{ bridge }}"}
        cloud_init:
          storage: "{{ disk_storage }}"
