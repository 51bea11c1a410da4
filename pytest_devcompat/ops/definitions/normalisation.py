"""Normalisation over a batch, a layer, groups, instances and neighbouring channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import STRIDED, WITH_AXES, choose_axis, choose_shape, choose_strided, variants
from pytest_devcompat.ops.definitions.reductions import vector_norm
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

EPSILONS = (2.0**-10, 2.0**-13)
"""Large enough to matter in float32. Paddle takes none above 0.001."""


def _choose_image(c: Choices, a: Attributes, channels: int, spatial_axes: Sequence[int]) -> tuple[int, ...]:
    count = c.pick("spatial_axes", spatial_axes)
    batch = c.size("batch", 1 + (count == 0), 3, () if count else (16, 33))
    sizes = [
        c.size(f"size_{x}", 1 + (x == "w"), 3, (16, 17) if x == "w" and channels < 9 else ())
        for x in "dhw"[3 - count :]
    ]
    a.channels_last = bool(count) and c.pick("layout", ("channels_first", "channels_last")) == "channels_last"
    a.channels, a.rank = channels, count + 2
    return (batch, *sizes, channels) if a.channels_last else (batch, channels, *sizes)


def _affine_call(c: Choices, fill: Fill, a: Attributes, shape: Sequence[int], parameters: Sequence[int]) -> Call:
    a.eps, inputs = c.pick("eps", EPSILONS), {"x": fill.rounded(fill.values(shape) + c.pick("offset", (0, 2)))}
    a.weight, a.bias = ("weight", "bias") if c.pick("affine", (True, False)) else (None, None)
    if a.weight:
        inputs |= {"weight": fill.nonzero(parameters), "bias": fill.values(parameters)}
    return Call(inputs, a, tuple(inputs), choose_strided(c, inputs))


def _with_float32_parameters(call: Call, fill: Fill) -> Call:
    """cuDNN and Ascend take no others beside half-precision images."""
    if fill.dtype.name in HALVES:
        call.input_dtypes = dict.fromkeys(call.inputs.keys() - {"x"}, "float32")
        call.output_dtypes = {1: "float32", 2: "float32"}
    return call


def standardised(x: Bounded, axes: tuple[int, ...], eps: float) -> Bounded:
    return (x - x.mean(axes, keepdims=True)) / (f.variance(x, axes) + eps).sqrt()


def _by_channel(a: Any, x: Bounded, normalise: Any, weight: Bounded | None, bias: Bounded | None) -> Bounded:
    result = normalise(x.move_axis(-1, 1) if a.channels_last else x)
    if weight and bias:
        result = result * weight.reshape(column := (-1, *[1] * (x.ndim - 2))) + bias.reshape(column)
    return result.move_axis(1, -1) if a.channels_last else result


def build_batch_norm(c: Choices, fill: Fill) -> Call:
    a = Attributes(use=c.pick("use", ("training", "inference", "running_statistics")))
    a.training, a.momentum = a.use != "inference", c.pick("momentum", (0.25, 0.125))
    a.unbiased = c.convention("running_variance_is_unbiased", True)
    shape = _choose_image(c, a, c.size("channels", 1, 4, (16, 17, 33)), (2, 0, 1, 3))
    call = _affine_call(c, fill, a, shape, [a.channels])
    call.inputs |= {"mean": fill.values([a.channels]), "variance": fill.positive([a.channels])}
    call.trains = a.training
    return _with_float32_parameters(call, fill)


def batch_norm(
    a: Attributes, x: Bounded, mean: Bounded, variance: Bounded, weight: Any = None, bias: Any = None
) -> Bounded | tuple[Bounded, ...]:
    axes, column = (0, *range(2, x.ndim)), (-1, *[1] * (x.ndim - 2))
    if not a.training:
        deviation = (variance + a.eps).sqrt().reshape(column)
        return _by_channel(a, x, lambda image: (image - mean.reshape(column)) / deviation, weight, bias)
    result = _by_channel(a, x, lambda image: standardised(image, axes, a.eps), weight, bias)
    if a.use == "training":
        return result
    image, count = x.move_axis(-1, 1) if a.channels_last else x, x.value.size // a.channels
    spread = f.variance(image, axes).reshape(mean.shape) * (count / (count - a.unbiased))
    return result, mean + a.momentum * (image.mean(axes) - mean), variance + a.momentum * (spread - variance)


def build_group_norm(c: Choices, fill: Fill) -> Call:
    a = Attributes(groups=c.size("groups", 1, 3, (8,)))
    shape = _choose_image(c, a, a.groups * c.size("channels_in_group", 1, 3), (2, 1, 3))
    return _affine_call(c, fill, a, shape, [a.channels])


def build_instance_norm(c: Choices, fill: Fill) -> Call:
    a = Attributes(groups=c.size("channels", 1, 4, (17,)))
    shape = _choose_image(c, a, a.groups, (2, 1, 3))
    return _with_float32_parameters(_affine_call(c, fill, a, shape, [a.channels]), fill)


def group_norm(a: Attributes, x: Bounded, weight: Bounded | None = None, bias: Bounded | None = None) -> Bounded:
    def normalise(image: Bounded) -> Bounded:
        return standardised(image.reshape((image.shape[0], a.groups, -1)), (2,), a.eps).reshape(image.shape)

    return _by_channel(a, x, normalise, weight, bias)


def build_layer_norm(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, WITH_AXES, may_be_empty=False)
    a = Attributes(shape=tuple(shape[-c.size("normalised_axes", 1, min(2, len(shape))) :]))
    call = _affine_call(c, fill, a, shape, a.shape)
    call.facts = {"normalises_every_axis": len(a.shape) == len(shape)}
    return call


def layer_norm(a: Attributes, x: Bounded, weight: Bounded | None = None, bias: Bounded | None = None) -> Bounded:
    result = standardised(x, tuple(range(x.ndim - len(a.shape), x.ndim)), a.eps)
    return result * weight + bias if weight else result


def build_rms_norm(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, (2, 3, 4), may_be_empty=False)
    inputs = {"x": fill.values(shape), "weight": fill.nonzero(shape[-1:])}
    a = Attributes(shape=tuple(shape[-1:]), eps=c.pick("eps", EPSILONS))
    return Call(inputs, a, ("x", "weight"), choose_strided(c, inputs))


def rms_norm(a: Attributes, x: Bounded, weight: Bounded) -> Bounded:
    return x / (f.square(x).mean(-1, keepdims=True) + a.eps).sqrt() * weight


def build_normalize(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, WITH_AXES, may_be_empty=False)
    a, inputs = Attributes(axis=choose_axis(c, len(shape)), order=c.pick("order", (2, 1))), {"x": fill.nonzero(shape)}
    return Call(inputs, a, strided=choose_strided(c, inputs), facts={"length": shape[a.axis]})


def normalize(a: Attributes, x: Bounded) -> Bounded:
    return x / vector_norm(x.move_axis(a.axis, -1), a.order).move_axis(-1, a.axis)


def build_response_norm(c: Choices, fill: Fill) -> Call:
    a = Attributes(size=c.pick("window", (3, 1, 5)), beta=c.pick("beta", (0.75, 0.5)), k=c.pick("k", (1.0, 2.0)))
    # MindSpore does not divide by the window's size, so this is a multiple of it.
    a.alpha = a.size * c.pick("alpha_per_channel", (0.25, 2.0**-6))
    return Call({"x": fill.values(_choose_image(c, a, c.size("channels", 1, 6, (17,)), (2, 1)))}, a)


def response_norm(a: Attributes, x: Bounded) -> Bounded:
    near = np.abs(np.arange(a.channels)[:, None] - np.arange(a.channels)) <= a.size // 2

    def normalise(image: Bounded) -> Bounded:
        squares = Bounded.constant(near) @ f.square(image).reshape((*image.shape[:2], math.prod(image.shape[2:])))
        return image * f.power(a.k + a.alpha / a.size * squares.reshape(image.shape), -a.beta)

    return _by_channel(a, x, normalise, None, None)


_LAST = Variant("channels_last", {"layout": "channels_last", "spatial_axes": (2, 1, 3)})
_FIRST = {"layout": "channels_first"}
_BATCH_VARIANTS = variants(
    "training",
    Variant("inference", {"use": "inference"}),
    Variant("running_statistics", {"use": "running_statistics"}, forward_only=True),
    _LAST,
    STRIDED,
    base=_FIRST | {"use": "training"},
)
_SUITE = "normalisation"

OPS = [
    Op(
        "batch_norm",
        "batch normalisation",
        _SUITE,
        build_batch_norm,
        batch_norm,
        _BATCH_VARIANTS,
        compiled_by_default=True,
    ),
    Op("layer_norm", "layer normalisation", _SUITE, build_layer_norm, layer_norm, variants("any_shape", STRIDED)),
    Op(
        "group_norm",
        "group normalisation",
        _SUITE,
        build_group_norm,
        group_norm,
        variants("any_shape", _LAST, STRIDED, base=_FIRST),
    ),
    Op(
        "instance_norm",
        "instance normalisation",
        _SUITE,
        build_instance_norm,
        group_norm,
        variants("any_shape", STRIDED, base=_FIRST),
    ),
    Op("rms_norm", "RMS normalisation", _SUITE, build_rms_norm, rms_norm, variants("any_shape", STRIDED)),
    Op("normalize", "scaling to unit length", _SUITE, build_normalize, normalize, variants("any_axis", STRIDED)),
    Op(
        "local_response_norm",
        "local response normalisation",
        _SUITE,
        build_response_norm,
        response_norm,
        variants("any_shape", _LAST, base=_FIRST),
    ),
]
