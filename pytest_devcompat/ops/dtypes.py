"""The number formats that are probed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LARGEST_EXACT_INTEGER = 2**53


def as_float64(values: Any) -> Array:
    """Raises ValueError for what float64 cannot hold: a cast would go on to judge other numbers in silence."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError("the reference computes in float64, and cannot judge complex numbers")
    may_be_large = array.dtype.kind in "iuO" and array.dtype.itemsize > 4 and array.size
    if may_be_large and max(int(array.max()), -int(array.min())) > LARGEST_EXACT_INTEGER:
        raise ValueError("the reference computes in float64, and cannot judge integers past 2**53")
    return array.astype(np.float64, copy=False)


@dataclass(frozen=True)
class FloatFormat:
    name: str
    significand_bits: int
    smallest_normal: float
    largest: float
    storage: str
    """The NumPy dtype that holds its values."""

    @property
    def roundoff(self) -> float:
        return 2.0**-self.significand_bits

    @property
    def smallest_subnormal(self) -> float:
        return 2 * self.roundoff * self.smallest_normal

    def round(self, values: Array) -> Array:
        """The nearest values of this format, in its storage dtype."""
        with np.errstate(over="ignore"):
            stored = np.asarray(values).astype(self.storage, casting="same_kind")  # a complex number is refused
        if self.name != "bfloat16":
            return stored
        bits = stored.reshape(-1).view(np.uint32)
        nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
        return nearest_even.view(np.float32).reshape(stored.shape)


@dataclass(frozen=True)
class IntegerFormat:
    """Its values are held as float64, so that one reference serves every dtype. That is exact up to 2**53."""

    name: str
    lowest: int
    largest: int
    wide: int
    """The size of its large test values. Those of int32 and int64 would not survive a detour through float32."""

    def round(self, values: Array) -> Array:
        whole = np.rint(as_float64(values)) + 0.0  # integers have no negative zero
        if self.name == "bool":
            return np.asarray(whole > 0, np.float64)
        return np.asarray(whole if self.lowest else np.abs(whole))


NumberFormat = FloatFormat | IntegerFormat

FORMATS = {
    entry.name: entry
    for entry in (
        FloatFormat("float32", 24, 2.0**-126, 3.4028234663852886e38, "float32"),
        FloatFormat("float16", 11, 2.0**-14, 65504.0, "float16"),
        FloatFormat("bfloat16", 8, 2.0**-126, 3.3895313892515355e38, "float32"),
        FloatFormat("float64", 53, 2.0**-1022, 1.7976931348623157e308, "float64"),
    )
}
DTYPES: dict[str, NumberFormat] = {
    **FORMATS,
    "int32": IntegerFormat("int32", -(2**31), 2**31 - 1, 2**26),
    "int64": IntegerFormat("int64", -(2**63), 2**63 - 1, 2**40),
    "uint8": IntegerFormat("uint8", 0, 255, 255),
    "bool": IntegerFormat("bool", 0, 1, 1),
}

FLOATS = tuple(FORMATS)
HALVES = ("float16", "bfloat16")
SIGNED = (*FLOATS, "int32", "int64")
NUMBERS = (*SIGNED, "uint8")
EVERY_DTYPE = tuple(DTYPES)
