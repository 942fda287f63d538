# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs the Go program on a POSIX host, or as another user, from a copy that stays there."""

from __future__ import annotations

import json
import os
import shlex

from ansible.errors import AnsibleActionFail

from . import binary, program, script
from .core import CoreAction


def run(action: CoreAction, args: program.Values) -> program.Values:
    """Returns the module's result."""
    arguments, environment = json.dumps(args), action.environment()
    if not action.task.timeout:
        return _run_lines(action, script.run(arguments, environment))[1].result()

    run_id = os.urandom(8).hex()

    def stop() -> None:
        _run_script(action, _locate(action) + script.stop(run_id, program.GRACE_SECONDS))

    with program.on_timeout(stop):
        return _run_lines(action, script.run_stoppable(arguments, environment, run_id))[1].result()


def install(action: CoreAction) -> str:
    """Returns the program's path on the target."""
    return _run_lines(action, "")[0].detail


def _locate(action: CoreAction, upload: str | None = None) -> str:
    bases = [action.get_shell_option("remote_tmp"), *action.get_shell_option("system_tmpdirs")]
    return script.locate(bases, binary.source_hash(), upload)


def _run_lines(action: CoreAction, lines: str) -> tuple[script.Report, program.Output]:
    """Runs shell lines that have the program in $program: one command, unless it must be installed first."""
    report, output = _run_script(action, _locate(action) + lines)
    if report.status == "missing":
        upload = action.upload("pve", binary.find(binary.Platform.from_uname(*report.detail.split())))
        report, output = _run_script(action, _locate(action, upload) + lines)
    if report.status != "ready":
        cause = report.detail or (output.stderr + output.stdout).strip()
        advice = " Set ansible_remote_tmp to another folder." if report.status == "error" else ""
        raise AnsibleActionFail(f"Could not start idem.pve on the target: {cause}.{advice}")
    return report, output._replace(stdout=report.output)


def _run_script(action: CoreAction, text: str) -> tuple[script.Report, program.Output]:
    if _has_stdin(action):
        output = program.Output(*action.execute("/bin/sh", text.encode()))
        report = script.parse(output.stdout)
        if report.status or not action.connection.become:
            return report, output
        # The script never started: sudo may insist on a terminal, which a command with input does not get.
    # A shell may still be reading an earlier script, so each has a name of its own.
    path = action.upload(f"task-{os.urandom(4).hex()}.sh", text.encode())
    output = program.Output(*action.execute(f"/bin/sh {shlex.quote(path)}"))
    return script.parse(output.stdout), output


def _has_stdin(action: CoreAction) -> bool:
    become = action.connection.become
    if not action.connection.has_pipelining or (become and become.name != "sudo"):
        return False
    # For a password prompt, the local connection swaps standard input for a terminal.
    return not (become and action.connection.transport == "local" and action.get_become_option("become_pass"))
