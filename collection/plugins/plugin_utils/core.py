# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""All that the collection takes from the underscored names of ansible-core, which any release may change.

Ansible has no public way for an action to reach its task or its host. These are the ones that its own actions use.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase


class CoreAction(ActionBase):
    """Gives those names ones of our own."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self._supports_async = True

    @property
    def task(self) -> Any:
        return self._task

    @property
    def connection(self) -> Any:
        return self._connection

    @property
    def loader(self) -> Any:
        return self._loader

    def is_windows(self) -> bool:
        return bool(getattr(self._connection._shell, "_IS_WINDOWS", False))

    def becomes_unprivileged(self) -> bool:
        return bool(self._is_become_unprivileged())

    def environment(self) -> dict[str, str]:
        """Returns what the `environment` keywords of the task and its parents set."""
        given: dict[str, object] = {}
        self._compute_environment_string(given)
        return {str(name): str(value) for name, value in given.items()}

    def find_file(self, name: str) -> str:
        """Searches the controller as ansible.builtin.copy does. Raises AnsibleFileNotFound."""
        return str(self._find_needle("files", name))

    def upload(self, name: str, source: Path | bytes) -> str:
        """Puts a file into the task's temporary folder on the target, which Ansible removes. Returns its path."""
        shell = self._connection._shell
        remote = str(shell.join_path(shell.tmpdir or self._make_tmp_path(), name))
        if isinstance(source, Path):
            self._transfer_file(str(source), remote)
        else:
            self._transfer_data(remote, source)
        self._fixup_perms2([shell.tmpdir, remote])
        return remote

    def execute(self, command: str, stdin: bytes | None = None) -> tuple[int, str, str]:
        """Runs a command on the target. Returns its exit status, standard output and standard error."""
        reply = self._low_level_execute_command(command, in_data=stdin)
        return reply["rc"], reply["stdout"], reply["stderr"]

    def execute_module(self, path: Path, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Runs a file of the controller as Ansible runs any module, which is how `async` works."""
        self._shared_loader_obj.module_loader.add_directory(str(path.parent))
        name = f"ansible.legacy.{path.stem}"
        return dict(self._execute_module(name, args, task_vars=task_vars, wrap_async=bool(self._task.async_val)))
