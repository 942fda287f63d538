# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs the Go program on the controller, and reads its result wherever it ran."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ansible.utils.display import Display

from . import binary

Values = dict[str, Any]

# After SIGTERM the program takes up to a minute to put things back, such as starting a guest that it had stopped.
GRACE_SECONDS = 70


class Output(NamedTuple):
    """What a process left."""

    status: int
    stdout: str
    stderr: str

    def result(self) -> Values:
        """Returns the module's result. Ansible evaluates no template in what an action returns."""
        # A target's login scripts may print lines of their own.
        line = next((line for line in self.stdout.split("\n") if line.startswith("{")), "")
        try:
            result: Values = json.loads(line)
        except ValueError:
            return {
                "failed": True,
                "msg": f"idem.pve ended with status {self.status} and no result; see module_stderr and module_stdout. "
                "Steps may have been taken, and a new run picks up from there.",
                "rc": self.status,
                "module_stdout": self.stdout,
                "module_stderr": self.stderr,
            }
        if not result.get("warnings"):  # as for any module
            result.pop("warnings", None)
        return result


def plain(args: Mapping[str, object]) -> Values:
    """Returns a copy of arguments that holds only what JSON can, with vaulted values decrypted."""
    copy: Values = json.loads(json.dumps(args, default=_plain))
    return copy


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


def run(args: Values, cwd: str | None = None, environment: Mapping[str, str] | None = None, log: bool = True) -> Values:
    """Runs the module that args["_idem_module"] names, and returns its result.

    If the task times out, and `log` allows it, a warning tells how the program ended.
    """
    process = subprocess.Popen(
        [binary.find(binary.Platform.local()), "-"],
        cwd=cwd,
        env={**os.environ, **environment} if environment else None,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )

    def wait(stdin: str | None = None, seconds: int | None = None) -> Values:
        stdout, stderr = process.communicate(stdin, seconds)
        return Output(process.returncode, stdout, stderr).result()

    def stop() -> None:
        process.terminate()
        try:
            result = wait(seconds=GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            result = wait()
        if log and result.get("failed"):
            Display().warning(f"idem.pve was stopped by the task's timeout: {result['msg']}")

    with on_timeout(stop):
        return wait(json.dumps(args))


@contextlib.contextmanager
def on_timeout(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` if the task's `timeout` keyword ends the block."""
    try:
        yield
    except (Exception, KeyboardInterrupt):  # Ctrl-C reaches the program by itself, and a second signal would kill it
        raise
    except BaseException:  # the timeout's class is private, and moves between releases
        stop()
        raise
