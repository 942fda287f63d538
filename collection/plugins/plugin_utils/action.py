# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a task's arguments to the Go program that implements every module, and its result back.

Each module names this plugin in a file of its own under action/, because Ansible imports such a file once,
before it forks. Routed through runtime.yml, the plugin would be compiled again for every task.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.release import __version__ as ansible_version

from . import binary, entries, program, script, src, target
from .core import CoreAction
from .program import Values

# What is done on import is done before Ansible forks, and so once in a run instead of once in each task.
binary.source_hash()


class Action(CoreAction):
    """Runs the program directly when it can, and otherwise through a copy that stays on the target."""

    module: str

    def run(self, tmp: str | None = None, task_vars: Values | None = None) -> Values:
        super().run(tmp, task_vars)
        try:
            args = _arguments(self.task.args)
            args["_idem_module"] = self.module
            with contextlib.ExitStack() as sources:
                if self.module == "file":
                    sources.enter_context(src.provided(self, args, "src"))
                elif self.module == "site":
                    entries.provide_sources(self, args, sources)
                return self._run(args, task_vars or {})
        except AnsibleActionFail as error:
            # Before 2.19, Ansible takes the message of a raised failure for a template once it is registered.
            return {"failed": True, "msg": error.message}

    def _run(self, args: Values, task_vars: Values) -> Values:
        if self.task.async_val:
            return self._run_async(args, task_vars)
        if self.is_windows():
            return self.execute_module(binary.find(binary.Platform("windows", "amd64")), args, task_vars)
        # Of all that Ansible adds to a module's arguments, and takes time to look up, the program reads these.
        args["_ansible_check_mode"], args["_ansible_diff"] = bool(self.task.check_mode), bool(self.task.diff)
        args["_ansible_debug"], args["_ansible_version"] = bool(constants.DEFAULT_DEBUG), ansible_version
        if self._is_direct():
            return program.run(args, self.loader.get_basedir(), self.environment(), log=not self.task.no_log)
        return target.run(self, args)

    def _run_async(self, args: Values, task_vars: Values) -> Values:
        if self.task.check_mode:
            raise AnsibleActionFail("Check mode and async cannot be used on the same task.")
        if self.is_windows():
            raise AnsibleActionFail("Ansible cannot run a binary module with async on Windows. Delegate to localhost.")
        path = str(binary.find(binary.Platform.local())) if self._is_direct() else target.install(self)
        with tempfile.TemporaryDirectory(dir=constants.DEFAULT_LOCAL_TMP) as folder:
            # Ansible remembers modules by name, so each launcher has a name of its own.
            launcher = Path(folder, f"pve_{os.path.basename(folder)}")
            launcher.write_text(script.launcher(path), encoding="utf-8")
            return self.execute_module(launcher, args, task_vars)

    def _is_direct(self) -> bool:
        return self.connection.transport == "local" and not self.connection.become


def _arguments(given: Values) -> Values:
    """Returns a plain copy of a task's arguments, and refuses by name an option that JSON cannot carry."""
    args: Values = {}
    for name, value in given.items():
        try:
            option = program.plain({name: value})
            # A filter such as b64decode smuggles bytes into a string, and JSON would replace them.
            json.dumps(option, ensure_ascii=False, allow_nan=False).encode()
        except UnicodeError:
            remedy = "Put it in a file, and give that as `src`." if name == "content" else "Give it in UTF-8."
            raise AnsibleActionFail(f"{name}: holds bytes that are not text. {remedy}") from None
        except (TypeError, ValueError):
            raise AnsibleActionFail(f"{name}: holds .nan, .inf or a date as a key. Put that in quotes.") from None
        args.update(option)
    return args
