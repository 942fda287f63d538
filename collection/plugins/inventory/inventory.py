# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Hands the hosts and groups that the Go program finds to Ansible."""

from __future__ import annotations

DOCUMENTATION = r"""
name: inventory
short_description: Use Proxmox VE guests as hosts
author: [The idem.pve project]
description:
  - Makes a host of each VM and container that is no template. Guests that share a name get their VMID appended,
    as in C(web_100).
  - Each key that M(idem.pve.guest_info) returns is a variable with C(pve_) before it. With any of C(details),
    C(ansible_host) is the first address that the guest reports, or else its static one.
  - The groups are C(pve_vms), C(pve_containers), C(pve_running), C(pve_node_NAME), C(pve_pool_NAME) and
    C(pve_tag_NAME).
  - A detail that C(compose), C(groups) or C(keyed_groups) names is read without being listed in C(details).
extends_documentation_fragment: [idem.pve.inventory, ansible.builtin.constructed, ansible.builtin.inventory_cache]
options:
  plugin:
    description: The name of this plugin.
    type: str
    required: true
    choices: [idem.pve.inventory]
"""

EXAMPLES = r"""
# cluster.pve.yml, with the connection in the PROXMOX_* variables
plugin: idem.pve.inventory
filters: {pool: prod}
details: [config, addresses]
keyed_groups:
  - {key: pve_config.ostype, prefix: os}
"""

import hashlib
import json
import os
import re

from ansible.errors import AnsibleParserError
from ansible.inventory.data import InventoryData
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.unsafe_proxy import wrap_var

from ..plugin_utils import program
from ..plugin_utils.program import Values

EXPRESSIONS = ("compose", "groups", "keyed_groups")
IDENTITY = ("pve_vmid", "pve_node")
# The program gets every other key of the file, and so reports a misspelt one.
ANSIBLE_OPTIONS = {
    *EXPRESSIONS,
    *("plugin", "strict", "leading_separator", "use_extra_vars"),
    *("cache", "cache_plugin", "cache_timeout", "cache_connection", "cache_prefix"),
}


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "idem.pve.inventory"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith((".yml", ".yaml"))

    def parse(self, inventory: InventoryData, loader: DataLoader, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        args = self._arguments(self._read_config_data(path))
        key = f"{self.get_cache_key(path)}_{_digest(args)}"
        result = self._cache.get(key) if cache and self.get_option("cache") else None
        if result is None:
            result = program.run(args, os.path.dirname(os.path.abspath(path)))
            if result.get("failed"):
                raise AnsibleParserError(result["msg"])
            if self.get_option("cache"):
                self._cache[key] = result
        for warning in result.get("warnings", ()):
            self.display.warning(warning)
        for group in result["groups"]:
            self.inventory.add_group(group)
        for host in result["hosts"]:
            self._add(host)

    def _arguments(self, config: Values) -> Values:
        given = {name: value for name, value in config.items() if name not in ANSIBLE_OPTIONS}
        args = program.plain(self.templar.template(given))
        args["_expressions"] = json.dumps(program.plain({name: self.get_option(name) for name in EXPRESSIONS}))
        return {**args, "_idem_module": "inventory"}

    def _add(self, host: Values) -> None:
        name = self.inventory.add_host(host["name"])
        earlier = self.inventory.get_host(name).vars
        if any(earlier.get(key, host["vars"][key]) != host["vars"][key] for key in IDENTITY):
            self.display.warning(
                f"{name}: two inventory files give this host a different VMID or node, and Ansible merges them; "
                "if these are two guests, give each file a run of its own"
            )
        for group in host["groups"]:
            self.inventory.add_child(self.inventory.add_group(group), name)
        # Before 2.19, Ansible evaluates a template in any text that is not marked, and a guest's owner writes these.
        variables = wrap_var(host["vars"])
        for variable, value in variables.items():
            self.inventory.set_variable(name, variable, value)
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, name, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, name, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, name, strict)


def _digest(args: Values) -> str:
    """Keeps the cached answers apart that one file gets for other options or another cluster. No secret goes in."""
    given = {**args, **{name: value for name, value in os.environ.items() if name.startswith("PROXMOX_")}}
    public = {name: value for name, value in given.items() if not re.search("(?i)password|secret|otp", name)}
    return hashlib.sha256(json.dumps(public, sort_keys=True).encode()).hexdigest()[:12]
