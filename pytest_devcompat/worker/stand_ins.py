"""Makes up inputs for a traced call, and compares a device's result with the CPU's. Copied into scripts."""

from __future__ import annotations

from typing import Any

import numpy as np


def made_up(spec: dict[str, Any], seed: int) -> Any:
    """Values of a tensor's description, rounded to its dtype. Half precision is held as float32."""
    shape, dtype, random = spec["tensor"], spec["dtype"], np.random.RandomState(seed)
    size = int(np.prod(shape))
    if dtype == "bool":
        return (random.random_sample(size) < 0.5).reshape(shape)
    if "int" in dtype:
        low, high = spec["range"]
        distinct = spec["distinct"] and size <= high - low + 1 <= 64 * size
        values = low + (
            random.permutation(high - low + 1)[:size] if distinct else random.randint(0, high - low + 1, size)
        )
        if spec["apart"]:
            values = np.where(np.arange(size) % 8 == 7, random.choice(spec["apart"], size), values)
        return values.astype(dtype).reshape(shape)
    # Evenly spread, in a random order: a tie would leave a maximum's gradient open.
    unit = ((random.permutation(size) + 0.25) / max(size, 1)).astype("float64" if dtype == "float64" else "float32")
    values = {"any": 3 * unit - 1.4, "positive": 1.5 * unit + 0.25, "unit": 0.875 * unit + 0.0625}[spec["values"]]
    if spec["parameter"] and len(shape) > 1:
        values = (3 * unit - 1.5) / (size / shape[0]) ** 0.5
    if dtype == "bfloat16":
        values = (values.view("uint32") & np.uint32(0xFFFF0000)).view("float32")
    return (values.astype(dtype).astype("float32") if dtype == "float16" else values).reshape(shape)


def distance(observed: Any, expected: Any, dtype: str, slack: Any = 0) -> float:
    """The largest difference beyond `slack`, as a share of the element's own size plus the typical size."""
    if observed.shape != expected.shape:
        return float("inf")
    with np.errstate(all="ignore"):
        observed, expected = (np.asarray(a, "float64" if "64" in dtype else "float32") for a in (observed, expected))
        if "float" not in dtype:
            return float("inf") if (np.abs(observed - expected) > slack).any() else 0.0
        finite = np.isfinite(expected) & (np.abs(expected) < (60000 if dtype == "float16" else np.inf))
        typical = np.sqrt(np.mean(np.square(expected[finite], dtype="float64"))) if finite.any() else 0
        # A device may flush what is too small for its dtype.
        gap = np.abs(observed - expected) - slack - (2.0**-14 if dtype == "float16" else 1e-30)
        shares = np.where(finite, np.nan_to_num(gap / (np.abs(expected) + typical + 1e-30), nan=np.inf), 0)
        unlike = ~np.isfinite(expected) & (observed != expected) & ~(np.isnan(observed) & np.isnan(expected))
    return float("inf") if unlike.any() else float(shares.max(initial=0))
