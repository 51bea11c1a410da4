"""Reads the environment variables safely from a background thread."""

from __future__ import annotations

import os


def current_variables() -> dict[str, str]:
    """`dict(os.environ)` raises KeyError if another thread removes a variable, as pytest does after each test."""
    values = {name: os.environ.get(name) for name in os.environ}
    return {name: value for name, value in values.items() if value is not None}
