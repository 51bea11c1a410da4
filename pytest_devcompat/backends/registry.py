"""Finds the backends: every folder here that has a `backend.py`."""

from __future__ import annotations

import importlib
from pathlib import Path

from pytest_devcompat.backends.record import Backend

NAMES = tuple(sorted((path.parent.name for path in Path(__file__).parent.glob("*/backend.py")), reverse=True))


def load(name: str) -> Backend:
    return importlib.import_module(f"{__package__}.{name}.backend").BACKEND
