---
# The guests that there are. A guest with the name of a host in fleet.yml is that host.
plugin: idem.pve.inventory
details: [config]  # for the static addresses; with DHCP, ask for addresses
