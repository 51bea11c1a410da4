"""The facts about this machine that can decide a result."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import socket
from pathlib import Path
from typing import Any

_ARITHMETIC_FLAG = re.compile(r"sse4\w*|avx\w*|fma|f16c|amx\w*|asimd\w*|fphp|sve\w*|bf16|i8mm")
ASCEND_ROOT = Path("/usr/local/Ascend")


def _field(path: Path, *names: str) -> str:
    """The value of the first of these names in a file of `name=value` or `name : value` lines."""
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
    found = (re.search(rf"(?m)^{name}[ \t]*[=:][ \t]*(.+?)\s*$", text) for name in names)
    return next((match[1] for match in found if match), "")


def machine_id() -> str:
    """Tells machines apart without naming them."""
    return hashlib.sha256(f"{socket.gethostname()} {_field(Path('/proc/cpuinfo'), 'model name')}".encode()).hexdigest()[
        :8
    ]


def describe() -> dict[str, Any]:
    """CPU flags are read on Linux only."""
    cpuinfo = Path("/proc/cpuinfo")
    return {
        "os": " ".join([platform.system(), platform.release(), *platform.libc_ver()]).strip(),
        "architecture": platform.machine(),
        "cpu": _field(cpuinfo, "model name") or platform.processor(),
        "cpu_flags": sorted(filter(_ARITHMETIC_FLAG.fullmatch, _field(cpuinfo, "flags", "Features").split())),
    }


def ascend_versions(root: Path = ASCEND_ROOT) -> dict[str, str]:
    """Of the driver, and of the CANN toolkit that the environment points to."""
    named = os.environ.get("ASCEND_HOME_PATH") or os.environ.get("ASCEND_TOOLKIT_HOME")
    homes = [Path(named)] if named else [root / "cann", root / "ascend-toolkit" / "latest"]
    files = [file for home in homes for file in sorted(home.glob("*-linux/ascend_toolkit_install.info"))]
    files += [home / "compiler" / "version.info" for home in homes]
    versions = {
        "driver": _field(root / "driver" / "version.info", "package_version", "Version"),
        "cann": next(filter(None, (_field(file, "version", "Version") for file in files)), ""),
    }
    return {name: version for name, version in versions.items() if version}
