"""Finds the backends: every folder here that has a `backend.py`, and those that extensions add."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.errors import unknown_name

_LISTED_FIRST = ("paddle", "mindspore")


def _built_in_names() -> tuple[str, ...]:
    found = sorted(path.parent.name for path in Path(__file__).parent.glob("*/backend.py"))
    others = [name for name in found if name not in _LISTED_FIRST]
    return (*_LISTED_FIRST, *others)


NAMES = _built_in_names()
_registered: dict[str, Backend] = {}


def load(name: str) -> Backend:
    if name in _registered:
        return _registered[name]
    return importlib.import_module(f"{__package__}.{name}.backend").BACKEND


def named(text: str) -> str:
    """Returns the name of the backend that a user means, such as "torch" for "PyTorch". Raises SetupError if none."""
    for name in NAMES:
        backend = load(name)
        if text.lower() in (name, backend.distribution, *backend.aliases):
            return name
    raise unknown_name("framework", text, NAMES)


def register(backend: Backend) -> None:
    """Adds a backend, or replaces the one that has its name."""
    global NAMES
    _registered[backend.name] = backend
    if backend.name not in NAMES:
        NAMES = (*NAMES, backend.name)
    if backend.home:
        # A user's own tests import the backend's modules in this process, so its folder has to be a package here.
        package = sys.modules.setdefault(backend.package, ModuleType(backend.package))
        package.__path__ = [str(backend.home)]
