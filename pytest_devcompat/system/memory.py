"""The host's memory: what a process holds, what is left, and how much a check may take."""

from __future__ import annotations

import contextlib
import re
import sys
from pathlib import Path

import psutil

from pytest_devcompat.errors import SetupError

KB = 1 << 10
MB = 1 << 20
GB = 1 << 30
TB = 1 << 40

_UNITS = {"k": KB, "m": MB, "g": GB, "t": TB, "": MB}
_SIZE = re.compile(r"(?P<number>[0-9]*\.?[0-9]+) ?(?P<unit>[kmgt]?)(?:(?<=[kmgt])i?b)?")
_CGROUP_MEMBERSHIP = re.compile(r"(?m)^\d+:(|memory):/(.*)$")
_CGROUP_FILES = {"": ("memory.max", "memory.current"), "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes")}
"""The files with the limit and the usage, by the controller's name. Version 2 of cgroups leaves that name empty."""


def held_by(process: psutil.Process) -> int:
    """Mapped files do not count. The system can take them back, and they grow as a library's code is first used."""
    info = process.memory_info()
    if sys.platform == "win32":
        return int(info.private)
    return int(info.rss - getattr(info, "shared", 0))


def available() -> int:
    """What the host has free, or what the container's limit still allows if that is less."""
    return min([int(psutil.virtual_memory().available), *room_in_cgroups()])


def room_in_cgroups(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> list[int]:
    """The free bytes under each limit that applies to this process. Only Linux has such limits."""
    try:
        groups = _CGROUP_MEMBERSHIP.findall(membership.read_text())
    except OSError:
        return []
    rooms = []
    for controller, group in groups:
        for level in (Path(group), *Path(group).parents):
            # A level without a limit lacks the file, or has "max" in it.
            with contextlib.suppress(OSError, ValueError):
                rooms.append(_room_in_cgroup(root / controller / level, controller))
    return rooms


def _room_in_cgroup(folder: Path, controller: str) -> int:
    limit_file, usage_file = _CGROUP_FILES[controller]
    limit = int((folder / limit_file).read_text())
    used = int((folder / usage_file).read_text())
    # The usage includes cached files, which the system drops when it needs the room.
    cached = re.findall(r"(?m)^(?:total_)?inactive_file (\d+)", (folder / "memory.stat").read_text())
    if cached:
        used -= int(cached[-1])
    return max(0, limit - used)


def cap(asked: int | None, default: int | None = None) -> int:
    """How much a check may take. It is at most half of what is available, or 90% if the user has asked for a size."""
    room = available()
    if asked:
        return min(asked, room * 9 // 10)
    if default:
        return min(default, room // 2)
    return room // 2


def parse_size(text: str, option: str) -> int:
    """Reads a size such as `512MB` or `0.5GiB`. A bare number is megabytes. `option` is for the error message."""
    match = _SIZE.fullmatch(text.strip().lower())
    size = int(float(match["number"]) * _UNITS[match["unit"]]) if match else 0
    if size == 0:
        raise SetupError(f"cannot read {option}={text}. Give a size above zero, as in 512MB or 2GB.")
    return size


def in_words(size: float) -> str:
    for unit, unit_bytes in (("GB", GB), ("MB", MB), ("KB", KB)):
        if abs(size) >= unit_bytes:
            return f"{size / unit_bytes:,.1f} {unit}"
    return f"{size:.0f} B"
