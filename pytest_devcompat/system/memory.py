"""The host's memory: what a process holds, what is left, and how much a probe may take."""

from __future__ import annotations

import contextlib
import re
import sys
from pathlib import Path

import psutil

from pytest_devcompat.errors import SetupError

MB = 1 << 20
_UNITS = {"k": 1 << 10, "m": MB, "": MB, "g": 1 << 30, "t": 1 << 40}
_CGROUP_FILES = {"": ("memory.max", "memory.current"), "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes")}


def held_by(process: psutil.Process) -> int:
    """Without mapped files, which the system can take back, and which grow as a library's code is first used."""
    info = process.memory_info()
    return int(info.private if sys.platform == "win32" else info.rss - getattr(info, "shared", 0))


def available() -> int:
    """Within the container's limit, if there is one."""
    return min([int(psutil.virtual_memory().available), *room_in_cgroups()])


def room_in_cgroups(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> list[int]:
    """Under each limit that applies to this process. Only Linux has any."""
    rooms, groups = [], []
    with contextlib.suppress(OSError):
        groups = re.findall(r"(?m)^\d+:(|memory):/(.*)$", membership.read_text())
    for controller, group in groups:
        for folder in (root / controller / part for part in (Path(group), *Path(group).parents)):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                limit, used = (int((folder / name).read_text()) for name in _CGROUP_FILES[controller])
                cache = re.findall(r"(?m)^(?:total_)?inactive_file (\d+)", (folder / "memory.stat").read_text())
                rooms.append(max(0, limit - used + int(cache[-1] if cache else 0)))
    return rooms


def cap(asked: int | None, default: int | None = None) -> int:
    """Never more than half of what is available, or 90% of it if the user asks."""
    room = available()
    return min(asked, room * 9 // 10) if asked else min(default or room, room // 2)


def parse_size(text: str, option: str) -> int:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([kmgt]?)(?:(?<=[kmgt])i?b)?", text.strip().lower())
    if not match or float(match[1]) * _UNITS[match[2]] < 1:
        raise SetupError(f"cannot read {option}={text}. Give a size above zero, as in 512MB or 2GB.")
    return int(float(match[1]) * _UNITS[match[2]])


def in_words(size: float) -> str:
    for unit, factor in (("GB", 1 << 30), ("MB", MB), ("KB", 1 << 10)):
        if abs(size) >= factor:
            return f"{size / factor:,.1f} {unit}"
    return f"{size:.0f} B"
