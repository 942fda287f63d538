# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Gives the file entries of a site what a file task gets from the controller."""

from __future__ import annotations

import ast
import contextlib
import json

from ansible.errors import AnsibleActionFail

from . import src
from .core import CoreAction
from .program import Values


def provide_sources(action: CoreAction, args: Values, cleanup: contextlib.ExitStack) -> None:
    """Points `src` in each file entry at a file that the program can read. Any other mistake is left to the program."""
    for number, entry in enumerate(_entries(args), start=1):
        for module, options in entry.items() if isinstance(entry, dict) else ():
            if str(module).lower() in ("file", "idem.pve.file") and isinstance(options, dict):
                try:
                    cleanup.enter_context(src.provided(action, options, f"src{number}"))
                except AnsibleActionFail as error:
                    raise AnsibleActionFail(f"entry {number}: {error.message}") from None


def _entries(args: Values) -> list[object]:
    """Returns the entries. If the task has it as text, as an ad hoc command does, the list replaces the text."""
    name = next((key for key in args if key.strip().lower() == "entries"), "entries")
    if isinstance(args.get(name), str):
        args[name] = _parse(args[name])
    entries = args.get(name)
    return entries if isinstance(entries, list) else []


def _parse(text: str) -> object:
    """Reads JSON or Python's notation, as Ansible's dict type does. The error quotes nothing, for fear of secrets."""
    with contextlib.suppress(ValueError):
        return json.loads(text)
    with contextlib.suppress(ValueError, TypeError, SyntaxError):
        return json.loads(json.dumps(ast.literal_eval(text.strip())))
    raise AnsibleActionFail("entries: must be a list of entries such as `- vm: {name: web}`")
