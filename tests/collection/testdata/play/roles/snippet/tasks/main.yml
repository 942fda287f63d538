---
- name: A role's files come before the play's
  idem.pve.file: {src: plain.yml, name: role.yml}
