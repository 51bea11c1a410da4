"""The errors for problems that the user can fix. They are shown without a traceback."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class SetupError(Exception):
    """The run cannot start. The message names the cause and the next step."""


class Refusal(SetupError):
    """Going on would put a file of the user's at risk. Nothing has been changed."""


def unknown_name(what: str, name: str, valid: Iterable[str]) -> SetupError:
    """An error for a misspelt name, with the nearest valid ones."""
    valid = list(valid)
    close = difflib.get_close_matches(name, valid, n=3)
    if close:
        return SetupError(f"unknown {what} {name!r}. Did you mean {' or '.join(close)}?")
    return SetupError(f"unknown {what} {name!r}. Choose from {', '.join(valid)}.")
