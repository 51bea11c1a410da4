"""Choices and variants that most ops have. In each function, `c` is the `Choices` of the case."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, Pins, at_least
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Variant

# These are the ranks that `choose_shape` can choose from. A matrix comes first, as the plainest input.
ANY_RANK = (2, 1, 3, 4, 0)
WITH_AXES = (2, 1, 3, 4)
MATRICES = (2, 3, 4)

AXES = {0: "", 1: "w", 2: "hw", 3: "dhw"}
"""The names of an image's spatial axes, by their number. They end the names of choices, as in `stride_h`."""

INFINITIES = (math.inf, -math.inf)
NONFINITE = (*INFINITIES, math.nan)

ORDINARY: dict[str, Any] = {"strided": False, "empty": False, "values": "ordinary", "index": "valid"}
"""These pins keep the inputs of the special variants below out of all other variants."""

# What these variants test does not depend on the dtype, apart from overflow, so they run in few dtypes.
STRIDED = Variant("strided_input", {"strided": True, "rank": at_least(2)}, dtypes=("float32",))
EMPTY = Variant("empty", {"empty": True, "rank": at_least(1)}, dtypes=("float32",))
SPECIAL_VALUES = Variant("nonfinite", {"values": "nonfinite"}, dtypes=("float32", "float16"), forward_only=True)
LARGE_VALUES = Variant("large_values", {"scale": 32}, dtypes=("float32", "float16"))
"""For ops with a choice named `scale`. At these values, a kernel that uses `exp` without care overflows."""

_BAD_INDICES = ("size", "far_above", "negative")
OUT_OF_RANGE = tuple(
    Variant(f"index_{kind}", {"index": kind}, suite="label_ranges", dtypes=("float32",)) for kind in _BAD_INDICES
)


def variants(*listed: Variant | str, base: Pins | None = None) -> tuple[Variant, ...]:
    """Adds the pins of `ORDINARY` and of `base` to each variant. A variant's own pins win over them.

    A string is the name of a variant that has no pins of its own.
    """
    shared_pins = {**ORDINARY, **(base or {})}
    completed = []
    for entry in listed:
        variant = Variant(entry) if isinstance(entry, str) else entry
        completed.append(replace(variant, pins={**shared_pins, **variant.pins}))
    return tuple(completed)


def pin_axes(attribute: str, axes: str, pin: Any) -> dict[str, Any]:
    """The same pin on each axis. For example, `pin_axes("stride", "hw", 1)` is `{"stride_h": 1, "stride_w": 1}`."""
    return {f"{attribute}_{axis}": pin for axis in axes}


def choose_shape(c: Choices, ranks: Sequence[int] = ANY_RANK, may_be_empty: bool = True) -> list[int]:
    """A small shape. Its last axis can be as long as a vector unit, and so can the first axis of a matrix."""
    rank = c.pick("rank", ranks)
    edges: dict[int, Sequence[int]] = {rank - 1: VECTOR_EDGES}
    if rank == 2:
        edges[0] = (17, 33)
    shape = [c.size(f"size_{axis}", 1, 4, edges.get(axis, ())) for axis in range(rank)]
    if rank > 0 and may_be_empty and c.flag("empty"):
        empty_axis = c.pick("empty_axis", tuple(range(rank)))
        shape[empty_axis] = 0
    return shape


def choose_axis(c: Choices, rank: int, name: str = "axis") -> int:
    """An axis that is counted from the start, or a negative one that is counted from the end."""
    return c.pick(name, (*range(rank), *range(-rank, 0)))


def choose_batch(c: Choices, high: int = 3) -> int:
    if c.flag("empty"):
        return 0
    return c.size("batch", 1, high)


def choose_channels_last(c: Choices) -> bool:
    return c.pick("layout", ("channels_first", "channels_last")) == "channels_last"


def image_shape(batch: int, channels: int, sizes: Sequence[int], channels_last: bool) -> tuple[int, ...]:
    if channels_last:
        return (batch, *sizes, channels)
    return (batch, channels, *sizes)


def choose_strided(c: Choices, inputs: dict[str, Array], *names: str) -> list[str]:
    """Which of the named inputs reach the op as non-contiguous views. Without names, only `x` can."""
    candidates = names or ("x",)
    viewable = [name for name in candidates if inputs[name].ndim > 1]
    if viewable and c.flag("strided"):
        return viewable
    return []


def call_of_one_input(c: Choices, x: Array, attributes: Attributes, output_dtype: str = "") -> Call:
    """The call of an op whose only input is `x`, which may be strided. Name `output_dtype` if it is not the cell's."""
    inputs = {"x": x}
    call = Call(inputs, attributes, strided=choose_strided(c, inputs))
    if output_dtype:
        call.output_dtypes = {0: output_dtype}
    return call


def with_specials(c: Choices, fill: Fill, array: Array, specials: Sequence[float]) -> Array:
    """Puts special values, such as NaN, into some places of a float array, if the case asks for them."""
    if not specials or fill.integer_dtype:
        return array
    if c.pick("values", ("ordinary", "nonfinite")) == "ordinary":
        return array
    return fill.sprinkled(array, specials)


def choose_index_dtype(c: Choices) -> str:
    return c.pick("index_dtype", ("int64", "int32"))


def spoil_index(c: Choices, fill: Fill, call: Call, name: str, size: int, lowest: int) -> Call:
    """Puts some indices of the input `name` out of range, if the case asks for it.

    `lowest` is the lowest index that any framework accepts. It is `-size` where indices may count from the end.
    """
    index = call.inputs[name]
    if index.size == 0:
        return call
    kind = c.pick("index", ("valid", *_BAD_INDICES))
    if kind == "valid":
        return call
    if kind == "size":
        bad_index = size
    elif kind == "far_above":
        bad_index = size + c.pick("overshoot", (250, 100_000))
    else:
        bad_index = lowest - 1
    index[fill.mask(index.shape, 0.2)] = bad_index
    call.invalid = f"index {bad_index} for a size of {size}"
    call.repair = {"index": "valid"}
    return call
