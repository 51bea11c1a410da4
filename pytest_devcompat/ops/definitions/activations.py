"""Activation functions. Their options are powers of two, which frameworks hold as float32 whatever the dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    MATRICES,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.definitions import unary
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
SOFTPLUS_THRESHOLD = 20
LARGE = Variant("large_values", {"scale": 32}, dtypes=("float32", "float16"))
"""Where a plain `exp` overflows."""


def _inputs(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape, c.pick("scale", (1, 2, 32)))


def _activation(name: str, reference: Callable[[Attributes, Bounded], Bounded], **options: Sequence[Any]) -> Op:
    listed = variants("any_shape", LARGE, STRIDED, EMPTY, base={"scale": (1, 2)})
    return Op(name, name, "activations", partial(unary.build, domain=_inputs, options=options), reference, listed)


def leaky(x: Bounded, slope: Any) -> Bounded:
    x = f.kinked(x, 0)
    return select(x.value > 0, x, x * slope)


def exponential_linear(x: Bounded, alpha: float, width: float = 1) -> Bounded:
    x = f.kinked(x, 0)
    # Kernels may take the gradient from the output, as output + alpha.
    return select(x.value > 0, x, alpha * ((x.where(x.value <= 0) / width).exp(absolute_error=1) - 1))


def gelu(a: Attributes, x: Bounded) -> Bounded:
    if a.approximate == "tanh":
        return 0.5 * x * (1 + f.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + f.erf(x / math.sqrt(2)))


def softplus(a: Attributes, x: Bounded) -> Bounded:
    return select(x.value * a.beta > SOFTPLUS_THRESHOLD, x, f.softplus(x * a.beta) / a.beta)


def softsign(x: Bounded) -> Bounded:
    return x / (1 + select(x.value < 0, -x, x))


def hardsigmoid(a: Attributes, x: Bounded) -> Bounded:
    return f.clamp(x + 3, 0, 6) / 6


def hardshrink(a: Attributes, x: Bounded) -> Bounded:
    return f.kinked(x, -a.threshold, a.threshold).where(np.abs(x.value) > a.threshold)


def softshrink(a: Attributes, x: Bounded) -> Bounded:
    return x - f.clamp(x, -a.threshold, a.threshold)


def thresholded(a: Attributes, x: Bounded) -> Bounded:
    return select(x.value > a.threshold, f.kinked(x, a.threshold), a.value)


def build_prelu(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, MATRICES, may_be_empty=False)
    inputs = {"x": fill.values(shape), "weight": fill.nonzero([1 if c.flag("shared_slope") else shape[1]])}
    return Call(inputs, trainable=("x", "weight"), strided=choose_strided(c, inputs))


def prelu(a: Attributes, x: Bounded, weight: Bounded) -> Bounded:
    return leaky(x, weight.reshape((-1, *[1] * (x.ndim - 2))))


def build_glu(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, WITH_AXES, may_be_empty=False)
    axis = choose_axis(c, len(shape))
    shape[axis] *= 2
    inputs = {"x": fill.values(shape)}
    return Call(inputs, Attributes(axis=axis), strided=choose_strided(c, inputs))


def glu(a: Attributes, x: Bounded) -> Bounded:
    values, gates = map(x.take, np.split(x.positions(), 2, a.axis))
    return values * f.sigmoid(gates)


OPS = [
    replace(_activation("relu", lambda a, x: f.relu(x)), deployed_by_default=True),
    _activation("relu6", lambda a, x: f.clamp(x, 0, 6)),
    replace(_activation("leaky_relu", lambda a, x: leaky(x, a.slope), slope=(0.25, 2.0**-7)), deployed_by_default=True),
    _activation("elu", lambda a, x: exponential_linear(x, a.alpha), alpha=(1.0, 0.5, 2.0)),
    _activation("celu", lambda a, x: exponential_linear(x, a.alpha, a.alpha), alpha=(1.0, 0.5, 2.0)),
    _activation("selu", lambda a, x: SELU_SCALE * exponential_linear(x, SELU_ALPHA)),
    _activation("gelu", gelu, approximate=("none", "tanh")),
    _activation("silu", lambda a, x: x * f.sigmoid(x)),
    _activation("mish", lambda a, x: x * f.tanh(f.softplus(x))),
    _activation("softplus", softplus, beta=(1, 2)),
    _activation("softsign", lambda a, x: softsign(f.bent(x, 0))),
    _activation("sigmoid", lambda a, x: f.sigmoid(x)),
    _activation("logsigmoid", lambda a, x: -f.softplus(-x)),
    _activation("hardsigmoid", hardsigmoid),
    _activation("hardswish", lambda a, x: x * hardsigmoid(a, x)),
    _activation("hardtanh", lambda a, x: f.clamp(x, a.low, a.high), low=(-1.0, -2.5, 0.0), high=(1.0, 0.5, 3.0)),
    _activation("hardshrink", hardshrink, threshold=(0.5, 1.0, 2.0)),
    _activation("softshrink", softshrink, threshold=(0.5, 1.0, 2.0)),
    _activation("tanhshrink", lambda a, x: x - f.tanh(x)),
    _activation("threshold", thresholded, threshold=(1.0, -0.5), value=(0.0, -2.0)),
    Op("prelu", "prelu", "activations", build_prelu, prelu, variants("any_shape", STRIDED)),
    Op("glu", "gated linear unit", "activations", build_glu, glu, variants("any_axis", STRIDED)),
]
