---
dependencies:
  - setup_pve
