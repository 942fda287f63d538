# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the file that `src` names on the controller, and brings it to where the program runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleActionFail, AnsibleFileNotFound

from .core import CoreAction
from .program import Values


@contextlib.contextmanager
def provided(action: CoreAction, args: Values, upload_name: str) -> Iterator[None]:
    """Points `src` in the file module's arguments at a file that the program can read until the block ends."""
    found = _find(action, args)
    if found is None:
        yield
        return
    key = _key(args, "src")
    readable = args[key] = str(action.loader.get_real_file(found))
    decrypted = not os.path.samefile(readable, found)
    try:
        on_controller = action.connection.transport == "local" and not action.becomes_unprivileged()
        if not on_controller or (decrypted and action.task.async_val):  # an async job outlives the decrypted copy
            args[key] = action.upload(upload_name, Path(readable))
        yield
    finally:
        if decrypted:
            action.loader.cleanup_tmp_file(readable)


def _key(args: Values, option: str) -> str:
    """Returns an option's name as the task spells it, since the program takes any letter case."""
    return next((key for key in args if key.strip().lower() == option), option)


def _find(action: CoreAction, args: Values) -> str | None:
    """Returns the file on the controller, or None if the task needs none."""
    key = _key(args, "src")
    written = args.get(key)
    if not isinstance(written, str) or not written:
        return None
    args["_idem_src_name"] = written
    if "://" in written:  # which may hold a password, so it is not repeated
        raise AnsibleActionFail("src: is a URL, and src is a file on the controller. Give it as `url`.")
    if "\n" in written.strip() or "-----BEGIN " in written:  # likewise
        raise AnsibleActionFail("src: holds the text of a file, not its path. Give it as `content`.")
    if str(args.get(_key(args, "state"))).strip().lower() == "absent":  # only the name matters
        return None
    try:
        found = _search(action, written)
    except AnsibleFileNotFound as error:
        if not action.task.check_mode:
            places = ", ".join(dict.fromkeys(getattr(error, "paths", None) or [written]))
            raise AnsibleActionFail(f"src: the controller has no {written}. Looked for: {places}") from None
        # An earlier task may make it. The program must find it missing too, and not a namesake on the target.
        args[key] = os.path.join(constants.DEFAULT_LOCAL_TMP, "missing", written.lstrip("/"))
        return None
    if not os.path.isfile(found):
        raise AnsibleActionFail(f"src: {found} is not a file. To send the files of a folder, loop over them.")
    return found


def _search(action: CoreAction, written: str) -> str:
    if "\\" in written:
        with contextlib.suppress(AnsibleFileNotFound):  # the backslash may be part of a name
            return action.find_file(written.replace("\\", "/"))
    return action.find_file(written)
