"""The number formats that are probed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LARGEST_EXACT_INTEGER = 2**53
"""float64 holds every integer up to this one."""


def as_float64(values: Any) -> Array:
    """Raises ValueError for values that float64 cannot hold. After a silent cast we would judge other numbers."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError("the reference computes in float64, and cannot judge complex numbers")
    has_wide_integers = array.dtype.kind in "iuO" and array.dtype.itemsize > 4 and array.size > 0
    if has_wide_integers and max(int(array.max()), -int(array.min())) > LARGEST_EXACT_INTEGER:
        raise ValueError("the reference computes in float64, and cannot judge integers past 2**53")
    return array.astype(np.float64, copy=False)


@dataclass(frozen=True)
class FloatFormat:
    name: str
    significand_bits: int
    smallest_normal: float
    largest: float
    storage: str
    """The NumPy dtype that holds its values. NumPy has no bfloat16, so float32 holds those."""

    @property
    def roundoff(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-self.significand_bits

    @property
    def smallest_subnormal(self) -> float:
        return 2 * self.roundoff * self.smallest_normal

    def round(self, values: Array) -> Array:
        """The nearest values of this format, in its storage dtype. Raises TypeError for complex numbers."""
        with np.errstate(over="ignore"):
            stored = np.asarray(values).astype(self.storage, casting="same_kind")
        if self.name == "bfloat16":
            return _round_to_bfloat16(stored)
        return stored


def _round_to_bfloat16(singles: Array) -> Array:
    """A bfloat16 is the upper 16 bits of a float32. A tie goes to the neighbour whose last bit is 0."""
    bits = singles.reshape(-1).view(np.uint32)
    last_kept_bit = (bits >> 16) & 1
    rounded = (bits + 0x7FFF + last_kept_bit) & np.uint32(0xFFFF0000)
    return rounded.view(np.float32).reshape(singles.shape)


@dataclass(frozen=True)
class IntegerFormat:
    """Its values are held as float64, so that one reference serves every dtype. That is exact up to 2**53."""

    name: str
    lowest: int
    largest: int
    wide: int
    """The size of its large test values. For int32 and int64, a kernel that computes in float32 gets them wrong."""

    @property
    def is_signed(self) -> bool:
        return self.lowest < 0

    def round(self, values: Array) -> Array:
        """The nearest integers. An unsigned format drops their signs, and for bool each positive one becomes 1."""
        whole = np.rint(as_float64(values)) + 0.0  # Adding 0 turns -0.0 into 0.0.
        if self.name == "bool":
            return np.asarray(whole > 0, np.float64)
        if self.is_signed:
            return np.asarray(whole)
        return np.asarray(np.abs(whole))


NumberFormat = FloatFormat | IntegerFormat

_FLOAT_FORMATS = (
    FloatFormat("float32", 24, smallest_normal=2.0**-126, largest=3.4028234663852886e38, storage="float32"),
    FloatFormat("float16", 11, smallest_normal=2.0**-14, largest=65504.0, storage="float16"),
    FloatFormat("bfloat16", 8, smallest_normal=2.0**-126, largest=3.3895313892515355e38, storage="float32"),
    FloatFormat("float64", 53, smallest_normal=2.0**-1022, largest=1.7976931348623157e308, storage="float64"),
)
FORMATS = {float_format.name: float_format for float_format in _FLOAT_FORMATS}
"""The float formats, by name."""
COMPLEX_OF = {"float32": "complex64", "float64": "complex128"}
PART_OF = {whole: part for part, whole in COMPLEX_OF.items()}
"""For each complex dtype, the dtype of its real and imaginary parts."""
DTYPES: dict[str, NumberFormat] = {
    **FORMATS,
    "int32": IntegerFormat("int32", lowest=-(2**31), largest=2**31 - 1, wide=2**26),
    "int64": IntegerFormat("int64", lowest=-(2**63), largest=2**63 - 1, wide=2**40),
    "uint8": IntegerFormat("uint8", lowest=0, largest=255, wide=255),
    "bool": IntegerFormat("bool", lowest=0, largest=1, wide=1),
    "int8": IntegerFormat("int8", lowest=-128, largest=127, wide=60),
    "int16": IntegerFormat("int16", lowest=-(2**15), largest=2**15 - 1, wide=2**12),
    **{whole: FORMATS[part] for whole, part in PART_OF.items()},
}
"""The format of each dtype. That of a complex dtype is the format of its parts."""

FLOATS = tuple(FORMATS)
HALVES = ("float16", "bfloat16")
SIGNED = (*FLOATS, "int32", "int64")
NUMBERS = (*SIGNED, "uint8")
INTEGERS_AND_BOOL = ("int32", "int64", "uint8", "bool")
EVERY_DTYPE = (*FLOATS, *INTEGERS_AND_BOOL)
"""Every dtype but the rare ones."""
NARROW_INTEGERS = ("int8", "int16")
COMPLEX = tuple(PART_OF)
RARE_DTYPES = (*NARROW_INTEGERS, *COMPLEX)
"""The catalogue adds these to the ops that they suit. They run only in an op's first variant."""
