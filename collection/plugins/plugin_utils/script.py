# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The POSIX shell script that keeps the program on a target and runs it there.

The script travels on standard input, so neither arguments nor environment appear in a process list.
Its first line of output is a report: MARKER, then `ready PATH`, `missing SYSTEM MACHINE` or `error TEXT`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from shlex import quote
from typing import NamedTuple

MARKER = "idem.pve-report:"

# A folder counts only if it is the user's own and nobody else may write to it. Each base is expanded by the
# target's shell, as Ansible does with remote_tmp.
_LOCATE = """
uid=$(id -u) platform=$(uname -sm)
for base in {bases}; do
  folder=$base/idem.pve-$uid
  [ -d "$folder" ] || (umask 077 && mkdir -p "$folder") 2>/dev/null
  [ -n "$(find "$folder" -prune -type d -user "$uid" ! -perm -020 ! -perm -002 2>/dev/null)" ] && break
  folder=
done
[ -n "$folder" ] || {{ echo {marker} error "user $uid can make no private folder in" {bases}; exit 1; }}
program=$folder/{version}-${{platform% *}}-${{platform#* }}
"""

# The rename is atomic, so that forks which share a target never run half a file.
_INSTALL = """
problem=$({{ cp {upload} "$program.$$" && chmod 700 "$program.$$" && mv -f "$program.$$" "$program"; }} 2>&1) ||
  {{ rm -f "$program.$$"; echo {marker} error $problem; exit 1; }}
"""

_REPORT = """
[ -f "$program" ] || {{ echo {marker} missing "$platform"; exit 0; }}
[ -x "$program" ] || {{ echo {marker} error "$folder does not allow programs to run (noexec)"; exit 1; }}
printf '%s\\n' "{marker} ready $program"
"""

_RUN_STOPPABLE = """
{command} &
echo $! >"$folder/{run_id}.pid"
wait $!; status=$?; rm -f "$folder/{run_id}.pid"; exit $status
"""

_STOP = """
pid=$(cat "$folder/{run_id}.pid") && kill -TERM "$pid" || exit
waited=0
while kill -0 "$pid"; do
  [ $((waited += 1)) -le {grace_seconds} ] || {{ kill -KILL "$pid"; break; }}
  sleep 1
done
exit
"""


class Report(NamedTuple):
    """What the script said. The status is empty if it never started."""

    status: str
    detail: str
    output: str


def locate(bases: Sequence[str], version: str, upload: str | None) -> str:
    """Returns a script that finds the program, first installing the file `upload` if there is one."""
    expanded = " ".join(f'"$(echo {base})"' for base in bases)
    install = _INSTALL.format(upload=quote(upload), marker=MARKER) if upload else ""
    return _LOCATE.format(bases=expanded, version=version, marker=MARKER) + install + _REPORT.format(marker=MARKER)


def run(arguments: str, environment: Mapping[str, str]) -> str:
    """Returns the lines that follow `locate` to run the program."""
    return _command(arguments, environment) + "\nexit\n"


def run_stoppable(arguments: str, environment: Mapping[str, str], run_id: str) -> str:
    """Is like `run`, and leaves the process ID where `stop` finds it."""
    return _RUN_STOPPABLE.format(command=_command(arguments, environment), run_id=run_id)


def stop(run_id: str, grace_seconds: int) -> str:
    """Returns the lines that follow `locate` to send a run SIGTERM and wait for its end."""
    return _STOP.format(run_id=run_id, grace_seconds=grace_seconds)


def _command(arguments: str, environment: Mapping[str, str]) -> str:
    """`export` and `printf` are built into the shell, so no process has a secret among its arguments."""
    exports = "".join(f"export {quote(f'{name}={value}')}; " for name, value in environment.items())
    return f'printf %s {quote(arguments)} | (set -- "$program"; {exports}exec "$1" -)'


def launcher(program: str) -> str:
    """Returns a module of three lines, which Ansible's async wrapper copies instead of the program."""
    return f'#!/bin/sh\n# WANT_JSON\nexec {quote(program)} "$1"\n'


def parse(stdout: str) -> Report:
    """Splits the script's output. Whatever a login script printed before the report is dropped."""
    line, _, output = stdout.partition(MARKER)[2].partition("\n")
    status, _, detail = line.strip().partition(" ")
    return Report(status, detail, output)
