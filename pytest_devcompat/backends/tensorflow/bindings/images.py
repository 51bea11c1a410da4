"""Pooling, convolution and normalisation in TensorFlow.

An op's main binding computes with channels last, as TensorFlow's users do, and transposes a case that has channels
first. The binding with the suffix `nchw` asks TensorFlow itself to compute with channels first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    on_every_axis,
    same_padding_is_not_counted,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.backends.tensorflow.naming import MODULES, move_axis
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

NCHW_FORMATS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
UNPADDED = on_every_axis("padding", 0)
UNGROUPED = {"grouping": "none"}
POOLING_LIMITS = {
    **on_every_axis("dilation", 1),
    "ceil_mode": False,
    "divisor_override": 0,
    "return_indices": False,
    "count_include_pad": same_padding_is_not_counted,
}


def _bind_both_layouts(op: str, source: Callable[..., str], api: str, limits: dict[str, Any]) -> None:
    table.bind(op, partial(source, api, nchw=False), api, limits=limits)
    table.bind(op, partial(source, api, nchw=True), api, suffix="nchw", limits=limits | CHANNELS_FIRST_ONLY)


def _for_all_axes(spatial: Sequence[Any], others: Any, nchw: bool) -> list[Any]:
    """Adds the value `others` for the batch and for the channels to the values of the spatial axes."""
    if nchw:
        return [others, others, *spatial]
    return [others, *spatial, others]


def _padding(attrs: Attributes, same: bool, nchw: bool) -> str:
    if not any(attrs.padding):
        return repr("SAME" if same else "VALID")
    sides = [[size, size] for size in attrs.padding]
    return str(_for_all_axes(sides, [0, 0], nchw))


def _channels_last_image(attrs: Attributes, rank: int) -> str:
    if attrs.channels_last:
        return "x"
    return move_axis("x", rank, 1, -1)


def _in_layout_of_case(result: str, attrs: Attributes, rank: int) -> str:
    if attrs.channels_last:
        return result
    return move_axis(result, rank, -1, 1)


def _call_on_image(api: str, arguments: list[str], attrs: Attributes, nchw: bool) -> str:
    """Returns a call whose first argument is the image `x`. Its result has the layout of the case."""
    if nchw:
        return call(api, ["x", *arguments, f"data_format={NCHW_FORMATS[attrs.rank]!r}"])
    rank = attrs.rank + 2
    result = call(api, [_channels_last_image(attrs, rank), *arguments])
    return _in_layout_of_case(result, attrs, rank)


def pool(api: str, attrs: Attributes, nchw: bool) -> str:
    arguments = [f"{list(attrs.kernel)}", f"{list(attrs.stride)}", _padding(attrs, attrs.same, nchw)]
    return _call_on_image(api, arguments, attrs, nchw)


def pool_with_indices(attrs: Attributes) -> Code:
    window = f"{[1, *attrs.kernel, 1]}, {[1, *attrs.stride, 1]}, {_padding(attrs, attrs.same, nchw=False)}"
    pooling = f"tf.nn.max_pool_with_argmax({_channels_last_image(attrs, 4)}, {window})"
    values = _in_layout_of_case("values", attrs, 4)
    # TensorFlow's indices count the channels too.
    indices = _in_layout_of_case(f"indices // {attrs.channels}", attrs, 4)
    return Code(f"values, indices = {pooling}\nreturn {values}, {indices}")


def global_pool(layer: str, attrs: Attributes) -> Code:
    ones = [1] * attrs.rank
    if attrs.channels_last:
        layout = "channels_last"
        shape = [attrs.batch, *ones, attrs.channels]
    else:
        layout = "channels_first"
        shape = [attrs.batch, attrs.channels, *ones]
    return Code(f"return tf.reshape(layer(x), {shape})", f"layer = {layer}({layout!r}, dtype={attrs.dtype!r})")


for op in ["avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d", "max_pool3d"]:
    _bind_both_layouts(op, pool, f"tf.nn.{op}", POOLING_LIMITS | UNPADDED)
_bind_both_layouts("max_pool2d", pool, "tf.nn.max_pool2d", POOLING_LIMITS)
table.bind(
    "max_pool2d",
    pool_with_indices,
    "tf.nn.max_pool_with_argmax",
    suffix="argmax",
    limits=POOLING_LIMITS | UNPADDED | CHANNELS_FIRST_ONLY | {"return_indices": True},
)

GLOBAL_POOLS = {
    "adaptive_avg_pool1d": "tf.keras.layers.GlobalAveragePooling1D",
    "adaptive_avg_pool2d": "tf.keras.layers.GlobalAveragePooling2D",
    "adaptive_avg_pool3d": "tf.keras.layers.GlobalAveragePooling3D",
    "adaptive_max_pool1d": "tf.keras.layers.GlobalMaxPooling1D",
    "adaptive_max_pool2d": "tf.keras.layers.GlobalMaxPooling2D",
    "adaptive_max_pool3d": "tf.keras.layers.GlobalMaxPooling3D",
}
for op, layer in GLOBAL_POOLS.items():
    table.bind(op, partial(global_pool, layer), layer, limits=on_every_axis("output", 1) | {"return_indices": False})


def _kernel(attrs: Attributes) -> str:
    """TensorFlow's kernel has the spatial axes first, then the input channels, and then the output channels."""
    spatial_axes = range(2, attrs.rank + 2)
    return f"tf.transpose(weight, {[*spatial_axes, 1, 0]})"


