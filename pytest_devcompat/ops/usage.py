"""How a caller hands its tensors to an op and what it does with the results, where that is not the plain way.

The reference follows a `Usage` on NumPy arrays, and `engine/planning/source_text.py` writes it as a framework's code.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.dtypes import Array

OUT = "out"
"""The name of the input that an op is given as its `out=` argument."""


@dataclass(frozen=True)
class View:
    """How an argument is taken from a larger or rearranged tensor, its base. Only one of the fields is set."""

    subscript: str = ""
    """One of the keys of `SUBSCRIPTS`."""
    order: tuple[int, ...] = ()
    expanded_shape: tuple[int, ...] = ()

    def of(self, base: Array) -> Array:
        if self.subscript:
            return base[SUBSCRIPTS[self.subscript]]
        if self.order:
            return base.transpose(self.order)
        return np.broadcast_to(base, self.expanded_shape)


SUBSCRIPTS: dict[str, Any] = {"1": np.s_[1, ...], "..., 1:-1": np.s_[..., 1:-1], "..., ::2": np.s_[..., ::2]}
"""Each subscript that makes a view, by the text between its brackets."""


@dataclass(frozen=True)
class Copies:
    """Some arrays of the case stand for far larger ones, which repeat them along one axis.

    Only the worker makes the large arrays. For each array there is the axis, or None if it is not repeated.
    """

    count: int
    input_axes: Mapping[str, int | None]
    longer_attributes: Any
    """The attributes of the same call with three copies. A binding must write the same code for these."""
    are_summed: bool
    """True if a result depends on all the copies, as a sum does. Otherwise each copy has its own results."""


@dataclass(frozen=True)
class Usage:
    views: Mapping[str, View] = field(default_factory=dict)
    """For each input that is only the base of an argument, how the argument is taken from it."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For each input that is not used, the other input that is passed in its place."""
    numbers: Sequence[str] = ()
    """The inputs without axes that are passed as Python numbers."""
    on_host: Sequence[str] = ()
    """The inputs that are passed as tensors in host memory."""
    written: str = ""
    """The input that the op writes its result into. The caller then looks at the whole base of that input."""
    used_output: int | None = None
    """The only output that takes part in the loss."""
    upstream_view: str = ""
    """The kind of view in which each upstream gradient arrives."""
    accumulates: bool = False
    """True if each trainable input has a gradient already, which equals its own values."""
    copies: Copies | None = None

    def arguments(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What the op's reference is given."""
        arguments = {}
        for name in inputs:
            if name == OUT:
                continue
            value = inputs[self.aliases.get(name, name)]
            if name in self.views:
                view = self.views[name]
                value = view.of(value) if isinstance(value, np.ndarray) else value.rearranged(view.of)
            arguments[name] = value
        return arguments

    def results(self, inputs: Mapping[str, Any], outputs: list[Bounded]) -> list[Bounded]:
        """What the caller returns, given the outputs of the op's reference."""
        if self.used_output is not None:
            return [outputs[self.used_output]]
        if self.written not in self.views:
            return outputs
        base = inputs[self.written]
        sources = np.full(base.shape, -1)
        self.views[self.written].of(sources)[...] = outputs[0].positions()
        return [select(sources >= 0, outputs[0].take(np.maximum(sources, 0)), base)]


VIEW_KINDS = ("plain", "offset", "cropped", "step", "permuted", "channels_last", "expanded")
_FEWEST_AXES = {"plain": 0, "offset": 0, "cropped": 1, "step": 1, "permuted": 2, "channels_last": 3, "expanded": 1}


def view_kinds_for(array: Array) -> list[str]:
    return [kind for kind in VIEW_KINDS if array.ndim >= _FEWEST_AXES[kind]]


def as_view(array: Array, kind: str, filler: float, seed: int) -> tuple[View, Array]:
    """Returns a view and its base. Elements of the base that lie outside the view hold `filler`.

    The view equals `array`, unless it is expanded: then every row is the first one.
    """
    if kind == "expanded":
        return View(expanded_shape=array.shape), array[:1]
    if kind in ("permuted", "channels_last"):
        order = _order(array.ndim, kind, seed)
        return View(order=order), np.ascontiguousarray(array.transpose(np.argsort(order)))
    if kind == "offset":
        view = View("1")
        base_shape = (3, *array.shape)
    elif kind == "cropped":
        view = View("..., 1:-1")
        base_shape = (*array.shape[:-1], array.shape[-1] + 2)
    else:
        view = View("..., ::2")
        base_shape = (*array.shape[:-1], array.shape[-1] * 2)
    base = np.full(base_shape, filler, array.dtype)
    view.of(base)[...] = array
    return view, base


def _order(rank: int, kind: str, seed: int) -> tuple[int, ...]:
    if kind == "channels_last":
        return (0, rank - 1, *range(1, rank - 1))
    order = np.random.RandomState(seed).permutation(rank).tolist()
    if order == sorted(order):
        order.reverse()
    return tuple(order)
