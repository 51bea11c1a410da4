"""Quantizing to int8, and products of quantized matrices. A weight has a row for each output, as in `linear`."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.definitions.linear_algebra import linear
from pytest_devcompat.ops.dtypes import HALVES, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

LOWEST = -128
HIGHEST = 127
SCALES = (2.0**-4, 2.0**-6, 3 * 2.0**-7)
"""At the two smaller ones, some of the values saturate."""
ZERO_POINTS = (0, 3, -20)
FACTOR_SCALE = 2.0**-6
"""This brings an int8 factor back to the size of other inputs."""
ROUNDING_MARGIN = 2.0**-12
"""Arithmetic in float32 moves a level by far less than this."""


def _int8(fill: Fill, shape: tuple[int, ...], lowest: int = LOWEST) -> Array:
    """Values from the whole range. They show a kernel that adds its products in 16 bits."""
    return (fill.indices(shape, HIGHEST - lowest + 1) + lowest).astype("int8")


# Products


def _choose_integer_product(choices: Choices) -> tuple[int, int, int]:
    """CUDA's int8 product takes only more than 16 rows, and multiples of 8 for the other two sizes."""
    rows = choices.size("rows", 17, 20, (32, 33))
    return rows, choices.pick("inner", (8, 16, 40, 64)), choices.pick("outer", (8, 24, 32))


def build_int_mm(choices: Choices, fill: Fill) -> Call:
    rows, inner, columns = _choose_integer_product(choices)
    return Call({"x": _int8(fill, (rows, inner)), "y": _int8(fill, (inner, columns))}, trainable=())


def int_mm(attrs: Attributes, x: Array, y: Array) -> Bounded:
    return Bounded.constant(x.astype(np.float64) @ y.astype(np.float64))


def build_quantized_linear(choices: Choices, fill: Fill) -> Call:
    """The result has the dtype of the bias, which is the cell's. The scales are never in half precision."""
    rows, inner, columns = _choose_integer_product(choices)
    inputs = {
        "x": _int8(fill, (rows, inner)),
        "weight": _int8(fill, (columns, inner)),
        "token_scale": fill.positive((rows,), FACTOR_SCALE),
        "weight_scale": fill.positive((columns,), FACTOR_SCALE),
        "bias": fill.values((columns,)),
    }
    scale_dtype = "float32" if fill.dtype.name in HALVES else fill.dtype.name
    return Call(inputs, trainable=(), input_dtypes={"token_scale": scale_dtype, "weight_scale": scale_dtype})


def quantized_linear(
    attrs: Attributes, x: Array, weight: Array, token_scale: Bounded, weight_scale: Bounded, bias: Bounded
) -> Bounded:
    return int_mm(attrs, x, weight.T) * token_scale.reshape((-1, 1)) * weight_scale + bias


def build_weight_only_linear(choices: Choices, fill: Fill) -> Call:
    rows = choices.size("rows", 1, 5, (16, 17, 33))
    inner = choices.pick("inner", (16, 64, 128))
    columns = choices.pick("outer", (8, 20, 64))
    weight = _int8(fill, (columns, inner), lowest=-HIGHEST)
    # Symmetric quantization gives each row's largest weight the last level. Quantizing such a row again keeps it.
    weight[np.arange(columns), fill.indices((columns,), inner)] = HIGHEST * fill.signs((columns,))
    inputs = {
        "x": fill.small((rows, inner)),
        "weight": weight,
        "scale": fill.positive((columns,), FACTOR_SCALE),
        "bias": fill.values((columns,)),
    }
    return Call(inputs, trainable=())


def weight_only_linear(attrs: Attributes, x: Bounded, weight: Array, scale: Bounded, bias: Bounded) -> Bounded:
    return linear(x, scale.reshape((-1, 1)) * weight, bias)


# Between floats and levels. A level stands for the number (level - zero_point) * scale.


def _choose_matrix(choices: Choices) -> tuple[int, int]:
    return choices.size("rows", 1, 4, (17,)), choices.size("columns", 1, 5, VECTOR_EDGES)


def _with_quantization(choices: Choices, fill: Fill, x: Array) -> Call:
    """A binding writes `attrs.scale` and `attrs.zero_point`, so each is a number or the name of an input."""
    if not choices.flag("per_channel"):
        scale = choices.pick("step", SCALES)
        zero_point = choices.pick("zero_point", ZERO_POINTS)
        return Call({"x": x}, Attributes(per_channel=False, scale=scale, zero_point=zero_point))
    channels = x.shape[-1:]
    inputs = {
        "x": x,
        "scale": fill.rounded(np.take(SCALES, fill.indices(channels, len(SCALES)))),
        "zero_point": np.take(ZERO_POINTS, fill.indices(channels, len(ZERO_POINTS))).astype("int32"),
    }
    return Call(inputs, Attributes(per_channel=True, scale="scale", zero_point="zero_point"))


