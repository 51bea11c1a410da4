"""Activation functions.

Frameworks hold options such as a slope in float32, whatever the dtype is. So every option here is exact in float32.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    INFINITIES,
    LARGE_VALUES,
    MATRICES,
    NONFINITE,
    STRIDED,
    WITH_AXES,
    call_of_one_input,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805
SOFTPLUS_THRESHOLD = 20
"""Above this value, frameworks return the input as it is."""


def leaky_relu(x: Bounded, slope: Bounded | float) -> Bounded:
    x = fn.kinked(x, 0)
    return select(x.value > 0, x, x * slope)


def exponential_linear(x: Bounded, alpha: float, width: float = 1) -> Bounded:
    x = fn.kinked(x, 0)
    negative_part = x.where(~(x.value > 0))  # This keeps a NaN.
    # Kernels may compute the gradient from the output, as output + alpha. It then has the rounding error of a 1.
    exponential = (negative_part / width).exp(absolute_error=1)
    return select(x.value > 0, x, alpha * (exponential - 1))


def gelu(attrs: Attributes, x: Bounded) -> Bounded:
    if attrs.approximate == "tanh":
        return 0.5 * x * (1 + fn.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + fn.erf(x / math.sqrt(2)))


def softplus(attrs: Attributes, x: Bounded) -> Bounded:
    is_linear = x.value * attrs.beta > SOFTPLUS_THRESHOLD
    return select(is_linear, x, fn.softplus(x * attrs.beta) / attrs.beta)


def softsign(attrs: Attributes, x: Bounded) -> Bounded:
    # Unlike the absolute value in it, softsign has a gradient at 0. Only its second gradient is undefined there.
    x = fn.bent(x, 0)
    magnitude = select(x.value < 0, -x, x)
    return x / (1 + magnitude)


def hardsigmoid(attrs: Attributes, x: Bounded) -> Bounded:
    return fn.clamp(x + 3, 0, 6) / 6


def hardshrink(attrs: Attributes, x: Bounded) -> Bounded:
    return fn.kinked(x, -attrs.threshold, attrs.threshold).where(np.abs(x.value) > attrs.threshold)


def softshrink(attrs: Attributes, x: Bounded) -> Bounded:
    return x - fn.clamp(x, -attrs.threshold, attrs.threshold)


def threshold(attrs: Attributes, x: Bounded) -> Bounded:
    return select(x.value > attrs.threshold, fn.kinked(x, attrs.threshold), attrs.value)


def build_prelu(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, MATRICES, may_be_empty=False)
    slope_count = 1 if choices.flag("shared_slope") else shape[1]
    inputs = {"x": fill.values(shape), "weight": fill.nonzero([slope_count])}
    return Call(inputs, trainable=("x", "weight"), strided=choose_strided(choices, inputs))


def prelu(attrs: Attributes, x: Bounded, weight: Bounded) -> Bounded:
    return leaky_relu(x, fn.per_channel(weight, x.ndim))


def build_glu(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    axis = choose_axis(choices, len(shape))
    shape[axis] *= 2
    return call_of_one_input(choices, fill.values(shape), Attributes(axis=axis))


def glu(attrs: Attributes, x: Bounded) -> Bounded:
    first_half, second_half = np.split(x.positions(), 2, attrs.axis)
    return x.take(first_half) * fn.sigmoid(x.take(second_half))


_VARIANTS = variants("any_shape", LARGE_VALUES, STRIDED, EMPTY, base={"scale": (1, 2)})
_BY_COMPARISON = ("relu", "relu6", "hardsigmoid", "hardtanh", "hardshrink", "softshrink", "threshold")
"""These have no defined result for NaN. IEEE 754 has one maximum that returns NaN, and another that skips it."""


def _activation(name: str, reference: Callable[[Attributes, Bounded], Bounded], **options: Sequence[Any]) -> Op:
    """An activation of one input. Each of `options` is an attribute, with the values that it can have."""

    def build(choices: Choices, fill: Fill) -> Call:
        shape = choose_shape(choices)
        x = fill.values(shape, choices.pick("scale", (1, 2, 32)))
        return call_of_one_input(choices, x, Attributes(**choices.pick_each(options)))

    specials = INFINITIES if name in _BY_COMPARISON else NONFINITE
    return Op(name, name, "activations", build, reference, _VARIANTS, specials=specials)


def _deployed(op: Op) -> Op:
    return replace(op, deployed_by_default=True)


OPS = [
    _deployed(_activation("relu", lambda attrs, x: fn.relu(x))),
    _activation("relu6", lambda attrs, x: fn.clamp(x, 0, 6)),
    _deployed(_activation("leaky_relu", lambda attrs, x: leaky_relu(x, attrs.slope), slope=(0.25, 2.0**-7))),
    _activation("elu", lambda attrs, x: exponential_linear(x, attrs.alpha), alpha=(1.0, 0.5, 2.0)),
    _activation("celu", lambda attrs, x: exponential_linear(x, attrs.alpha, attrs.alpha), alpha=(1.0, 0.5, 2.0)),
    _activation("selu", lambda attrs, x: SELU_SCALE * exponential_linear(x, SELU_ALPHA)),
    _activation("gelu", gelu, approximate=("none", "tanh")),
    _activation("silu", lambda attrs, x: x * fn.sigmoid(x)),
    _activation("mish", lambda attrs, x: x * fn.tanh(fn.softplus(x))),
    _activation("softplus", softplus, beta=(1, 2)),
    _activation("softsign", softsign),
    _activation("sigmoid", lambda attrs, x: fn.sigmoid(x)),
    _activation("logsigmoid", lambda attrs, x: -fn.softplus(-x)),
    _activation("hardsigmoid", hardsigmoid),
    _activation("hardswish", lambda attrs, x: x * hardsigmoid(attrs, x)),
    _activation(
        "hardtanh", lambda attrs, x: fn.clamp(x, attrs.low, attrs.high), low=(-1.0, -2.5, 0.0), high=(1.0, 0.5, 3.0)
    ),
    _activation("hardshrink", hardshrink, threshold=(0.5, 1.0, 2.0)),
    _activation("softshrink", softshrink, threshold=(0.5, 1.0, 2.0)),
    _activation("tanhshrink", lambda attrs, x: x - fn.tanh(x)),
    _activation("threshold", threshold, threshold=(1.0, -0.5), value=(0.0, -2.0)),
    Op("prelu", "prelu", "activations", build_prelu, prelu, variants("any_shape", STRIDED)),
    Op("glu", "gated linear unit", "activations", build_glu, glu, variants("any_axis", STRIDED)),
]
