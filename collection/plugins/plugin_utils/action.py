# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes a task's arguments to the Go program that implements every module, and its result back.

Each module names this plugin in a file of its own under action/, because Ansible imports such a file once,
before it forks. Routed through runtime.yml, the plugin would be compiled again for every task.
"""

from __future__ import annotations

import datetime
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleFileNotFound
from ansible.plugins.action import ActionBase
from ansible.release import __version__ as ansible_version
from ansible.vars.clean import remove_internal_keys

from . import binary, script

Values = dict[str, Any]

# From ansible-core 2.19 on, a module's output is parsed under a named profile.
PARSE_PROFILE = ("legacy",) if tuple(map(int, ansible_version.split(".")[:2])) >= (2, 19) else ()

# What is done on import is done before Ansible forks, and so once in a run instead of once in each task.
if PARSE_PROFILE:
    from ansible.module_utils.common.json import Direction, get_module_decoder

    get_module_decoder(*PARSE_PROFILE, Direction.MODULE_TO_CONTROLLER)
binary.source_hash()


class Action(ActionBase):
    """Runs the program directly when it can, and otherwise through a copy that stays on the target."""

    module: str

    def run(self, tmp: str | None = None, task_vars: Values | None = None) -> Values:
        self._supports_async = True
        super().run(tmp, task_vars)
        task_vars = task_vars or {}
        if self._task.async_val and self._task.check_mode:
            raise AnsibleActionFail("Check mode and async cannot be used on the same task.")

        args: Values = json.loads(json.dumps(self._task.args, default=_plain))
        _require_text(args)
        args["_idem_module"] = self.module
        decrypted = None
        try:
            if self.module == "file" and isinstance(args.get("src"), str) and args["src"]:
                decrypted = self._provide_src(args)
            if self._is_windows():
                return self._run_on_windows(args, task_vars)
            if self._task.async_val:
                return self._run_async(args, task_vars)
            # Of all that Ansible adds to a module's arguments, and takes time to look up, the program reads these.
            args["_ansible_check_mode"], args["_ansible_diff"] = bool(self._task.check_mode), bool(self._task.diff)
            args["_ansible_debug"], args["_ansible_version"] = bool(constants.DEFAULT_DEBUG), ansible_version
            return self._run(json.dumps(args))
        finally:
            if decrypted:
                self._loader.cleanup_tmp_file(decrypted)

    def _is_direct(self) -> bool:
        return self._connection.transport == "local" and not self._connection.become

    def _is_windows(self) -> bool:
        return bool(getattr(self._connection._shell, "_IS_WINDOWS", False))

    def _provide_src(self, args: Values) -> str | None:
        """Points `src` at a file that the program can read. Returns the decrypted copy, if it took one."""
        written = args["_idem_src_name"] = args["src"]
        if "://" in written:  # which may hold a password, so it is not repeated
            raise AnsibleActionFail("src: is a URL, and src is a file on the controller. Give it as `url`.")
        if "\n" in written.strip() or "-----BEGIN " in written:  # likewise
            raise AnsibleActionFail("src: holds the text of a file, not its path. Give it as `content`.")
        if str(args.get("state")).strip().lower() == "absent":  # only the name matters
            return None
        try:
            found = self._find_src(written)
        except AnsibleFileNotFound as error:
            if not self._task.check_mode:
                places = ", ".join(dict.fromkeys(getattr(error, "paths", None) or [written]))
                raise AnsibleActionFail(f"src: the controller has no {written}. Looked for: {places}") from None
            # An earlier task may make it. The program must find it missing too, and not a namesake on the target.
            args["src"] = os.path.join(constants.DEFAULT_LOCAL_TMP, "missing", written.lstrip("/"))
            return None
        if not os.path.isfile(found):
            raise AnsibleActionFail(f"src: {found} is not a file. To send the files of a folder, loop over them.")

        readable = args["src"] = str(self._loader.get_real_file(found))
        decrypted = None if os.path.samefile(readable, found) else readable
        on_controller = self._connection.transport == "local" and not self._is_become_unprivileged()
        if not on_controller or (decrypted and self._task.async_val):  # an async job outlives the decrypted copy
            args["src"] = self._upload(readable, "src")
        return decrypted

    def _find_src(self, written: str) -> str:
        if "\\" in written:
            try:
                return str(self._find_needle("files", written.replace("\\", "/")))
            except AnsibleFileNotFound:
                pass  # the backslash may be part of a name
        return str(self._find_needle("files", written))

    def _upload(self, path: str, name: str) -> str:
        """Copies a file into the task's temporary folder on the target, which Ansible removes afterwards."""
        remote = self._temporary_path(name)
        self._transfer_file(path, remote)
        self._fixup_perms2([self._connection._shell.tmpdir, remote])
        return remote

    def _temporary_path(self, name: str) -> str:
        return str(self._connection._shell.join_path(self._connection._shell.tmpdir or self._make_tmp_path(), name))

    def _run(self, arguments: str) -> Values:
        given: Values = {}
        self._compute_environment_string(given)
        environment = {str(name): str(value) for name, value in given.items()}
        if self._is_direct():
            process = subprocess.run(
                [binary.find(binary.Platform.local()), "-"],
                input=arguments,
                cwd=self._loader.get_basedir(),
                env={**os.environ, **environment} if environment else None,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
            reply = {"rc": process.returncode, "stdout": process.stdout, "stderr": process.stderr}
        else:
            report, reply = self._on_target(script.run(arguments, environment))
            reply["stdout"] = report.output
        result: Values = self._parse_returned_data(reply, *PARSE_PROFILE)
        remove_internal_keys(result)
        return result

    def _on_target(self, lines: str) -> tuple[script.Report, Values]:
        """Runs shell lines that have the program in $program: one command, unless it must be installed first."""
        bases = [self.get_shell_option("remote_tmp"), *self.get_shell_option("system_tmpdirs")]
        version = binary.source_hash()
        report, reply = self._run_script(script.locate(bases, version, None) + lines)
        if report.status == "missing":
            program = binary.find(binary.Platform.from_uname(*report.detail.split()))
            report, reply = self._run_script(script.locate(bases, version, self._upload(str(program), "pve")) + lines)
        if report.status != "ready":
            cause = report.detail or (reply["stderr"] + reply["stdout"]).strip()
            advice = " Set ansible_remote_tmp to another folder." if report.status == "error" else ""
            raise AnsibleActionFail(f"Could not start idem.pve on the target: {cause}.{advice}")
        return report, reply

    def _run_script(self, text: str) -> tuple[script.Report, Values]:
        if self._has_stdin():
            reply = self._low_level_execute_command("/bin/sh", in_data=text.encode())
            report = script.parse(reply["stdout"])
            if report.status or not self._connection.become:
                return report, reply
            # The script never started: sudo may insist on a terminal, which a command with input does not get.
        path = self._temporary_path("task.sh")
        self._transfer_data(path, text)
        self._fixup_perms2([self._connection._shell.tmpdir, path])
        reply = self._low_level_execute_command(f"/bin/sh {self._connection._shell.quote(path)}")
        return script.parse(reply["stdout"]), reply

    def _has_stdin(self) -> bool:
        become = self._connection.become
        if not self._connection.has_pipelining or (become and become.name != "sudo"):
            return False
        # For a password prompt, the local connection swaps standard input for a terminal.
        return not (become and self._connection.transport == "local" and self.get_become_option("become_pass"))

    def _run_async(self, args: Values, task_vars: Values) -> Values:
        program = str(binary.find(binary.Platform.local())) if self._is_direct() else self._on_target("")[0].detail
        with tempfile.TemporaryDirectory(dir=constants.DEFAULT_LOCAL_TMP) as folder:
            # Ansible remembers modules by name, so each launcher has a name of its own.
            launcher = Path(folder, f"pve_{os.path.basename(folder)}")
            launcher.write_text(script.launcher(program), encoding="utf-8")
            return self._run_as_module(launcher, args, task_vars)

    def _run_on_windows(self, args: Values, task_vars: Values) -> Values:
        if self._task.async_val:
            raise AnsibleActionFail("Ansible cannot run a binary module with async on Windows. Delegate to localhost.")
        return self._run_as_module(binary.find(binary.Platform("windows", "amd64")), args, task_vars)

    def _run_as_module(self, path: Path, args: Values, task_vars: Values) -> Values:
        self._shared_loader_obj.module_loader.add_directory(str(path.parent))
        result: Values = self._execute_module(
            f"ansible.legacy.{path.stem}", args, task_vars=task_vars, wrap_async=bool(self._task.async_val)
        )
        return result


def _require_text(args: Values) -> None:
    """Refuses the bytes that a filter such as b64decode smuggles into a string. JSON would replace them."""
    for name, value in args.items():
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            remedy = "Put it in a file, and give that as `src`." if name == "content" else "Give it in UTF-8."
            raise AnsibleActionFail(f"{name}: holds bytes that are not text. {remedy}") from None


def _plain(value: object) -> object:
    """Turns what YAML, Jinja and the vault produce into what JSON can hold."""
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not hasattr(value, "splitlines"):
        return list(value)
    return str(value)  # decrypts an inline vault value, which acts like a string without being one
