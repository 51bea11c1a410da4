"""The error for problems that the user can mend."""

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
    advice = f"Did you mean {' or '.join(close)}?" if close else f"Choose from {', '.join(valid)}."
    return SetupError(f"unknown {what} {name!r}. {advice}")
