"""Float64 arithmetic that carries a rounding-error bound and a gradient along with each value.

A reference written with these few operations yields its own gradient and, for every element of both, how far a
correct kernel may stray. `error` is a first-order running bound in units of the dtype's roundoff.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops.dtypes import Array

ANY_FINITE = 1e100
"""An error that admits every finite value."""
TRANSCENDENTAL_ROUNDINGS = 4
"""Vendors' exp and log are good to about two units in the last place."""

Pullback = Callable[["Bounded"], "Bounded"]


class Bounded:
    __slots__ = ("error", "may_be_nan", "parents", "value", "whole")
    __array_ufunc__ = None  # so that `array * bounded` comes here

    def __init__(
        self, value: Array, error: Array, whole: bool = False, parents: Sequence[tuple[Bounded, Pullback]] = ()
    ) -> None:
        self.value, self.error, self.parents = value, error, parents
        self.whole = whole
        """Only sums and products of integers led here, which kernels compute exactly while they stay small."""
        self.may_be_nan = False
        """Mathematics leaves the value open, and NaN is as good an answer."""

    @classmethod
    def of_input(cls, array: Array) -> Bounded:
        """An input counts one rounding: kernels scale or convert their operands before they use them."""
        exact = cls.constant(array)
        return cls(exact.value, np.where(np.isfinite(exact.value), np.abs(exact.value), 0.0), exact.whole)

    @classmethod
    def constant(cls, values: Any) -> Bounded:
        if isinstance(values, Bounded):
            return values
        value = np.asarray(values, dtype=np.float64)
        return cls(value, np.zeros(value.shape), bool((value == np.rint(value)).all()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def __neg__(self) -> Bounded:
        return Bounded(-self.value, self.error, self.whole, [(self, lambda g: -g)])

    def __add__(self, addend: Any) -> Bounded:
        other = Bounded.constant(addend)
        value = self.value + other.value
        parents = [(self, lambda g: g.sum_to(self.shape)), (other, lambda g: g.sum_to(other.shape))]
        return Bounded(value, self.error + other.error + np.abs(value), self.whole and other.whole, parents)

    def __mul__(self, factor: Any) -> Bounded:
        other = Bounded.constant(factor)
        value = self.value * other.value
        error = self.error * np.abs(other.value) + other.error * np.abs(self.value) + np.abs(value)
        parents = [(self, lambda g: (g * other).sum_to(self.shape)), (other, lambda g: (g * self).sum_to(other.shape))]
        return Bounded(value, error, self.whole and other.whole, parents)

    def __truediv__(self, divisor: Any) -> Bounded:
        other = Bounded.constant(divisor)
        value = self.value / other.value
        # Two roundings: kernels often multiply by the reciprocal.
        error = (self.error + other.error * np.abs(value)) / np.abs(other.value) + 2 * np.abs(value)
        parents = [
            (self, lambda g: (g / other).sum_to(self.shape)),
            (other, lambda g: -(g * self / other / other).sum_to(other.shape)),
        ]
        return Bounded(value, error, False, parents)

    def __sub__(self, other: Any) -> Bounded:
        return self + -Bounded.constant(other)

    __radd__ = __add__
    __rmul__ = __mul__

    def exp(self, absolute_error: float = 0) -> Bounded:
        value = np.exp(self.value)
        error = np.where(value == 0, 0.0, value * (self.error + TRANSCENDENTAL_ROUNDINGS)) + absolute_error

        def pullback(g: Bounded) -> Bounded:
            # The product of the two errors counts here: it is all that is left where both factors vanish.
            return (g * self.exp(absolute_error)).allowing(g.error * absolute_error)

        return Bounded(value, error, False, [(self, pullback)])

    def log(self) -> Bounded:
        value = np.log(self.value)
        error = self.error / np.abs(self.value) + TRANSCENDENTAL_ROUNDINGS * np.abs(value)
        return Bounded(value, error, False, [(self, lambda g: g / self)])

    def sqrt(self) -> Bounded:
        value = np.sqrt(self.value)
        return Bounded(value, self.error / (2 * value) + 2 * value, False, [(self, lambda g: g / (2 * self.sqrt()))])

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Bounded:
        value = self.value.sum(axis, keepdims=True)
        terms = self.value.size // max(value.size, 1)
        # The roundings of a long sum have mixed signs and grow as the square root, in whatever order it runs.
        error = (self.error + math.sqrt(max(terms - 1, 0)) * np.abs(self.value)).sum(axis, keepdims=True)
        total = Bounded(value, error, self.whole, [(self, lambda g: g.broadcast_to(self.shape))])
        return total if keepdims else total.reshape(np.squeeze(value, axis).shape)

    def sum_to(self, shape: tuple[int, ...]) -> Bounded:
        """Undoes broadcasting from `shape`."""
        if self.shape == shape:
            return self
        padded = (1,) * (len(self.shape) - len(shape)) + shape
        return self.sum(tuple(axis for axis, size in enumerate(padded) if size == 1), keepdims=True).reshape(shape)

    def broadcast_to(self, shape: tuple[int, ...]) -> Bounded:
        return self._moved(lambda array: np.broadcast_to(array, shape), lambda g: g.sum_to(self.shape))

    def reshape(self, shape: Sequence[int]) -> Bounded:
        return self._moved(lambda array: np.reshape(array, shape), lambda g: g.reshape(self.shape))

    def move_axis(self, source: int, destination: int) -> Bounded:
        return self._moved(
            lambda array: np.moveaxis(array, source, destination), lambda g: g.move_axis(destination, source)
        )

    def where(self, keep: Array) -> Bounded:
        """Zero wherever `keep`, which must broadcast to this shape, is false."""
        return self._moved(lambda array: np.where(keep, array, 0.0), lambda g: g.where(keep))

    def positions(self) -> Array:
        """Each element's flat position. Index or rearrange these with NumPy, then `take` them."""
        return np.arange(self.value.size).reshape(self.shape)

    def take(self, positions: Array) -> Bounded:
        return self._moved(lambda array: np.take(array, positions), lambda g: g.scatter_add(positions, self.shape))

    def scatter_add(self, positions: Array, shape: tuple[int, ...]) -> Bounded:
        """Adds each element to its flat position in zeros of `shape`."""

        def gathered(weights: Array | None) -> Array:
            flat = None if weights is None else np.ravel(weights)
            return np.bincount(np.ravel(positions), flat, math.prod(shape)).astype(np.float64).reshape(shape)

        roundings = np.sqrt(np.maximum(gathered(None) - 1, 0))
        error = gathered(self.error) + roundings * gathered(np.abs(self.value))
        return Bounded(gathered(self.value), error, self.whole, [(self, lambda g: g.take(positions))])

    def allowing(self, extra_error: Array | float) -> Bounded:
        """The same value with more freedom."""
        return Bounded(self.value, self.error + extra_error, self.whole, [(self, lambda g: g)])

    def with_open_gradient(self, places: Array) -> Bounded:
        """The same value, whose gradient at `places` is the kernel's choice."""
        return Bounded(self.value, self.error, self.whole, [(self, lambda g: g.allowing(places * ANY_FINITE))])

    def _moved(self, move: Callable[[Array], Array], pullback: Pullback) -> Bounded:
        return Bounded(move(self.value), move(self.error), self.whole, [(self, pullback)])


def gradients(seeds: Sequence[tuple[Bounded, Bounded]], leaves: Sequence[Bounded]) -> list[Bounded]:
    """The gradient at each leaf, given pairs of an output and its upstream gradient."""
    order: list[Bounded] = []
    leads_to_leaf = dict.fromkeys(leaves, True)

    def visit(node: Bounded) -> bool:
        if node not in leads_to_leaf:
            leads_to_leaf[node] = sum(visit(parent) for parent, _ in node.parents) > 0
            if leads_to_leaf[node]:
                order.append(node)
        return leads_to_leaf[node]

    totals = {output: upstream for output, upstream in seeds if visit(output)}
    for node in reversed(order):
        for parent, pullback in node.parents:
            if leads_to_leaf[parent]:
                share = pullback(totals[node])
                totals[parent] = totals[parent] + share if parent in totals else share
    return [totals.get(leaf) or Bounded.constant(np.zeros(leaf.shape)) for leaf in leaves]
