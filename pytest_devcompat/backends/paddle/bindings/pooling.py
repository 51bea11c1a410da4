"""Pooling in Paddle."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.backends.table import FIRST_ONLY
from pytest_devcompat.ops.record import Attributes

# The documented output size is a plain ceiling, so a last window can lie wholly beyond the input.
CONVENTIONS = {"ceil_mode_keeps_empty_window": True}
NO_DILATION = {f"dilation_{axis}": 1 for axis in "dhw"}


def _options(a: Attributes) -> str:
    layout = f", data_format={('NHWC', 'NDHWC')[a.rank - 2]!r}" if a.channels_last else ""
    return layout + (", return_mask=True" if a.return_indices else "")


def _window(a: Attributes) -> str:
    padding = "SAME" if a.same else list(a.padding)
    return f"kernel_size={list(a.kernel)}, stride={list(a.stride)}, padding={padding!r}, ceil_mode={a.ceil_mode}"


def average(a: Attributes) -> str:
    divisor = f", divisor_override={a.divisor}" if a.divisor else ""
    return f"F.avg_pool{a.rank}d(x, {_window(a)}, exclusive={not a.count_include_pad}{divisor}{_options(a)})"


def maximum(a: Attributes) -> str:
    return f"F.max_pool{a.rank}d(x, {_window(a)}{_options(a)})"


def adaptive(name: str, a: Attributes) -> str:
    return f"F.{name}(x, {a.output_size[0] if a.rank == 1 else list(a.output_size)}{_options(a)})"


def _bindings(rank: int) -> Iterator[Binding]:
    layouts = FIRST_ONLY if rank == 1 else {}
    table: dict[str, tuple[Any, dict[str, Any]]] = {
        f"avg_pool{rank}d": (average, layouts),
        f"max_pool{rank}d": (maximum, layouts | NO_DILATION),
        f"adaptive_avg_pool{rank}d": (partial(adaptive, f"adaptive_avg_pool{rank}d"), layouts),
        f"adaptive_max_pool{rank}d": (partial(adaptive, f"adaptive_max_pool{rank}d"), FIRST_ONLY),
    }
    for op, (source, limits) in table.items():
        yield Binding(op, f"paddle.nn.functional.{op}", source, limits=limits, conventions=CONVENTIONS)


BINDINGS = [binding for rank in (1, 2, 3) for binding in _bindings(rank)]
