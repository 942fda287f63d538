---
requires_ansible: ">=2.15.0"

action_groups:
  all: [vm, container, disk, file]
