"""Pooling in MindSpore. The functions have no layout or same-padding argument; the layers do."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.backends.table import FIRST_ONLY
from pytest_devcompat.ops.record import Attributes

EXPLICIT = FIRST_ONLY | {"padding": "explicit"}


def _per_axis(values: tuple[int, ...]) -> int | tuple[int, ...]:
    return values[0] if len(values) == 1 else values


def _window(a: Attributes) -> str:
    return f"kernel_size={_per_axis(a.kernel)}, stride={_per_axis(a.stride)}"


def average(a: Attributes) -> str:
    padding = a.padding[0] if a.rank == 1 else tuple(side for pad in a.padding for side in (pad, pad))
    divisor = f", divisor_override={a.divisor}" if a.divisor else ""
    options = f"padding={padding}, ceil_mode={a.ceil_mode}, count_include_pad={a.count_include_pad}{divisor}"
    return f"ops.avg_pool{a.rank}d(x, {_window(a)}, {options})"


def _max_options(a: Attributes) -> str:
    spacing = f"padding={_per_axis(a.padding)}, dilation={_per_axis(a.dilation)}"
    return f"{_window(a)}, {spacing}, ceil_mode={a.ceil_mode}, return_indices={a.return_indices}"


def maximum(a: Attributes) -> str:
    return f"ops.max_pool{a.rank}d(x, {_max_options(a)})"


def _layer(constructor: str) -> Code:
    return Code("return layer(x)", f"layer = nn.{constructor}")


def _pad_mode_layer(kind: str, a: Attributes) -> Code:
    layout = ", data_format='NHWC'" if a.channels_last else ""
    # Only the 3d layer counts same-padding, unless it is told not to.
    counting = ", count_include_pad=False" * (kind == "Avg" and a.rank == 3 and a.same)
    return _layer(f"{kind}Pool{a.rank}d({_window(a)}, pad_mode={'same' if a.same else 'valid'!r}{layout}{counting})")


def adaptive(name: str, a: Attributes) -> str:
    return f"ops.{name}(x, {_per_axis(a.output_size)}{', return_indices=True' * a.return_indices})"


def _bindings(rank: int) -> Iterator[Binding]:
    yield Binding(f"avg_pool{rank}d", f"mindspore.ops.avg_pool{rank}d", average, limits=EXPLICIT)
    if rank == 1:
        padded_layer = lambda a: _layer(f"MaxPool1d({_max_options(a)}, pad_mode='pad')")  # noqa: E731
        yield Binding("max_pool1d", "mindspore.nn.MaxPool1d", padded_layer, limits=EXPLICIT)
    else:
        yield Binding(f"max_pool{rank}d", f"mindspore.ops.max_pool{rank}d", maximum, limits=EXPLICIT)
    # With "valid" or "same" the layers reach other kernels than the functions, and take no further option.
    limits: dict[str, Any] = {
        f"{name}_{axis}": value for name, value in (("padding", 0), ("dilation", 1)) for axis in "dhw"
    }
    limits |= {"ceil_mode": False, "divisor_override": 0, "return_indices": False}
    limits |= {"count_include_pad": lambda counted, chosen: not (counted and chosen["padding"] == "same")}
    for kind in ("Avg", "Max"):
        source, api = partial(_pad_mode_layer, kind), f"mindspore.nn.{kind}Pool{rank}d"
        yield Binding(f"{kind.lower()}_pool{rank}d", api, source, "layer", limits | ({} if rank == 2 else FIRST_ONLY))
    for op in (f"adaptive_avg_pool{rank}d", f"adaptive_max_pool{rank}d"):
        no_indices = {"return_indices": False} if rank == 1 else {}
        yield Binding(op, f"mindspore.ops.{op}", partial(adaptive, op), limits=FIRST_ONLY | no_indices)


BINDINGS = [binding for rank in (1, 2, 3) for binding in _bindings(rank)]
