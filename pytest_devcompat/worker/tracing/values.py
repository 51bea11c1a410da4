"""Describes a call's arguments without their data. `model_check/call_source.py` turns a description back into code."""

from __future__ import annotations

import math
import re
from typing import Any, Iterator

import numpy as np

LONGEST_LIST = 16
"""More numbers than this are data, and no attribute."""
PLAIN_TEXT = re.compile(r"[\w ,.>-]{0,40}")


class Describer:
    def __init__(self, framework: Any) -> None:
        self._framework = framework

    def describe(self, value: Any, with_range: bool = False, as_shape: bool = False) -> Any:
        """With `as_shape`, a short tensor of integers is taken for sizes, and becomes a list."""
        if value is None or type(value) in (bool, int):
            return value
        if self._framework.is_tensor(value):
            return self._tensor(value, with_range, as_shape)
        if isinstance(value, (float, np.floating)):
            return float(value) if math.isfinite(value) else {"float": str(float(value))}
        if isinstance(value, (np.integer, np.bool_)):
            return value.item()
        if isinstance(value, str):
            return value if PLAIN_TEXT.fullmatch(value) else {"opaque": "str"}
        if isinstance(value, (list, tuple)):
            if len(value) > LONGEST_LIST and not self._framework.is_tensor(value[0]):
                return {"opaque": "long list"}
            items = [self.describe(item, with_range, as_shape) for item in value]
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, slice):
            return {"slice": [self.describe(part, as_shape=True) for part in (value.start, value.stop, value.step)]}
        if value is Ellipsis:
            return {"ellipsis": True}
        dtype = self._framework.dtype_name(value)
        return {"dtype": dtype} if dtype else {"opaque": type(value).__name__}

    def _tensor(self, tensor: Any, with_range: bool, as_shape: bool) -> Any:
        shape, dtype = [int(size) for size in tensor.shape], self._framework.dtype_of(tensor)
        if as_shape and "int" in dtype and len(shape) < 2 and sum(shape) <= LONGEST_LIST:
            return self._framework.to_numpy(tensor).tolist()
        trainable = "float" in dtype and self._framework.is_trainable(tensor)
        described = {"tensor": shape, "dtype": dtype, "trainable": trainable}
        if self._framework.is_parameter(tensor):
            described["parameter"] = True
        if with_range and 0 not in shape:
            described.update(_range_of(self._framework.to_numpy(tensor)))
        return described


def _range_of(array: Any) -> dict[str, Any]:
    """Just enough to make up other values that the call will take."""
    if array.dtype.kind == "f":
        return {"values": "any" if not array.min() >= 0 else "unit" if array.max() <= 1 else "positive"}
    if array.dtype.kind not in "iu":
        return {}
    present = np.unique(array)
    # An ignored label lies far from the classes, and what lies between would be invalid.
    low, high = (
        int(len(present) > 1 and present[0] < 0),
        len(present) - 1 - int(len(present) > 1 and present[-1] == 255),
    )
    low = min(low, high)
    apart = [int(value) for value in (*present[:low], *present[high + 1 :])]
    return {"range": [int(present[low]), int(present[high])], "apart": apart, "distinct": len(present) == array.size}


def parts_of(described: Any, kind: str) -> Iterator[dict[str, Any]]:
    """The tensors, say, anywhere in a description."""
    if isinstance(described, dict) and kind in described:
        yield described
    elif isinstance(described, (dict, list)):
        for part in described.values() if isinstance(described, dict) else described:
            yield from parts_of(part, kind)
