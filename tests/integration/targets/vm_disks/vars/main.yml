---
vm_disks_six:
  - {slot: scsi0, storage: "{{ pve_disk_storage }}", size: 2G, iothread: true, discard: true, ssd: true}
  - {slot: scsi1, storage: "{{ pve_disk_storage }}", size: 1G, iothread: true, discard: true}
  - {slot: scsi3, storage: "{{ pve_qcow2_storage }}", size: 1G, format: qcow2}
  - {slot: virtio0, storage: "{{ pve_disk_storage }}", size: 1G, iothread: true}
  - {slot: virtio1, storage: "{{ pve_qcow2_storage }}", size: 1G, format: raw, discard: true}
  - {slot: sata0, storage: "{{ pve_qcow2_storage }}", size: 1G, format: qcow2, ssd: true}
vm_disks_seventh: {slot: scsi2, storage: "{{ pve_disk_storage }}", size: 3G}