def build_quantize(choices: Choices, fill: Fill) -> Call:
    return _with_quantization(choices, fill, fill.values(_choose_matrix(choices)))


def build_dequantize(choices: Choices, fill: Fill) -> Call:
    call = _with_quantization(choices, fill, _int8(fill, _choose_matrix(choices)))
    call.trainable = ()
    return call


def _scale_and_zero_point(attrs: Attributes, per_channel: dict[str, Any]) -> tuple[Any, Any]:
    if attrs.per_channel:
        return per_channel["scale"].value, per_channel["zero_point"]
    return attrs.scale, attrs.zero_point


def _nearest_levels(exact_levels: Array) -> tuple[Array, Array]:
    """The levels, and where a value is halfway between two. Kernels differ in which of those they take."""
    clipped = np.clip(exact_levels, LOWEST, HIGHEST)
    levels = np.rint(clipped)
    return levels, np.abs(clipped - levels) > 0.5 - ROUNDING_MARGIN


def quantize(attrs: Attributes, x: Bounded, **per_channel: Any) -> Bounded:
    scale, zero_point = _scale_and_zero_point(attrs, per_channel)
    levels, is_halfway = _nearest_levels(x.value / scale + zero_point)
    return Bounded.constant(levels).allowing_any(is_halfway)


def dequantize(attrs: Attributes, x: Array, **per_channel: Any) -> Bounded:
    scale, zero_point = _scale_and_zero_point(attrs, per_channel)
    return (Bounded.constant(x) - zero_point) * scale


def fake_quantize(attrs: Attributes, x: Bounded, **per_channel: Any) -> Bounded:
    """Quantizes and dequantizes. The gradient passes straight through, except where the value saturates."""
    scale, zero_point = _scale_and_zero_point(attrs, per_channel)
    exact_levels = x.value / scale + zero_point
    levels, is_halfway = _nearest_levels(exact_levels)
    beyond_range = np.maximum(exact_levels - HIGHEST, LOWEST - exact_levels)
    # Within half a level of the range, a value saturates if it is tested before rounding, and not if afterwards.
    is_at_end = (beyond_range > -ROUNDING_MARGIN) & (beyond_range < 0.5 + ROUNDING_MARGIN)
    passed = x.with_open_gradient(is_at_end).where(beyond_range <= 0)
    rounding = (levels - zero_point) * scale - passed.value
    return (passed + rounding).allowing_any(is_halfway)


_ANY_SHAPE = variants("any_shape")
_GRANULARITIES = variants(Variant("per_tensor", {"per_channel": False}), Variant("per_channel", {"per_channel": True}))

OPS = [
    Op(
        "int_mm",
        title="int8 matmul",
        suite="transformer",
        build=build_int_mm,
        reference=int_mm,
        variants=_ANY_SHAPE,
        dtypes=("int32",),
        differentiable=False,
    ),
    Op(
        "quantized_linear",
        title="a linear layer in int8",
        suite="transformer",
        build=build_quantized_linear,
        reference=quantized_linear,
        variants=_ANY_SHAPE,
        dtypes=("float32", *HALVES),
        differentiable=False,
        has_free_values=False,
    ),
    Op(
        "weight_only_linear",
        title="a linear layer with int8 weights",
        suite="transformer",
        build=build_weight_only_linear,
        reference=weight_only_linear,
        variants=_ANY_SHAPE,
        dtypes=("float32", *HALVES),
        differentiable=False,
        has_free_values=False,
    ),
    Op(
        "quantize",
        title="quantization",
        suite="transformer",
        build=build_quantize,
        reference=quantize,
        variants=_GRANULARITIES,
        dtypes=("float32",),
        index_outputs=(0,),
        differentiable=False,
        has_free_values=False,
    ),
    Op(
        "dequantize",
        title="dequantization",
        suite="transformer",
        build=build_dequantize,
        reference=dequantize,
        variants=_GRANULARITIES,
        dtypes=("float32",),
        differentiable=False,
        has_free_values=False,
    ),
    Op(
        "fake_quantize",
        title="fake quantization",
        suite="transformer",
        build=build_quantize,
        reference=fake_quantize,
        variants=_GRANULARITIES,
        dtypes=("float32",),
        has_free_values=False,
    ),
]
