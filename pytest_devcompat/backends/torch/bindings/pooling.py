"""Pooling in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES, call_on_image
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _window(attrs: Attributes) -> str:
    return f"{attrs.kernel}, {attrs.stride}, {attrs.padding}"


def average(function: str, attrs: Attributes) -> str:
    arguments = f"{_window(attrs)}, {attrs.ceil_mode}, {attrs.count_include_pad}"
    if attrs.divisor:
        arguments += f", {attrs.divisor}"
    return call_on_image(function, arguments, attrs)


def maximum(function: str, attrs: Attributes) -> str:
    arguments = f"{_window(attrs)}, {attrs.dilation}, {attrs.ceil_mode}, {attrs.return_indices}"
    return call_on_image(function, arguments, attrs)


def adaptive(function: str, attrs: Attributes) -> str:
    arguments = f"{attrs.output_size}"
    if attrs.return_indices:
        arguments += ", return_indices=True"
    return call_on_image(function, arguments, attrs)


for op in ["avg_pool1d", "avg_pool2d", "avg_pool3d"]:
    table.bind(op, partial(average, f"F.{op}"), f"F.{op}", limits={"padding": "explicit"})
for op in ["max_pool1d", "max_pool2d", "max_pool3d"]:
    table.bind(op, partial(maximum, f"F.{op}"), f"F.{op}", limits={"padding": "explicit"})
for op in ["adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"]:
    table.bind(op, partial(adaptive, f"F.{op}"), f"F.{op}")
for op in ["adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d"]:
    table.bind(op, partial(adaptive, f"F.{op}"), f"F.{op}")