def _with_bias(result: str, attrs: Attributes) -> str:
    if not attrs.bias:
        return result
    if attrs.channels_last:
        return f"{result} + bias"
    shape = [-1] + [1] * attrs.rank
    return f"{result} + tf.reshape(bias, {shape})"


def _spacing(attrs: Attributes, same: bool, nchw: bool) -> list[str]:
    strides = _for_all_axes(attrs.stride, 1, nchw)
    dilations = _for_all_axes(attrs.dilation, 1, nchw)
    return [f"{strides}", _padding(attrs, same, nchw), f"dilations={dilations}"]


def convolution(api: str, attrs: Attributes, nchw: bool) -> str:
    arguments = [_kernel(attrs), *_spacing(attrs, attrs.padding_mode == "same", nchw)]
    return _with_bias(_call_on_image(api, arguments, attrs, nchw), attrs)


def transposed_convolution(api: str, attrs: Attributes, nchw: bool) -> str:
    shape = [attrs.batch, attrs.outputs, *attrs.sizes] if nchw else [attrs.batch, *attrs.sizes, attrs.outputs]
    arguments = [_kernel(attrs), f"{shape}", *_spacing(attrs, same=False, nchw=nchw)]
    return _with_bias(_call_on_image(api, arguments, attrs, nchw), attrs)


def depthwise_convolution(attrs: Attributes) -> str:
    kernel = f"tf.reshape({_kernel(attrs)}, {[*attrs.kernel, attrs.inputs, -1]})"
    arguments = [kernel, f"{[1, *attrs.stride, 1]}", _padding(attrs, attrs.padding_mode == "same", nchw=False)]
    return _with_bias(_call_on_image("tf.nn.depthwise_conv2d", arguments, attrs, nchw=False), attrs)


_bind_both_layouts("conv1d", convolution, "tf.nn.conv1d", UNPADDED)
_bind_both_layouts("conv2d", convolution, "tf.nn.conv2d", {})
# A kernel with fewer channels than the image makes groups, but conv3d documents that the two must match.
_bind_both_layouts("conv3d", convolution, "tf.nn.conv3d", UNPADDED | UNGROUPED)
_bind_both_layouts("conv_transpose1d", transposed_convolution, "tf.nn.conv1d_transpose", UNPADDED | UNGROUPED)
_bind_both_layouts("conv_transpose2d", transposed_convolution, "tf.nn.conv2d_transpose", UNGROUPED)
_bind_both_layouts("conv_transpose3d", transposed_convolution, "tf.nn.conv3d_transpose", UNPADDED | UNGROUPED)
# This API is documented only for equal strides, and it takes a dilation only without a stride.
DEPTHWISE_LIMITS = {
    **on_every_axis("dilation", 1),
    "grouping": "depthwise",
    "stride_w": lambda stride_w, chosen: stride_w == chosen["stride_h"],
}
table.bind("conv2d", depthwise_convolution, "tf.nn.depthwise_conv2d", suffix="depthwise", limits=DEPTHWISE_LIMITS)


def batch_norm(attrs: Attributes) -> str:
    statistics = "None, None" if attrs.training else "mean, variance"
    arguments = f"{_channels_last_image(attrs, 4)}, weight, bias, {statistics}, {attrs.eps}"
    result = f"tf.compat.v1.nn.fused_batch_norm({arguments}, is_training={attrs.training})[0]"
    return _in_layout_of_case(result, attrs, 4)


table.bind(
    "batch_norm",
    batch_norm,
    "tf.compat.v1.nn.fused_batch_norm",
    limits={"spatial_axes": 2, "affine": True, "use": ("training", "inference")},
)
table.bind("normalize", "tf.math.l2_normalize(x, {axis})", limits={"order": 2})
