# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later

from ..plugin_utils.action import Action


class ActionModule(Action):
    module = "disk"


def main() -> None:
    """ansible-lint checks a task's options through this, where a module has an action plugin."""
    from ..modules import disk

    disk.main()
