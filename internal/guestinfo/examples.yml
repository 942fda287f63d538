- name: Find the production databases
  idem.pve.guest_info:
    tags: [db]
    pool: prod
    details: [config, addresses]
  register: databases

- name: Find the backups of one guest, newest first
  idem.pve.guest_info:
    name: web
    details: [backups]
  register: web
