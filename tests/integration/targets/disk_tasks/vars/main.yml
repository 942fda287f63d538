---
disk_tasks_total_mib: 25600
disk_tasks_swap_mib: 512
disk_tasks_disks:
  - {slot: scsi0, size: "{{ disk_tasks_total_mib - disk_tasks_swap_mib }}M"}
  - {slot: scsi1, size: "{{ disk_tasks_swap_mib }}M"}
