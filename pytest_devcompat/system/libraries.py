"""Finds the shared library behind a shared library: the one that is really missing."""

from __future__ import annotations

import contextlib
import glob
import mmap
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_devcompat.system.tools import run_tool

LOADER_PATH = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
SEARCH_SECONDS = 4
USUAL_FOLDERS = (
    "/usr/local/Ascend/driver/lib64",
    "/usr/local/Ascend/driver/lib64/*",
    "/usr/local/Ascend/cann*/lib64",
    "/usr/local/Ascend/ascend-toolkit/latest/lib64",
    "~/Ascend/ascend-toolkit/latest/lib64",
    "/usr/local/cuda*/lib64",
    "/usr/lib/wsl/lib",
)
WINDOWS_COMPANIONS = ("zlibwapi.dll",)
"""What cuDNN's parts import, and NVIDIA does not ship with them."""

_NAME = re.compile(r"(?:[A-Za-z]:)?[\w./\\+-]*\w\.(?:so(?:\.\d+)*|dll)\b")
_LDD_ROW = re.compile(r"^\s*(\S+) => (not found|/.*?)(?: \(0x\w+\))?$", re.MULTILINE)
_PE_X86 = 0x14C


@dataclass(frozen=True)
class Gap:
    chain: Sequence[str]
    """Names, from a library that is there to the one at fault."""
    fault: str = "is not found"

    def __str__(self) -> str:
        return f"{self.chain[0]} needs {', which needs '.join(self.chain[1:])}, which {self.fault}"


def names_in(message: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(message)))


def on_loader_path(pattern: str) -> list[Path]:
    folders = filter(None, os.environ.get(LOADER_PATH, "").split(os.pathsep))
    return [Path(path) for folder in folders for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))]


def stray_copy(name: str, more_folders: Iterable[str] = ()) -> Path | None:
    """One in a usual place that the loader does not look in."""
    patterns = (
        os.path.join(os.path.expanduser(folder), glob.escape(name)) for folder in (*USUAL_FOLDERS, *more_folders)
    )
    return next((Path(path) for pattern in patterns for path in sorted(glob.glob(pattern))), None)


def gap_behind(message: str, folders: Sequence[Path]) -> Gap | None:
    """For a loader's message, which names either the library that failed or the one that is missing."""
    names, deadline = names_in(message), time.monotonic() + SEARCH_SECONDS
    own = [path for folder in folders for path in sorted(folder.rglob("*.so*")) if path.is_file()]
    for name in names:
        copies = [Path(name)] if os.path.isabs(name) else [*on_loader_path(name), *(p for p in own if p.name == name)]
        if gap := next(filter(None, (gap_in(copy) for copy in copies[:1] if copy.is_file())), None):
            return gap
    for library in own:
        if time.monotonic() > deadline:
            break
        if gap := gap_in(library, among=names):
            return gap
    return None


def gap_in(library: Path, among: Sequence[str] | None = None) -> Gap | None:
    """Needs ldd, and so Linux, except for a DLL."""
    if library.suffix.lower() == ".dll":
        return _gap_in_dll(library)
    needs = _needs(library)
    missing = next((name for name, path in needs.items() if not path and (among is None or name in among)), None)
    if not missing:
        return None
    # Each of these lacks it too, and the one with the fewest needs is the nearest to it.
    present = {name: path for name, path in needs.items() if path and not path.startswith(("/lib/", "/lib64/"))}
    between = {name: theirs for name, path in present.items() if (theirs := _needs(Path(path))).get(missing) == ""}
    return Gap([library.name, *sorted(between, key=lambda name: -len(between[name])), missing])


def _needs(library: Path) -> dict[str, str]:
    """The path of all that it loads, directly or not; empty for what is missing."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if ldd := shutil.which("ldd"):
            rows = _LDD_ROW.findall(run_tool([ldd, os.path.abspath(library)], SEARCH_SECONDS)[1])
            return {name: "" if path == "not found" else path for name, path in rows}
    return {}


def _gap_in_dll(library: Path) -> Gap | None:
    for name in WINDOWS_COMPANIONS:
        with _mapped(library) as content:
            if content.find(name.encode()) < 0:
                continue
        system = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32")
        copies = [copy for copy in (library.with_name(name), system / name, *on_loader_path(name)) if copy.is_file()]
        if not copies:
            return Gap([library.name, name])
        if _machine_of(copies[0]) == _PE_X86 != _machine_of(library):
            return Gap([library.name, name], f"is a 32-bit build in {copies[0].parent}")
    return None


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    """cuDNN's parts are hundreds of megabytes."""
    with contextlib.ExitStack() as stack:
        content: mmap.mmap | bytes = b""
        with contextlib.suppress(OSError, ValueError):
            file = stack.enter_context(open(path, "rb"))
            content = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        yield content


def _machine_of(dll: Path) -> int | None:
    with _mapped(dll) as content, contextlib.suppress(struct.error):
        return int(struct.unpack_from("<H", content, struct.unpack_from("<I", content, 0x3C)[0] + 4)[0])
    return None
