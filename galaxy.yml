---
namespace: idem
name: pve
version: 0.2.0
readme: README.md
authors:
  - The idem.pve project
description: Idempotent modules and an inventory for Proxmox VE guests, with their disks, files, snapshots, backups, firewall and HA
license:
  - GPL-3.0-or-later
tags: [proxmox, virtualization, cloud, infrastructure, linux]
# An install from git builds the modules on first use, so the Go sources must not be listed here.
build_ignore:
  - .ci
  - .tools
  - .ansible
  - .mypy_cache
  - .ruff_cache
  - bin
  - build
  - dist
  - tests
