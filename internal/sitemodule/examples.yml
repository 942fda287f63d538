- name: Converge a clone, its template and their files, in any order
  idem.pve.site:
    entries:
      - vm:
          name: web
          state: started
          clone: {source: base}
          cloud_init: {storage: local-lvm, user_data: "local:snippets/user.yml"}
      - file: {storage: local, content_type: snippets, src: user.yml}
      - file: {storage: local, name: noble.qcow2, url: "{{ image_url }}"}
      - vm:
          name: base
          template: true
          disks:
            scsi0: {storage: local-lvm, import_from: "local:import/noble.qcow2"}

- name: Converge the entries that a variable holds, sixteen at a time
  idem.pve.site:
    entries: "{{ guests }}"
    parallel: 16
  register: fleet
