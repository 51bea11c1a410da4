"""Pooling in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES, in_layout
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _window(a: Attributes) -> str:
    return f"@, {a.kernel}, {a.stride}, {a.padding}"


def average(name: str, a: Attributes) -> str:
    divisor = f", {a.divisor}" if a.divisor else ""
    return in_layout(f"{name}({_window(a)}, {a.ceil_mode}, {a.count_include_pad}{divisor})", a.channels_last)


def maximum(name: str, a: Attributes) -> str:
    return in_layout(f"{name}({_window(a)}, {a.dilation}, {a.ceil_mode}, {a.return_indices})", a.channels_last)


def adaptive(name: str, a: Attributes) -> str:
    return in_layout(f"{name}(@, {a.output_size}{', return_indices=True' * a.return_indices})", a.channels_last)


for rank in (1, 2, 3):
    for kind, source in (("avg", average), ("max", maximum)):
        op = f"{kind}_pool{rank}d"
        table.bind(op, partial(source, f"F.{op}"), f"F.{op}", limits={"padding": "explicit"})
        table.bind(f"adaptive_{op}", partial(adaptive, f"F.adaptive_{op}"), f"F.adaptive_{op}")
