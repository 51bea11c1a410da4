"""Choices and variants that most ops have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, Pins, at_least
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Call, Variant

ANY_RANK, WITH_AXES, MATRICES = (2, 1, 3, 4, 0), (2, 1, 3, 4), (2, 3, 4)
INFINITIES = (math.inf, -math.inf)
NONFINITE = (*INFINITIES, math.nan)
ORDINARY: dict[str, Any] = {"strided": False, "empty": False, "values": "ordinary", "index": "valid"}
"""Pins that keep the special variants' inputs out of the others."""

# What these probe does not depend on the dtype, but for overflow.
STRIDED = Variant("strided_input", {"strided": True, "rank": at_least(2)}, dtypes=("float32",))
EMPTY = Variant("empty", {"empty": True, "rank": at_least(1)}, dtypes=("float32",))
SPECIAL_VALUES = Variant("nonfinite", {"values": "nonfinite"}, dtypes=("float32", "float16"), forward_only=True)
OUT_OF_RANGE = tuple(
    Variant(f"index_{edge}", {"index": edge}, suite="label_ranges", dtypes=("float32",))
    for edge in ("size", "far_above", "negative")
)


def variants(*listed: Variant | str, base: Pins | None = None) -> tuple[Variant, ...]:
    """Gives each the ordinary pins and `base`, where it has none of its own. A bare name pins nothing more."""
    named = (Variant(entry) if isinstance(entry, str) else entry for entry in listed)
    return tuple(replace(variant, pins={**ORDINARY, **(base or {}), **variant.pins}) for variant in named)


def choose_shape(c: Choices, ranks: Sequence[int] = ANY_RANK, may_be_empty: bool = True) -> list[int]:
    """The last axis can be as long as a vector unit, and a matrix's first one too."""
    rank = c.pick("rank", ranks)
    edges = {rank - 1: VECTOR_EDGES} | ({0: (17, 33)} if rank == 2 else {})
    shape = [c.size(f"size_{axis}", 1, 4, edges.get(axis, ())) for axis in range(rank)]
    if rank and may_be_empty and c.flag("empty"):
        shape[c.pick("empty_axis", tuple(range(rank)))] = 0
    return shape


def choose_axis(c: Choices, rank: int, name: str = "axis") -> int:
    return c.pick(name, (*range(rank), *range(-rank, 0)))


def choose_batch(c: Choices, high: int = 3) -> int:
    return 0 if c.flag("empty") else c.size("batch", 1, high)


def choose_strided(c: Choices, inputs: dict[str, Array], *names: str) -> list[str]:
    viewable = [name for name in names or ("x",) if inputs[name].ndim > 1]
    return viewable if viewable and c.flag("strided") else []


def with_specials(c: Choices, fill: Fill, array: Array, specials: Sequence[float]) -> Array:
    if specials and not fill.integer_dtype and c.pick("values", ("ordinary", "nonfinite")) == "nonfinite":
        return fill.sprinkled(array, specials)
    return array


def choose_index_dtype(c: Choices) -> str:
    return c.pick("index_dtype", ("int64", "int32"))


def spoil_index(c: Choices, fill: Fill, call: Call, name: str, size: int, lowest: int) -> Call:
    """Puts an index out of range, if the case asks for it. Below `lowest` no framework gives one a meaning."""
    index = call.inputs[name]
    edge = c.pick("index", ("valid", "size", "far_above", "negative")) if index.size else "valid"
    if edge != "valid":
        bad = lowest - 1 if edge == "negative" else size + (edge != "size" and c.pick("overshoot", (250, 100_000)))
        index[fill.mask(index.shape, 0.2)] = bad
        call.invalid, call.repair = f"index {bad} for a size of {size}", {"index": "valid"}
    return call
