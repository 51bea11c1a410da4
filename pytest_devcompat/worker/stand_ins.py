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
    if size >= 64 and spec["values"] == "any":
        # A kernel that leaves out the tail of a long sum would hardly change it, unless the tail stands out.
        values[-1] = 5 * np.abs(values).max()
    # In half precision the last bit tells one input from the next, so that two of them never tie.
    if dtype == "bfloat16":
        values = (values.view("uint32") & np.uint32(0xFFFE0000) | np.uint32(seed % 2 << 16)).view("float32")
    elif dtype == "float16":
        bits = values.astype("float16").view("uint16") & np.uint16(0xFFFE) | np.uint16(seed % 2)
        values = bits.view("float16").astype("float32")
    return values.reshape(shape)


def distance(observed: Any, expected: Any, dtype: str, slack: Any = 0) -> float:
    """The largest difference beyond `slack`, as a share of the element's own size plus the typical size.

    So zeros are at least 0.5 away, and half the result 0.25. Integers must be equal, and are never cast to floats.
    """
    if observed.shape != expected.shape:
        return float("inf")
    if expected.dtype.kind in "biu":
        is_alike = observed.dtype == expected.dtype
        unequal = observed != expected if is_alike else observed.astype(object) != expected.astype(object)
        return float("inf") if np.any(unequal & (slack == 0)) else 0.0
    with np.errstate(all="ignore"):
        wide = np.result_type(observed, expected, "float32")
        observed, expected = np.asarray(observed, wide), np.asarray(expected, wide)
        sizes = np.abs(expected)
        finite = sizes < (60000 if dtype == "float16" else np.inf)
        typical = np.sqrt(np.mean(np.square(sizes[finite], dtype="float64"))) if finite.any() else 0
        # A device may flush single values that are too small for its dtype, but not the whole of a large result.
        flushed = 2.0**-14 if dtype == "float16" else 1e-30
        if np.count_nonzero(sizes) >= 1024:
            flushed = min(flushed, max(typical / 8, flushed / 256))
        gap = np.abs(observed - expected) - slack - flushed
        shares = np.where(finite, np.nan_to_num(gap / (sizes + typical + 1e-30), nan=np.inf), 0)
        unlike = ~np.isfinite(expected) & (observed != expected) & ~(np.isnan(observed) & np.isnan(expected))
        # What is near the largest float16 may overflow, and may not vanish.
        unlike |= ~finite & (np.abs(observed) < 50000)
    if unlike.any():
        return float("inf")
    largest_share = float(shares.max(initial=0))
    return max(largest_share, 1.0) if lacks_a_row(observed, gap, typical, dtype) else largest_share


def lacks_a_row(observed: Any, gap: Any, typical: float, dtype: str) -> bool:
    """Whether a whole row is zero where it should not be. A row of small values would pass for a rounding."""
    if observed.ndim < 2 or not observed.size:
        return False
    is_missed = gap > typical * (2.0**-8 if dtype == "bfloat16" else 2.0**-11)
    for shape in ((-1, observed.shape[-1]), (len(observed), -1)):
        is_zero = ~observed.reshape(shape).any(1)
        if (is_missed.reshape(shape)[is_zero].sum(1) >= 4).any():
            return True
    return False
