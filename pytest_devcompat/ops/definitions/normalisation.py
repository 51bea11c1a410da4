"""Normalisation over a batch, a layer, groups, instances and neighbouring channels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    AXES,
    MATRICES,
    STRIDED,
    WITH_AXES,
    call_of_one_input,
    choose_axis,
    choose_channels_last,
    choose_shape,
    choose_strided,
    image_shape,
    variants,
)
from pytest_devcompat.ops.definitions.reductions import vector_norm
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

EPSILONS = (2.0**-10, 2.0**-13)
"""These are large enough to matter in float32. Paddle takes no epsilon above 0.001."""
FEW_CHANNELS = 8
"""An image with more channels than this gets no long axis, so that it stays small."""


# Parts that several ops share


def _choose_image(choices: Choices, attrs: Attributes, channels: int, axis_counts: Sequence[int]) -> tuple[int, ...]:
    """The shape of the input. Each channel has at least two values, since frameworks refuse to normalise just one."""
    axes = AXES[choices.pick("spatial_axes", axis_counts)]
    attrs.channels = channels
    attrs.rank = len(axes) + 2
    if not axes:
        attrs.channels_last = False
        return (choices.size("batch", 2, 3, (16, 33)), channels)
    batch = choices.size("batch", 1, 3)
    sizes = [choices.size(f"size_{axis}", 1, 3) for axis in axes[:-1]]
    sizes.append(choices.size("size_w", 2, 3, (16, 17) if channels <= FEW_CHANNELS else ()))
    attrs.channels_last = choose_channels_last(choices)
    return image_shape(batch, channels, sizes, attrs.channels_last)


def _affine_call(
    choices: Choices, fill: Fill, attrs: Attributes, shape: Sequence[int], weight_shape: Sequence[int]
) -> Call:
    """A binding writes `attrs.weight` and `attrs.bias` as arguments, so each is the name of an input or None."""
    attrs.eps = choices.pick("eps", EPSILONS)
    offset = choices.pick("offset", (0, 2))
    inputs = {"x": fill.rounded(fill.values(shape) + offset)}
    attrs.weight = None
    attrs.bias = None
    if choices.pick("affine", (True, False)):
        attrs.weight = "weight"
        attrs.bias = "bias"
        inputs["weight"] = fill.nonzero(weight_shape)
        inputs["bias"] = fill.values(weight_shape)
    return Call(inputs, attrs, trainable=tuple(inputs), strided=choose_strided(choices, inputs))


def _keep_parameters_in_float32(call: Call, fill: Fill) -> None:
    """With a half-precision image, cuDNN and Ascend take parameters and running statistics only in float32."""
    if fill.dtype.name in HALVES:
        call.input_dtypes = {name: "float32" for name in call.inputs if name != "x"}
        call.output_dtypes = {1: "float32", 2: "float32"}


def standardised(x: Bounded, axes: tuple[int, ...], eps: float) -> Bounded:
    return (x - x.mean(axes, keepdims=True)) / (fn.variance(x, axes) + eps).sqrt()


def _with_channels_first(attrs: Attributes, x: Bounded) -> Bounded:
    return x.move_axis(-1, 1) if attrs.channels_last else x


def _in_layout_of_input(attrs: Attributes, image: Bounded) -> Bounded:
    return image.move_axis(1, -1) if attrs.channels_last else image


def _scaled_and_shifted(image: Bounded, weight: Bounded | None, bias: Bounded | None) -> Bounded:
    if weight is None or bias is None:
        return image
    return image * fn.per_channel(weight, image.ndim) + fn.per_channel(bias, image.ndim)


# Over a batch


def build_batch_norm(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(use=choices.pick("use", ("training", "inference", "running_statistics")))
    attrs.training = attrs.use != "inference"
    attrs.momentum = choices.pick("momentum", (0.25, 0.125))
    attrs.unbiased = choices.convention("running_variance_is_unbiased", True)
    channels = choices.size("channels", 1, 4, (16, 17, 33))
    shape = _choose_image(choices, attrs, channels, (2, 0, 1, 3))
    call = _affine_call(choices, fill, attrs, shape, [channels])
    call.inputs["mean"] = fill.values([channels])
    call.inputs["variance"] = fill.positive([channels])
    call.trains = attrs.training
    if attrs.training:
        call.updated = ("mean", "variance")
    _keep_parameters_in_float32(call, fill)
    return call


def batch_norm(
    attrs: Attributes,
    x: Bounded,
    mean: Bounded,
    variance: Bounded,
    weight: Bounded | None = None,
    bias: Bounded | None = None,
) -> Bounded | tuple[Bounded, ...]:
    """`mean` and `variance` are the running statistics. One kind of case returns their new values too."""
    image = _with_channels_first(attrs, x)
    axes = (0, *range(2, x.ndim))
    if attrs.training:
        normalised = standardised(image, axes, attrs.eps)
    else:
        deviation = (variance + attrs.eps).sqrt()
        normalised = (image - fn.per_channel(mean, x.ndim)) / fn.per_channel(deviation, x.ndim)
    result = _in_layout_of_input(attrs, _scaled_and_shifted(normalised, weight, bias))
    if attrs.use != "running_statistics":
        return result

    image = _with_channels_first(attrs, x)
    count = x.value.size // attrs.channels
    correction = count / (count - 1) if attrs.unbiased else 1.0
    batch_variance = fn.variance(image, axes).reshape(variance.shape) * correction
    new_mean = mean + attrs.momentum * (image.mean(axes) - mean)
    new_variance = variance + attrs.momentum * (batch_variance - variance)
    return result, new_mean, new_variance


# Over groups of channels


def build_group_norm(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(groups=choices.size("groups", 1, 3, (8,)))
    channels = attrs.groups * choices.size("channels_in_group", 1, 3)
    shape = _choose_image(choices, attrs, channels, (2, 1, 3))
    return _affine_call(choices, fill, attrs, shape, [channels])


def build_instance_norm(choices: Choices, fill: Fill) -> Call:
    """Instance normalisation is group normalisation with a group for each channel."""
    channels = choices.size("channels", 1, 4, (17,))
    attrs = Attributes(groups=channels)
    shape = _choose_image(choices, attrs, channels, (2, 1, 3))
    call = _affine_call(choices, fill, attrs, shape, [channels])
    _keep_parameters_in_float32(call, fill)
    return call


def group_norm(attrs: Attributes, x: Bounded, weight: Bounded | None = None, bias: Bounded | None = None) -> Bounded:
    image = _with_channels_first(attrs, x)
    by_group = image.reshape((image.shape[0], attrs.groups, -1))
    normalised = standardised(by_group, (2,), attrs.eps).reshape(image.shape)
    return _in_layout_of_input(attrs, _scaled_and_shifted(normalised, weight, bias))


# Over the last axes, or one axis


def build_layer_norm(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    axis_count = choices.size("normalised_axes", 1, min(2, len(shape)))
    attrs = Attributes(shape=tuple(shape[-axis_count:]))
    call = _affine_call(choices, fill, attrs, shape, attrs.shape)
    call.facts = {"normalises_every_axis": len(attrs.shape) == len(shape)}
    return call


def layer_norm(attrs: Attributes, x: Bounded, weight: Bounded | None = None, bias: Bounded | None = None) -> Bounded:
    last_axes = tuple(range(x.ndim - len(attrs.shape), x.ndim))
    normalised = standardised(x, last_axes, attrs.eps)
    return normalised if weight is None else normalised * weight + bias


def build_rms_norm(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, MATRICES, may_be_empty=False)
    inputs = {"x": fill.values(shape), "weight": fill.nonzero(shape[-1:])}
    attrs = Attributes(shape=tuple(shape[-1:]), eps=choices.pick("eps", EPSILONS))
    return Call(inputs, attrs, trainable=("x", "weight"), strided=choose_strided(choices, inputs))


def rms_norm(attrs: Attributes, x: Bounded, weight: Bounded) -> Bounded:
    return x / (fn.square(x).mean(-1, keepdims=True) + attrs.eps).sqrt() * weight


def build_normalize(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    attrs = Attributes(axis=choose_axis(choices, len(shape)), order=choices.pick("order", (2, 1)))
    call = call_of_one_input(choices, fill.nonzero(shape), attrs)
    call.facts = {"length": shape[attrs.axis]}
    return call


def normalize(attrs: Attributes, x: Bounded) -> Bounded:
    lengths = vector_norm(x.move_axis(attrs.axis, -1), attrs.order)
    return x / lengths.move_axis(-1, attrs.axis)


# Over neighbouring channels


def build_local_response_norm(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        size=choices.pick("window", (3, 1, 5)),
        beta=choices.pick("beta", (0.75, 0.5)),
        k=choices.pick("k", (1.0, 2.0)),
    )
    # MindSpore does not divide alpha by the window's size. Its binding does that, and the quotient must be exact.
    attrs.alpha = attrs.size * choices.pick("alpha_per_channel", (0.25, 2.0**-6))
    channels = choices.size("channels", 1, 6, (17,))
    shape = _choose_image(choices, attrs, channels, (2, 1))
    return Call({"x": fill.values(shape)}, attrs)


def local_response_norm(attrs: Attributes, x: Bounded) -> Bounded:
    image = _with_channels_first(attrs, x)
    channels = np.arange(attrs.channels)
    is_neighbour = np.abs(channels[:, None] - channels) <= attrs.size // 2
    squares = fn.square(image).reshape((*image.shape[:2], math.prod(image.shape[2:])))
    sums = (Bounded.constant(is_neighbour) @ squares).reshape(image.shape)
    normalised = image * fn.power(attrs.k + attrs.alpha / attrs.size * sums, -attrs.beta)
    return _in_layout_of_input(attrs, normalised)


# Ops

_SUITE = "normalisation"
_CHANNELS_FIRST = {"layout": "channels_first"}
_CHANNELS_LAST = Variant("channels_last", {"layout": "channels_last", "spatial_axes": (2, 1, 3)})

OPS = [
    Op(
        "batch_norm",
        title="batch normalisation",
        suite=_SUITE,
        build=build_batch_norm,
        reference=batch_norm,
        variants=variants(
            "training",
            Variant("inference", {"use": "inference"}),
            Variant("running_statistics", {"use": "running_statistics"}, forward_only=True),
            _CHANNELS_LAST,
            STRIDED,
            base=_CHANNELS_FIRST | {"use": "training"},
        ),
        compiled_by_default=True,
    ),
    Op(
        "layer_norm",
        "layer normalisation",
        _SUITE,
        build_layer_norm,
        layer_norm,
        variants("any_shape", STRIDED),
        specials=(math.nan,),
    ),
    Op(
        "group_norm",
        title="group normalisation",
        suite=_SUITE,
        build=build_group_norm,
        reference=group_norm,
        variants=variants("any_shape", _CHANNELS_LAST, STRIDED, base=_CHANNELS_FIRST),
    ),
    Op(
        "instance_norm",
        title="instance normalisation",
        suite=_SUITE,
        build=build_instance_norm,
        reference=group_norm,
        variants=variants("any_shape", STRIDED, base=_CHANNELS_FIRST),
    ),
    Op(
        "rms_norm",
        "RMS normalisation",
        _SUITE,
        build_rms_norm,
        rms_norm,
        variants("any_shape", STRIDED),
        specials=(math.nan,),
    ),
    Op("normalize", "scaling to unit length", _SUITE, build_normalize, normalize, variants("any_axis", STRIDED)),
    Op(
        "local_response_norm",
        title="local response normalisation",
        suite=_SUITE,
        build=build_local_response_norm,
        reference=local_response_norm,
        variants=variants("any_shape", _CHANNELS_LAST, base=_CHANNELS_FIRST),
    ),
]
