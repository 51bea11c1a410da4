"""Ops that make a tensor from a shape or a rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import EMPTY, NONFINITE, choose_shape, variants
from pytest_devcompat.ops.dtypes import EVERY_DTYPE, FLOATS, HALVES, SIGNED
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op, Variant

# Cases


def choose_value(choices: Choices, fill: Fill) -> float:
    """A Python number that the dtype holds exactly."""
    return choices.pick("value", (2, -3, 0) if fill.integer_dtype else (2, -3, 0, 0.375))


def _call_without_input(fill: Fill, attrs: Attributes) -> Call:
    """For an op that takes no tensor. `x` only tells the binding which dtype and device to ask for."""
    return Call({"x": fill.rounded(np.ones(1))}, attrs, trainable=())


def build_from_shape(choices: Choices, fill: Fill, has_value: bool = False) -> Call:
    attrs = Attributes(shape=tuple(choose_shape(choices)))
    if has_value:
        attrs.value = choose_value(choices, fill)
    return _call_without_input(fill, attrs)


def build_like(choices: Choices, fill: Fill, has_value: bool = False) -> Call:
    call = build_from_shape(choices, fill, has_value)
    call.inputs["x"] = fill.values(call.attributes.shape)
    return call


def build_arange(choices: Choices, fill: Fill) -> Call:
    # A framework may round `end` to the dtype. In half precision, that changes the length of a long range.
    limit = max(VECTOR_EDGES) if fill.dtype.name in HALVES else None
    count = choices.size("size", 1, 8, VECTOR_EDGES, limit=limit)
    start = choices.pick("start", (0, 2, -3))
    step = choices.pick("step", (1, 3, -2) if fill.integer_dtype else (1, 3, -2, 0.25))
    end = start + count * step
    if choices.flag("ends_between_steps"):
        end -= int(step / 2) if fill.integer_dtype else step / 2
    return _call_without_input(fill, Attributes(start=start, end=end, step=step, count=count))


def build_linspace(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(**choices.pick_each({"start": (0.0, -1.5, 8.0), "end": (1.0, 5.0, -2.0)}))
    attrs.count = choices.size("size", 1, 8, VECTOR_EDGES)
    return _call_without_input(fill, attrs)


def build_eye(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(rows=choices.size("rows", 1, 4, (17,)), columns=choices.size("columns", 1, 4, (17, 33)))
    return _call_without_input(fill, attrs)


def build_meshgrid(choices: Choices, fill: Fill) -> Call:
    """`attrs.parts` is what a binding writes as the arguments, such as "x, y"."""
    names = "xyz"[: choices.pick("parts", (2, 3))]
    inputs = {name: fill.values([choices.size(f"size_{name}", 1, 4, (17,))]) for name in names}
    attrs = Attributes(parts=", ".join(inputs), indexing=choices.pick("indexing", ("ij", "xy")))
    return Call(inputs, attrs, trainable=tuple(inputs))


def build_sequence_mask(choices: Choices, fill: Fill) -> Call:
    """`x` holds the lengths. Without `attrs.width`, the mask is as wide as the longest sequence."""
    shape = [choices.size("batch", 1, 5, (17,))]
    if choices.flag("matrix_of_lengths"):
        shape.append(2)
    longest = choices.size("width", 1, 5, VECTOR_EDGES)
    lengths = fill.sprinkled(fill.indices(shape, longest + 1), [longest], share=0)
    width = longest + choices.pick("spare_columns", (0, 2)) if choices.flag("has_width") else None
    return Call({"x": lengths}, Attributes(width=width), trainable=(), output_dtypes={0: "bool"})


# References


def zeros(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.zeros(attrs.shape))


def ones(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.ones(attrs.shape))


def full(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.full(attrs.shape, attrs.value))


def arange(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.arange(attrs.count)) * attrs.step + attrs.start


def linspace(attrs: Attributes, x: Bounded) -> Bounded:
    step = (Bounded.constant(attrs.end) - attrs.start) / max(attrs.count - 1, 1)
    points = step * np.arange(attrs.count) + attrs.start
    # Kernels may count a point from the end, so each point may have the error of the whole distance.
    return points.allowing(abs(attrs.end - attrs.start))


def eye(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.eye(attrs.rows, attrs.columns))


def meshgrid(attrs: Attributes, **vectors: Bounded) -> tuple[Bounded, ...]:
    grids = np.meshgrid(*[vector.positions() for vector in vectors.values()], indexing=attrs.indexing)
    return tuple(vector.take(grid) for vector, grid in zip(vectors.values(), grids, strict=True))


def sequence_mask(attrs: Attributes, x: Bounded) -> Bounded:
    width = attrs.width or x.value.max()
    return Bounded.constant(np.arange(width) < x.value[..., None])


# Ops


def _created(
    name: str,
    build: Builder,
    reference: Callable[..., Bounded],
    dtypes: Sequence[str],
    extra_variants: Sequence[Variant] = (),
) -> Op:
    listed = variants("any_shape", *extra_variants)
    return Op(
        name, name, "creation", build, reference, listed, dtypes=dtypes, differentiable=False, has_free_values=False
    )


def _like(name: str, build: Builder, reference: Callable[..., Bounded], dtypes: Sequence[str]) -> Op:
    """A kernel that multiplies `x` by zero fails on NaN and the infinities."""
    return replace(_created(name, build, reference, dtypes), has_free_values=True, specials=NONFINITE)


OPS = [
    _created("zeros", build_from_shape, zeros, EVERY_DTYPE, [EMPTY]),
    _created("ones", build_from_shape, ones, EVERY_DTYPE),
    _created("full", partial(build_from_shape, has_value=True), full, SIGNED),
    _like("zeros_like", build_like, zeros, (*SIGNED, "bool")),
    _like("ones_like", build_like, ones, (*SIGNED, "bool")),
    _like("full_like", partial(build_like, has_value=True), full, SIGNED),
    _created("arange", build_arange, arange, SIGNED),
    _created("linspace", build_linspace, linspace, FLOATS),
    _created("eye", build_eye, eye, SIGNED),
    Op("meshgrid", "meshgrid", "creation", build_meshgrid, meshgrid, variants("any_shape"), dtypes=SIGNED),
    _created("sequence_mask", build_sequence_mask, sequence_mask, ("int64", "int32")),
]
