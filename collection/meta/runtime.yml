---
requires_ansible: ">=2.15.0"

action_groups:
  all: [vm, container, disk, file]

plugin_routing:
  modules:
    vm: {action_plugin: idem.pve.pve}
    container: {action_plugin: idem.pve.pve}
    disk: {action_plugin: idem.pve.pve}
    file: {action_plugin: idem.pve.pve}
  # With these, Ansible imports the plugin once, before it forks. Without, every task compiles it again.
  action:
    vm: {redirect: idem.pve.pve}
    container: {redirect: idem.pve.pve}
    disk: {redirect: idem.pve.pve}
    file: {redirect: idem.pve.pve}
