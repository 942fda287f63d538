---
ancestor: null
releases:
  0.1.0:
    release_date: "2026-12-26"
    changes:
      release_summary: >-
        The first release. It has modules for VMs, containers, disks and files, and the command line ``idem-pve`` with ``plan``,
        ``apply`` and ``export``.
    modules:
      - name: container
        description: Manage a Proxmox VE container.
        namespace: ""
      - name: disk
        description: Manage one disk of a Proxmox VE virtual machine, or one mount point of a container.
        namespace: ""
      - name: file
        description: Keep an ISO image, container template, disk image or snippet on a Proxmox VE storage.
        namespace: ""
      - name: vm
        description: Manage a Proxmox VE virtual machine.
        namespace: ""
  0.2.0:
    release_date: "2026-12-29"
    changes:
      release_summary: >-
        This release adds snapshots, backups and restores, a guest's HA and firewall, raw lxc lines, an inventory plugin, and one
        task for a whole fleet. The options, flags and site files of 0.1.0 keep working, but many wrong results are corrected.
        Read the upgrade notes, and preview your playbooks with ``--check --diff`` before you run them.
      major_changes:
        - >-
          vm, container - the new option ``restore`` makes a missing guest from a backup. It never overwrites a guest.
        - >-
          vm, container - the new options ``ha`` and ``firewall`` manage a guest's HA resource and its own firewall.
        - >-
          container - the new option ``lxc`` manages raw ``lxc.*`` lines. Changing them needs SSH to the node as root.
        - >-
          idem-pve - the new command ``list`` prints a table of guests, and ``export`` takes its filters ``--tag``, ``--pool`` and
          ``--node``.
        - >-
          idem-pve - ``plan --strict`` also reports the guests, slots and settings that a site does not name.
      breaking_changes:
        - >-
          vm, container - ``state: started`` and ``restarted`` now take a guest out of HA's ``error`` state, even if the task does
          not name ``ha``, and so do ``stopped`` and ``absent`` for a running guest. That needs ``Sys.Console`` on ``/``. With
          ``started``, a running guest in that state gets a warning, or is restarted if the task has ``allow: [restart]``.
        - >-
          all modules - a task that has something to do now fails before its first write if the login lacks a privilege, and one
          message names all that are missing. This happens under ``--check`` too, except that a login which may only audit the
          guest gets warnings. Before, such a task failed half way.
        - >-
          all modules - Ansible's ``timeout`` keyword now sends SIGTERM first, and gives the task up to 70 seconds to restore a
          guest's power or protection. The task may therefore end that much later. Before, a container that had been stopped for a
          change stayed stopped.
        - >-
          vm - a change to ``cloud_init`` on a running VM is now listed in ``pending``, and ``allow: [restart]`` now restarts the
          VM for it. Take ``restart`` out of ``allow`` if you do not want that.
        - >-
          vm - a Windows VM whose ``cloud_init.password`` is stored as a hash gets the plain text once, since Windows took the
          hash for the password. A running VM that becomes Windows needs ``allow: [restart]`` for that.
        - >-
          vm, disk - a newer ``ms_cert`` on an existing EFI disk now makes PVE enrol the certificates, where it was refused.
          Suspend BitLocker first. A disk with newer certificates than the task names now counts as right, where the task failed
          on every run.
        - >-
          vm, container, disk - destroying, moving or renaming a volume now needs ``allow: [break_mounts]`` also if another guest
          uses it by its path on the node, such as ``/dev/pve/vm-100-disk-0`` or a bind mount of a ZFS subvolume.
        - >-
          vm, container, disk - on a storage plugin with its own volume names, such as LINSTOR, PVE's listing now decides who owns
          a volume. Such a volume can grow, is guarded by ``protection``, and is previewed as destroyed by ``state: absent``.
          Before, the preview said that it would be detached, and the apply destroyed it.
        - >-
          vm, container, disk - a guest that has one volume in two slots is now refused as a template, and that volume is not
          handed over by ``take_from``. Detach one of the slots first.
        - >-
          vm, container - ``state: absent`` by name with ``pool`` now leaves a guest outside that pool alone, with a warning,
          since it may be a namesake. To remove it anyway, give ``vmid`` or leave out ``pool``. If the login cannot tell who is in
          the pool, the task fails and asks for ``Pool.Audit``.
        - >-
          vm, container, disk - a task now fails before it stops, restarts or migrates a guest that could not start again because
          a snippet, an ISO image or a bridge is missing on its node. Before, the guest was left stopped.
        - >-
          vm, container - a task that would create a guest by name now first waits for running restores, since one of them may
          bring that name. Before, it could make a second guest.
        - >-
          vm, container, disk - a volume now grows before a pending edit of it is written, so the entries of ``steps`` come in
          another order. Before, the config could keep the old size after the next restart.
        - >-
          vm, container, disk - a pending change now gives a warning on every run until the guest is restarted, under Ansible and
          with ``--json``.
        - >-
          vm, container, disk - a ``format`` that the storage does not have is now refused, and so is such a ``clone.format``.
          Before, PVE could fall back to raw, and the disk was copied on every run.
        - >-
          vm, container - a full clone with a ``clone.storage`` that only its ``node`` has now ends up on that storage, by further
          ``move`` steps. Before, it stayed on the source's shared storage, or its migration failed.
        - >-
          vm - a running VM now needs ``allow: [restart]`` to migrate if it has virtiofs, a mapped USB device, or snapshots on ZFS
          without a replication job. Before, PVE failed the migration.
        - >-
          vm, disk - moving a disk that uses io_uring to thick LVM or CIFS now needs ``allow: [restart]`` if its VM runs, and a
          clone of that VM to such a storage is refused before any write. Before, PVE failed the copy.
        - >-
          vm, disk - a line that gives an ISO image as a disk, such as ``local:iso/x.iso,media=disk``, is now refused, as is an
          unknown ``media``. Before, it was written as a CD. A guest that already has such a line keeps it.
        - >-
          vm, container - under ``--check``, the ``status`` of a guest that is missing and would not be created is now ``absent``
          instead of ``stopped``.
        - >-
          vm, container - the diffs have more lines. That of a clone shows its node, pool and storage and whether it is full, that
          of a new container its ``ostemplate`` and ``unprivileged``, and that of a removal what goes with the guest.
        - >-
          vm, container, disk - with ``timeout``, a login that cannot see other users' tasks now waits that long for a lock.
          Before, it waited at most two minutes.
        - >-
          vm, container - a misspelt choice in a config value is now reported once the guest has been read, still before any
          write. It is no longer an error with ``state: absent``.
        - >-
          file - JSON, XML and short error texts are now refused as images and templates. Before, a server's error message could
          replace a good file.
        - >-
          file - XML from a ``url`` without ``checksum`` is now refused for a YAML, JSON or shell snippet. Give ``checksum`` if
          the content is right.
        - >-
          file - a URL that only the node can reach now needs ``checksum`` if it is served as JSON or XML.
        - >-
          file - ``timeout`` now also limits the module's own downloads, and its wait for other forks. Raise it or leave it out if
          a download takes longer.
        - >-
          file - forks on one machine that store the same file now take turns. Only one of them uploads it and reports
          ``changed``.
        - >-
          file - a task now fails if ``src`` changes during its upload, even by ``chmod``, and the old file stays. Before, a
          mixture of both versions could be stored.
        - >-
          file - a snippet is now refused if the machine that SSH reaches lacks the storage's folder or is another node. Behind a
          reverse proxy, set ``ssh_host``. Before, the snippet was written to the proxy's machine.
        - >-
          file - deleting a spare file that an interrupted replacement has left needs ``Datastore.Allocate``, and that is now
          checked before the first write.
        - >-
          idem-pve - ``plan`` now fails if a guest, template, pool or file is missing and no entry provides it. Before, it could
          report no changes and exit with 0. Ansible's ``--check`` still only warns.
        - >-
          idem-pve - the plan of a site now sees what earlier entries will make. It shows the real steps of a clone whose template
          is yet to be made, and some refusals that came during the apply now come before any write.
        - >-
          idem-pve - the exit status is now 1 if the output cannot be written, as on a full disk.
        - >-
          idem-pve - a command whose reader leaves early, as in ``apply | head``, now finishes its work. Before, it was killed
          half way.
        - >-
          idem-pve - ``--parallel`` now limits the requests of all of a site's connections together, and not those of each.
        - >-
          idem-pve - ``export`` now prints every guest that it can read and exits with 0, with a warning for each guest that it
          leaves out. Before, a node that was down or a guest that vanished gave no output, and a locked guest was left out
          silently.
        - >-
          idem-pve - ``export`` now includes ``ha``, ``firewall`` and ``lxc``, a container's volume of size 0, and a borrowed
          volume that is inactive. ``lxc`` holds the raw ``lxc.*`` lines, which were left out silently before. A site that you
          export anew therefore manages these too. Its ``ha`` needs ``Sys.Audit`` on ``/`` to be read, and ``Sys.Console`` there
          to be changed.
        - >-
          vm, container, disk - destroying a volume now needs ``allow: [break_mounts]`` also if its own guest still uses it by its
          path, as in a VM's ``args`` or a container's ``dev``.
        - >-
          vm, container, disk - a running guest is no longer shut down for a restart if one of its own volumes is gone, or if it
          would have memory hot-plug without NUMA. The task fails first, since the guest could not start again.
        - >-
          vm, container, disk - destroying, moving or renaming a volume that a container mounts by a raw ``lxc.mount.entry`` line
          now needs ``allow: [break_mounts]``.
        - >-
          idem-pve - a script that needs every guest from ``export`` must now check stderr, since the exit status is 0 even if
          some are left out. A value that no task can hold becomes a ``# TODO`` comment. Making a new container from an export
          with ``lxc`` needs SSH to the node as root.
        - >-
          vm - a new VM with ``smbios1`` and no ``uuid`` now gets a UUID, as it does from PVE. VMs that exist are not changed. To
          make one without, put ``smbios1.uuid`` in ``unset``.
        - >-
          vm - a new or moved cloud-init drive on LVM with volume chains is now raw, because PVE cannot clone a qcow2 one there.
        - >-
          all modules - a write that ran although a proxy reported an error is now reported as ``changed``. Before, the result
          said ``changed: false``.
        - >-
          vm, container, disk - a task now waits for every lock of a backup, and for a migration that is still cleaning up on its
          source node. Before, it failed after three seconds and advised you to unlock the guest. Give ``timeout`` to limit the
          wait.
        - >-
          vm, disk - the size of a disk in an OVA is now read first. The preview shows whether the imported disk grows, a smaller
          ``size`` is refused before any write, and a disk that the OVA does not describe gets a warning.
        - >-
          all modules - a diff now marks a line whose masked secret changes, as in a container's ``env``. Before, that change was
          not shown if a visible line changed beside it.
      minor_changes:
        - >-
          disk - if a VM and a container have the same name, the error now lists both, and ``node`` tells them apart.
        - >-
          collection - it now ships a program for all five platforms, so macOS on amd64 no longer needs Go.
        - >-
          file - ``checksum`` takes the URL of a checksum file, as in ``sha256:https://example.org/SHA256SUMS``, and is returned
          as a result. The task fails if it cannot read that file. A PGP signature in it is not verified.
        - >-
          file - ``state: absent`` takes the ``volume`` that an earlier task returned.
        - >-
          vm, disk - the new option ``import_working_storage`` names the storage on which PVE unpacks a disk of an OVA.
        - >-
          vm, container - a bind mount or a local ISO image that blocks a migration can be given ``shared: true`` or be ejected in
          the task that migrates.
        - >-
          vm, container - ``clone.snapname`` can be used with ``full: false`` where PVE can link to a snapshot.
        - >-
          vm, container - the errors for ``state: template`` and ``state: current`` say what to write instead. The refusal of a
          root-only option says so if a token has won over the task's password.
        - >-
          vm, container, disk - removing many guests, or growing many mount points, now takes requests in proportion to their
          number. The time to plan many removals is in proportion too.
      security_fixes:
        - >-
          idem-pve - one entry's secret is now masked in the output of the other entries of its site too.
        - >-
          idem-pve - ``--json`` now escapes the control characters U+007F to U+009F, with which a guest's description could steer
          a terminal.
        - >-
          vm, container - ``ip_addresses`` now leaves out an address that has a zone (``%...``), which a guest's agent could fill
          with any text.
      bugfixes:
        - >-
          collection - it now works on ansible-core 2.21 and later.
        - >-
          all modules - a read is now tried again after a slow failure, a slow TLS handshake, a proxy's error such as 429 or 524,
          or the 500 that PVE gives while a container exits. A ticket that PVE refuses is replaced.
        - >-
          all modules - a mapping or list that arrives as a text in Python's notation or with a trailing comma is now read, as
          Ansible's own ``dict`` type reads it.
        - >-
          all modules - PVE's releases are now compared as numbers, so 10.0 counts as newer than 9.2.
        - >-
          all modules - a value that JSON cannot carry, such as ``!!binary`` bytes or ``.nan``, is now refused by the name of its option.
        - >-
          file - ``Src`` or ``SRC`` is now searched for and decrypted as ``src`` is.
        - >-
          all modules - refusing a huge list no longer takes a hundred times its size in memory.
        - >-
          vm, container, disk - snapshots and a volume's users are now read anew after a wait or a conflict. Before, a snapshot
          that was taken meanwhile could leave a deletion pending that destroyed the disk at a later start, and the snapshot of a
          backup that had ended could block a task.
        - >-
          vm, container - a task now fails at once if HA gives up on starting or stopping the guest, and names HA's
          ``error`` state. So does a migration that fails under HA, if the login may see HA's tasks. Before, both waited until
          their time ran out.
        - >-
          vm, container - a migration that PVE cannot make is now refused before any write. That covers storage types that do not
          fit, a device of the node, a local ISO image in a snapshot, and shared storage that the target lacks. A volume that PVE
          cannot send to a shared ``migrate.target_storage`` is moved there first.
        - >-
          vm, container, disk - these are now refused before any write, where the task failed later: ``size: 0`` on LVM or Ceph RBD, a
          container template on thick LVM or LINSTOR or its move there, the import of an EFI or TPM volume without its type, and a
          migration together with the move of a volume that a snapshot or a second slot holds.
        - >-
          vm, container, disk - a size that a storage has rounded up now settles after a move or a clone. On every storage, a
          volume counts as having ``size`` if it is no larger than the next multiple of 4 MiB.
        - >-
          vm, container - a value that the guest already has is never refused, such as an ``ostype`` that PVE has detected or a
          pasted ``unused0``. The plan of an exported guest with such a value is now empty.
        - >-
          vm, container - ``description: "0"``, which PVE drops, is now refused before the write instead of failing after it.
        - >-
          vm, disk - ``import_from`` now works for a disk of an OVA whose storage holds no ``images``.
        - >-
          vm, disk - ``volume``, ``from`` and ``import_from`` now find a qcow2 volume on LVM whose guest is stopped.
        - >-
          vm - a disk that is lent on thick LVM or LINSTOR no longer needs ``break_mounts`` when its owner becomes a template,
          since it keeps its name.
        - >-
          vm, container - a snippet on a storage that has not enabled ``snippets`` content no longer counts as missing, since PVE
          uses it all the same.
        - >-
          vm - a comma in a text of ``smbios1`` is now stored instead of being refused.
        - >-
          file - snippets now work on a storage that has ``content-dirs``.
        - >-
          file - tasks on several machines that replace one file no longer fail when one of them downloads its spare late.
        - >-
          file - bytes after the end of a gzip or bzip2 stream are now ignored, as router images need.
        - >-
          file - an unrelated ``@cert-authority`` line in ``known_hosts`` no longer hides the node's own key.
        - >-
          vm, container - a task by VMID now waits for a restore that is running over its guest.
      known_issues:
        - >-
          Nothing has run against a real PVE cluster. The tests use a simulator that is checked against recordings of PVE 9.2's
          own API code.
    modules:
      - name: backup
        description: Keep a backup of a Proxmox VE virtual machine or container.
        namespace: ""
      - name: guest_info
        description: Find Proxmox VE guests and tell about them.
        namespace: ""
      - name: site
        description: Manage many Proxmox VE guests, disks and files in one task.
        namespace: ""
      - name: snapshot
        description: Take, delete or roll back to a snapshot of a Proxmox VE virtual machine or container.
        namespace: ""
    plugins:
      inventory:
        - name: inventory
          description: Use Proxmox VE guests as hosts.
          namespace: null
