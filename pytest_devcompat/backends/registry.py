"""Finds the backends: every folder here that has a `backend.py`, and those that extensions add."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.errors import unknown_name

_FIRST = ("paddle", "mindspore")
NAMES = tuple(
    dict.fromkeys((*_FIRST, *sorted(path.parent.name for path in Path(__file__).parent.glob("*/backend.py"))))
)

_registered: dict[str, Backend] = {}


def load(name: str) -> Backend:
    return _registered.get(name) or importlib.import_module(f"{__package__}.{name}.backend").BACKEND


def named(text: str) -> str:
    """The backend's name, from that, its name for pip or its name in prose. Raises SetupError for any other."""
    for name in NAMES:
        if text.lower() in (name, load(name).distribution, *load(name).aliases):
            return name
    raise unknown_name("framework", text, NAMES)


def register(backend: Backend) -> None:
    """Adds it, or puts it in the place of the one with its name."""
    global NAMES
    NAMES, _registered[backend.name] = tuple(dict.fromkeys((*NAMES, backend.name))), backend
    if backend.home:  # for a user's own tests, which import it in this process
        sys.modules.setdefault(backend.package, ModuleType(backend.package)).__path__ = [str(backend.home)]
