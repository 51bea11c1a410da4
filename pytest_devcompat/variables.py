"""The environment, for code that runs in a background thread."""

from __future__ import annotations

import os


def current_variables() -> dict[str, str]:
    """pytest removes a variable after each test, and `dict(os.environ)` raises KeyError if that happens meanwhile."""
    values = {name: os.environ.get(name) for name in os.environ}
    return {name: value for name, value in values.items() if value is not None}
