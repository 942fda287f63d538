---
# An execution environment for AWX and ansible-runner, from the tarball that `make dist` leaves:
#
#     ansible-builder build --tag idem-pve-ee
#
# The modules need no Python library, and no Go.
version: 3

images:
  base_image:
    name: fedora:43

dependencies:
  python_interpreter:
    package_system: python3
  ansible_core:
    package_pip: ansible-core
  ansible_runner:
    package_pip: ansible-runner
  system:
    - openssh-clients
  galaxy:
    collections:
      - name: idem-pve/idem-pve-0.2.0.tar.gz
        type: file

additional_build_files:
  - src: dist/idem-pve-0.2.0.tar.gz
    dest: idem-pve
