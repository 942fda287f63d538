# GNU General Public License v3.0+ (see LICENSE)
# SPDX-License-Identifier: GPL-3.0-or-later
"""Finds the Go program behind the modules: shipped in libexec/, or on first use decompressed or built."""

from __future__ import annotations

import fcntl
import functools
import hashlib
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
    cached = cache / "idem.pve" / "builds" / source_hash() / platform.file_name
    if not cached.exists():
        _add_to_cache(platform, cached)
    return cached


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
    for top in ("modules", "internal", "pkg", "scripts"):
        for folder, subfolders, names in os.walk(ROOT / top):
            subfolders[:] = [name for name in subfolders if name != "testdata"]
            yield from (os.path.join(folder, name) for name in names if not name.endswith("_test.go"))


def _add_to_cache(platform: Platform, cached: Path) -> None:
    cached.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Nothing but programs goes into that folder: Ansible takes any `name.suffix` there for the module.
    with open(cached.parent.with_suffix(".lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if cached.exists():  # another fork made it while this one waited
            return
        with tempfile.TemporaryDirectory(dir=cached.parent.parent) as scratch:
            output = Path(scratch, cached.name)
            compressed = ROOT / "libexec" / f"{platform.file_name}.xz"
            if compressed.exists():
                _decompress(compressed, output)
            else:
                _build(platform, output)
            output.replace(cached)


def _decompress(compressed: Path, output: Path) -> None:
    import lzma  # some builds of Python lack it, and the common platforms need none

    output.write_bytes(lzma.decompress(compressed.read_bytes()))
    output.chmod(0o755)


def _build(platform: Platform, output: Path) -> None:
    label = f"{platform.system}/{platform.architecture}"
    if shutil.which("go") is None:
        raise AnsibleActionFail(
            f"This copy of idem.pve has no program for {label}, and Go, which would build it, is not on PATH. "
            "Install Go on the controller, or install the collection from a release tarball that has this platform."
        )
    Display().display(f"Building idem.pve for {label}. This happens once and may take a few minutes.", stderr=True)
    build = subprocess.run(
        ["/bin/sh", "scripts/build", str(output), "./modules/collection"],
        cwd=ROOT,
        env={**os.environ, "GOOS": platform.system, "GOARCH": platform.architecture, "GOWORK": "off"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if build.returncode != 0:
        raise AnsibleActionFail(f"Go could not build idem.pve for {label}:\n{build.stderr.strip()}")
