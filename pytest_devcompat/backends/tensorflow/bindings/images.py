"""Pooling, convolution and normalisation in TensorFlow.

The main binding of an op computes with channels last, as TensorFlow's jobs do. `nchw` asks for the other layout.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import FIRST_ONLY, Table
from pytest_devcompat.backends.tensorflow.naming import MODULES, channels_first_format, moved, on_channels_last
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _each_axis(name: str, value: int) -> dict[str, Any]:
    return {f"{name}_{axis}": value for axis in "dhw"}


def _bind_both_layouts(op: str, source: Callable[..., str], api: str, limits: dict[str, Any]) -> None:
    table.bind(op, partial(source, first=False), api, limits=limits)
    table.bind(op, partial(source, first=True), api, suffix="nchw", limits=limits | FIRST_ONLY)


def _padding(a: Attributes, same: bool, first: bool) -> str:
    if not any(a.padding):
        return repr("SAME" if same else "VALID")
    sides = [[pad, pad] for pad in a.padding]
    return str([[0, 0], [0, 0], *sides] if first else [[0, 0], *sides, [0, 0]])


def _on_image(call: str, a: Attributes, first: bool) -> str:
    """`call` lacks its closing bracket."""
    if first:
        return f"{call.replace('@', 'x')}, {channels_first_format(a.rank)})"
    return on_channels_last(call + ")", a.rank, a.channels_last)


def pool(api: str, a: Attributes, first: bool) -> str:
    return _on_image(f"{api}(@, {list(a.kernel)}, {list(a.stride)}, {_padding(a, a.same, first)}", a, first)


def pool_with_indices(a: Attributes) -> Code:
    """Its indices count the channels too."""
    window = f"{[1, *a.kernel, 1]}, {[1, *a.stride, 1]}, {_padding(a, a.same, False)}"
    call = f"tf.nn.max_pool_with_argmax({moved('x', 4, 1, -1)}, {window})"
    results = (moved(name, 4, -1, 1) for name in ("values", f"indices // {a.channels}"))
    return Code(f"values, indices = {call}\nreturn {', '.join(results)}")


def global_pool(api: str, a: Attributes) -> Code:
    layout, ones = "channels_last" if a.channels_last else "channels_first", [1] * a.rank
    shape = [a.batch, *ones, a.channels] if a.channels_last else [a.batch, a.channels, *ones]
    return Code(f"return tf.reshape(layer(x), {shape})", f"layer = {api}({layout!r}, dtype={a.dtype!r})")


_WINDOW = _each_axis("dilation", 1) | {"ceil_mode": False, "divisor_override": 0, "return_indices": False}
_WINDOW["count_include_pad"] = lambda counted, chosen: not (counted and chosen["padding"] == "same")
_UNPADDED, _UNGROUPED = _each_axis("padding", 0), {"grouping": "none"}
for rank in (1, 2, 3):
    for kind, layer in (("avg", "Average"), ("max", "Max")):
        op, api = f"{kind}_pool{rank}d", f"tf.keras.layers.Global{layer}Pooling{rank}D"
        padding = {} if op == "max_pool2d" else _UNPADDED
        _bind_both_layouts(op, partial(pool, f"tf.nn.{op}"), f"tf.nn.{op}", _WINDOW | padding)
        whole = _each_axis("output", 1) | {"return_indices": False}
        table.bind(f"adaptive_{op}", partial(global_pool, api), api, limits=whole)
_WITH_INDICES = _WINDOW | _UNPADDED | FIRST_ONLY | {"return_indices": True}
table.bind("max_pool2d", pool_with_indices, "tf.nn.max_pool_with_argmax", suffix="argmax", limits=_WITH_INDICES)


def _kernel(a: Attributes) -> str:
    return f"tf.transpose(weight, {[*range(2, a.rank + 2), 1, 0]})"


def _with_bias(result: str, a: Attributes) -> str:
    if not a.bias:
        return result
    return f"{result} + " + ("bias" if a.channels_last else f"tf.reshape(bias, {[-1, *[1] * a.rank]})")


def _per_axis(values: tuple[int, ...], first: bool) -> list[int]:
    return [1, 1, *values] if first else [1, *values, 1]


def convolution(a: Attributes, first: bool) -> str:
    window = f"{_per_axis(a.stride, first)}, {_padding(a, a.padding_mode == 'same', first)}"
    call = f"tf.nn.conv{a.rank}d(@, {_kernel(a)}, {window}, dilations={_per_axis(a.dilation, first)}"
    return _with_bias(_on_image(call, a, first), a)


def transposed_convolution(a: Attributes, first: bool) -> str:
    shape = [a.batch, a.outputs, *a.sizes] if first else [a.batch, *a.sizes, a.outputs]
    window = f"{_per_axis(a.stride, first)}, {_padding(a, False, first)}, dilations={_per_axis(a.dilation, first)}"
    return _with_bias(_on_image(f"tf.nn.conv{a.rank}d_transpose(@, {_kernel(a)}, {shape}, {window}", a, first), a)


def depthwise_convolution(a: Attributes) -> str:
    kernel = f"tf.reshape({_kernel(a)}, {[*a.kernel, a.inputs, -1]})"
    window = f"{[1, *a.stride, 1]}, {_padding(a, a.padding_mode == 'same', False)}"
    return _with_bias(_on_image(f"tf.nn.depthwise_conv2d(@, {kernel}, {window}", a, False), a)


for rank in (1, 2, 3):
    padding = {} if rank == 2 else _UNPADDED
    # A filter with fewer channels makes groups, but conv3d documents that they must match.
    _bind_both_layouts(f"conv{rank}d", convolution, f"tf.nn.conv{rank}d", padding | (_UNGROUPED if rank == 3 else {}))
    api = f"tf.nn.conv{rank}d_transpose"
    _bind_both_layouts(f"conv_transpose{rank}d", transposed_convolution, api, padding | _UNGROUPED)
# It is documented for equal strides only, and for dilation without a stride.
_DEPTHWISE = _each_axis("dilation", 1) | {
    "grouping": "depthwise",
    "stride_w": lambda w, chosen: w == chosen["stride_h"],
}
table.bind("conv2d", depthwise_convolution, "tf.nn.depthwise_conv2d", suffix="depthwise", limits=_DEPTHWISE)


def batch_norm(a: Attributes) -> Code:
    statistics = "None, None" if a.training else "mean, variance"
    call = f"tf.compat.v1.nn.fused_batch_norm(@, weight, bias, {statistics}, {a.eps}, is_training={a.training})[0]"
    return Code(f"return {on_channels_last(call, 2, a.channels_last)}")


_FUSED = {"spatial_axes": 2, "affine": True, "use": ("training", "inference")}
table.bind("batch_norm", batch_norm, "tf.compat.v1.nn.fused_batch_norm", limits=_FUSED)
table.bind("normalize", "tf.math.l2_normalize(x, {axis})", limits={"order": 2})
