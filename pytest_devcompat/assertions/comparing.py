"""What the assertions that compare two sets of values share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_devcompat.model_check.cpu_reference import LIMITS
from pytest_devcompat.ops.dtypes import Array

TF32_DISTANCE = LIMITS["float32"][1]
"""How far off a float32 result may be on a card that computes in TF32 or HF32."""


def allowed_distance(dtype: str, tolerance: float | None) -> float:
    """Returns the user's tolerance if there is one, and otherwise that of the dtype. Integers must be equal."""
    if tolerance is not None:
        return tolerance
    if dtype in LIMITS:
        return LIMITS[dtype][0]
    return 0


def require_evidence(outputs: Sequence[Array]) -> None:
    """Raises if there is nothing to compare, because two sides that both give only NaN would agree."""
    __tracebackhide__ = True
    if not outputs:
        raise AssertionError("the model returns no tensor, so there is nothing to compare")
    if not any(np.isfinite(output).any() for output in outputs):
        raise AssertionError("the model returns no finite value for these inputs, so there is nothing to compare")


def by_how_much(share: float) -> str:
    """Returns the words that follow "differs", such as "by 1.2%"."""
    if share < 1:
        return f"by {100 * share:.2g}%"
    return "widely"
