"""Pooling in Paddle."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.snippets import (
    call,
    on_every_axis,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

# The documented output size is a plain ceiling, so the last window can lie wholly beyond the input.
CONVENTIONS = {"ceil_mode_keeps_empty_window": True}
NO_DILATION = on_every_axis("dilation", 1)
CHANNELS_LAST_FORMATS = {2: "NHWC", 3: "NDHWC"}


def _window(attrs: Attributes) -> list[str]:
    padding = "SAME" if attrs.same else list(attrs.padding)
    return [
        f"kernel_size={list(attrs.kernel)}",
        f"stride={list(attrs.stride)}",
        f"padding={padding!r}",
        f"ceil_mode={attrs.ceil_mode}",
    ]


def _options(attrs: Attributes) -> list[str]:
    options = []
    if attrs.channels_last:
        options.append(f"data_format={CHANNELS_LAST_FORMATS[attrs.rank]!r}")
    if attrs.return_indices:
        options.append("return_mask=True")
    return options


def average(function: str, attrs: Attributes) -> str:
    arguments = ["x", *_window(attrs), f"exclusive={not attrs.count_include_pad}"]
    if attrs.divisor:
        arguments.append(f"divisor_override={attrs.divisor}")
    return call(function, arguments + _options(attrs))


def maximum(function: str, attrs: Attributes) -> str:
    return call(function, ["x", *_window(attrs), *_options(attrs)])


def adaptive(function: str, attrs: Attributes) -> str:
    output_size = attrs.output_size[0] if attrs.rank == 1 else list(attrs.output_size)
    return call(function, ["x", f"{output_size}", *_options(attrs)])


def _bind(op: str, source: Callable[[str, Attributes], str], limits: Pins | None = None) -> None:
    function = f"F.{op}"
    table.bind(op, partial(source, function), function, limits=limits, conventions=CONVENTIONS)


_bind("avg_pool1d", average, CHANNELS_FIRST_ONLY)
_bind("avg_pool2d", average)
_bind("avg_pool3d", average)
_bind("max_pool1d", maximum, CHANNELS_FIRST_ONLY | NO_DILATION)
_bind("max_pool2d", maximum, NO_DILATION)
_bind("max_pool3d", maximum, NO_DILATION)
_bind("adaptive_avg_pool1d", adaptive, CHANNELS_FIRST_ONLY)
_bind("adaptive_avg_pool2d", adaptive)
_bind("adaptive_avg_pool3d", adaptive)
_bind("adaptive_max_pool1d", adaptive, CHANNELS_FIRST_ONLY)
_bind("adaptive_max_pool2d", adaptive, CHANNELS_FIRST_ONLY)
_bind("adaptive_max_pool3d", adaptive, CHANNELS_FIRST_ONLY)
