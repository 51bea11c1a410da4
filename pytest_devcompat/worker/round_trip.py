"""Checks that a card still holds data. Each backend's `touch_device` supplies the way there and back."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

_FLOATS_IN_A_MEGABYTE = 1 << 18
_FLOATS_IN_A_PAGE = 1024


def check_round_trip(megabytes: int, there_and_back: Callable[[Any], Any]) -> None:
    """Raises unless `there_and_back` returns the float32 array that it is given."""
    sent = np.zeros(megabytes * _FLOATS_IN_A_MEGABYTE, "float32")
    sent[::_FLOATS_IN_A_PAGE] = 1
    if not np.array_equal(there_and_back(sent), sent):
        raise RuntimeError("data copied to the device and back has changed")
