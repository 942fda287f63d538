# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the Go program behind the modules: shipped in libexec/, or built from the sources on first use."""

from __future__ import annotations

import fcntl
import functools
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ansible.errors import AnsibleActionFail
from ansible.utils.display import Display

# `plugins` may be a link into collection/, so the root is taken before links are resolved.
ROOT = Path(__file__).parents[2].resolve()

GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}


class Platform(NamedTuple):
    """A GOOS and a GOARCH."""

    system: str
    architecture: str

    @classmethod
    def from_uname(cls, system: str, machine: str) -> Platform:
        return cls(system.lower(), GO_ARCHITECTURES.get(machine, machine))

    @classmethod
    def local(cls) -> Platform:
        uname = os.uname()
        return cls.from_uname(uname.sysname, uname.machine)

    @property
    def file_name(self) -> str:
        return f"pve_{self.system}_{self.architecture}" + (".exe" if self.system == "windows" else "")


def find(platform: Platform) -> Path:
    """Returns the program for a platform, as a file on the controller."""
    shipped = ROOT / "libexec" / platform.file_name
    if shipped.exists():
        return shipped
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    built = cache / "idem.pve" / "builds" / source_hash() / platform.file_name
    if not built.exists():
        _build(platform, built)
    return built


@functools.cache
def source_hash() -> str:
    """Names this version of the program, on every platform. It changes with any edit to its sources."""
    digest = hashlib.sha256()
    for path in sorted(_sources()):
        with open(path, "rb") as source:
            digest.update(os.fsencode(path[len(str(ROOT)) :]) + b"\0" + source.read() + b"\0")
    return digest.hexdigest()[:20]


def _sources() -> Iterator[str]:
    for name in os.listdir(ROOT):
        if name.endswith(".go") or name in ("go.mod", "go.sum", "galaxy.yml", "MANIFEST.json"):
            yield os.path.join(ROOT, name)
    for top in ("modules", "internal", "pkg"):
        for folder, subfolders, names in os.walk(ROOT / top):
            subfolders[:] = [name for name in subfolders if name != "testdata"]
            yield from (os.path.join(folder, name) for name in names if not name.endswith("_test.go"))


def _build(platform: Platform, target: Path) -> None:
    label = f"{platform.system}/{platform.architecture}"
    go = shutil.which("go")
    if go is None:
        raise AnsibleActionFail(
            f"This copy of idem.pve has no program for {label}, and Go, which would build it, is not on PATH. "
            "Install Go on the controller, or install the collection from a release tarball that has this platform."
        )
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Nothing but programs goes into the target's folder: Ansible takes any `name.suffix` there for the module.
    with open(target.parent.with_suffix(".lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():  # another fork built it while this one waited
            return
        Display().display(f"Building idem.pve for {label}. This happens once and may take a few minutes.", stderr=True)
        with tempfile.TemporaryDirectory(dir=target.parent.parent) as scratch:
            output = Path(scratch, target.name)
            flags = ["-trimpath", "-buildvcs=false", "-ldflags=-s -w", *_galaxy_overlay(Path(scratch))]
            settings = {"GOOS": platform.system, "GOARCH": platform.architecture, "CGO_ENABLED": "0", "GOWORK": "off"}
            build = subprocess.run(
                [go, "build", *flags, "-o", str(output), "./modules/collection"],
                cwd=ROOT,
                env={**os.environ, **settings},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
            if build.returncode != 0:
                raise AnsibleActionFail(f"Go could not build idem.pve for {label}:\n{build.stderr.strip()}")
            output.replace(target)


def _galaxy_overlay(scratch: Path) -> list[str]:
    """The program embeds galaxy.yml for its version, and ansible-galaxy installs MANIFEST.json in its place."""
    if (ROOT / "galaxy.yml").exists():
        return []
    version = json.loads((ROOT / "MANIFEST.json").read_bytes())["collection_info"]["version"]
    galaxy, overlay = scratch / "galaxy.yml", scratch / "overlay.json"
    galaxy.write_text(f"---\nversion: {version}\n", encoding="utf-8")
    overlay.write_text(json.dumps({"Replace": {str(ROOT / "galaxy.yml"): str(galaxy)}}), encoding="utf-8")
    return [f"-overlay={overlay}"]
