"""Pooling in MindSpore. The functions have no argument for the layout or for "same" padding, but the layers do."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES, on_both_sides, per_axis
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    on_every_axis,
    same_padding_is_not_counted,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

EXPLICIT_PADDING = CHANNELS_FIRST_ONLY | {"padding": "explicit"}
LAYER_LIMITS = {
    **on_every_axis("padding", 0),
    **on_every_axis("dilation", 1),
    "ceil_mode": False,
    "divisor_override": 0,
    "return_indices": False,
    "count_include_pad": same_padding_is_not_counted,
}
"""With "valid" or "same" padding, the layers reach other kernels than the functions do, and take no further option."""


def _window(attrs: Attributes) -> list[str]:
    return [f"kernel_size={per_axis(attrs.kernel)}", f"stride={per_axis(attrs.stride)}"]


def _max_options(attrs: Attributes) -> list[str]:
    return [
        *_window(attrs),
        f"padding={per_axis(attrs.padding)}",
        f"dilation={per_axis(attrs.dilation)}",
        f"ceil_mode={attrs.ceil_mode}",
        f"return_indices={attrs.return_indices}",
    ]


def _layer_code(layer: str, arguments: list[str]) -> Code:
    return Code("return layer(x)", f"layer = {call(layer, arguments)}")


def average(function: str, attrs: Attributes) -> str:
    arguments = ["x", *_window(attrs), f"padding={on_both_sides(attrs.padding)}"]
    arguments += [f"ceil_mode={attrs.ceil_mode}", f"count_include_pad={attrs.count_include_pad}"]
    if attrs.divisor:
        arguments.append(f"divisor_override={attrs.divisor}")
    return call(function, arguments)


def maximum(function: str, attrs: Attributes) -> str:
    return call(function, ["x", *_max_options(attrs)])


def padded_maximum_layer(layer: str, attrs: Attributes) -> Code:
    return _layer_code(layer, [*_max_options(attrs), "pad_mode='pad'"])


def valid_or_same_layer(layer: str, attrs: Attributes) -> Code:
    pad_mode = "same" if attrs.same else "valid"
    arguments = [*_window(attrs), f"pad_mode={pad_mode!r}"]
    if attrs.channels_last:
        arguments.append("data_format='NHWC'")
    if layer == "nn.AvgPool3d" and attrs.same:
        # Only this layer counts "same" padding, unless it is told not to.
        arguments.append("count_include_pad=False")
    return _layer_code(layer, arguments)


def adaptive(function: str, attrs: Attributes) -> str:
    arguments = ["x", f"{per_axis(attrs.output_size)}"]
    if attrs.return_indices:
        arguments.append("return_indices=True")
    return call(function, arguments)


def _bind(op: str, source: Callable[[str, Attributes], str | Code], api: str, limits: Pins, suffix: str = "") -> None:
    table.bind(op, partial(source, api), api, suffix=suffix, limits=limits)


for op in ["avg_pool1d", "avg_pool2d", "avg_pool3d"]:
    _bind(op, average, f"ops.{op}", EXPLICIT_PADDING)
_bind("max_pool1d", padded_maximum_layer, "nn.MaxPool1d", EXPLICIT_PADDING)
for op in ["max_pool2d", "max_pool3d"]:
    _bind(op, maximum, f"ops.{op}", EXPLICIT_PADDING)

_bind("avg_pool1d", valid_or_same_layer, "nn.AvgPool1d", LAYER_LIMITS | CHANNELS_FIRST_ONLY, suffix="layer")
_bind("avg_pool2d", valid_or_same_layer, "nn.AvgPool2d", LAYER_LIMITS, suffix="layer")
_bind("avg_pool3d", valid_or_same_layer, "nn.AvgPool3d", LAYER_LIMITS | CHANNELS_FIRST_ONLY, suffix="layer")
_bind("max_pool1d", valid_or_same_layer, "nn.MaxPool1d", LAYER_LIMITS | CHANNELS_FIRST_ONLY, suffix="layer")
_bind("max_pool2d", valid_or_same_layer, "nn.MaxPool2d", LAYER_LIMITS, suffix="layer")
_bind("max_pool3d", valid_or_same_layer, "nn.MaxPool3d", LAYER_LIMITS | CHANNELS_FIRST_ONLY, suffix="layer")

for op in ["adaptive_avg_pool1d", "adaptive_max_pool1d"]:
    _bind(op, adaptive, f"ops.{op}", CHANNELS_FIRST_ONLY | {"return_indices": False})
for op in ["adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool2d", "adaptive_max_pool3d"]:
    _bind(op, adaptive, f"ops.{op}", CHANNELS_FIRST_ONLY)
