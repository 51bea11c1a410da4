"""Float64 arithmetic that carries a rounding-error bound and a gradient along with each value.

A reference written with these few operations yields its own gradient and, for every element of both, how far a
correct kernel may stray. `error` is a first-order running bound in units of the dtype's roundoff. It lets every
rounding go the same way, and in half precision that would soon admit a result of zeros. So `variance` adds up the same
roundings as independent ones, in squares.
"""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops.dtypes import Array, as_float64
from pytest_devcompat.ops.summing import Terms

ANY_FINITE = 1e100
"""An error that admits every finite value."""
TRANSCENDENTAL_ROUNDINGS = 4
"""Vendors' exp and log are good to about two units in the last place."""

_NO_ERROR: Any = np.float64(0)

Pullback = Callable[["Bounded"], "Bounded"]


class Bounded:
    __slots__ = ("error", "may_be_nan", "parents", "value", "variance", "whole")
    __array_ufunc__ = None  # so that `array * bounded` comes here

    def __init__(
        self,
        value: Array,
        error: Array,
        whole: bool = False,
        parents: Sequence[tuple[Bounded, Pullback]] = (),
        variance: Array | None = None,
    ) -> None:
        self.value, self.error, self.parents = value, error, parents
        self.variance: Array = np.square(error) if variance is None else variance
        self.whole = whole
        """Only sums and products of integers led here, which kernels compute exactly while they stay small."""
        self.may_be_nan = False
        """Mathematics leaves the value open, and NaN is as good an answer."""

    @classmethod
    def of_input(cls, array: Array) -> Bounded:
        """An input counts one rounding: kernels scale or convert their operands before they use them."""
        value = as_float64(array)
        return cls(value, np.where(np.isfinite(value), np.abs(value), 0.0), bool((value == np.rint(value)).all()))

    @classmethod
    def constant(cls, values: Any) -> Bounded:
        if isinstance(values, Bounded):
            return values
        if isinstance(values, int | float) and float(values) == values:
            return cls(np.float64(values), _NO_ERROR, values % 1 == 0, (), _NO_ERROR)  # type: ignore[arg-type]
        value = as_float64(values)
        return cls(value, np.zeros(value.shape), bool((value == np.rint(value)).all()))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    def detached(self) -> Bounded:
        """Without what led to it, which takes much memory."""
        alone = copy.copy(self)
        alone.parents = ()
        return alone

    def __neg__(self) -> Bounded:
        return Bounded(-self.value, self.error, self.whole, [(self, lambda g: -g)], self.variance)

    def __add__(self, addend: Any) -> Bounded:
        other = Bounded.constant(addend)
        value = self.value + other.value
        parents = [(self, lambda g: g.sum_to(self.shape)), (other, lambda g: g.sum_to(other.shape))]
        error = self.error + other.error + np.abs(value)
        variance = self.variance + other.variance + value * value
        return Bounded(value, error, self.whole and other.whole, parents, variance)

    def __mul__(self, factor: Any) -> Bounded:
        other = Bounded.constant(factor)
        value = self.value * other.value
        error = self.error * np.abs(other.value) + other.error * np.abs(self.value) + np.abs(value)
        parents = [(self, lambda g: (g * other).sum_to(self.shape)), (other, lambda g: (g * self).sum_to(other.shape))]
        variance = self.variance * np.square(other.value) + other.variance * np.square(self.value) + value * value
        return Bounded(value, error, self.whole and other.whole, parents, variance)

    def __truediv__(self, divisor: Any) -> Bounded:
        other = Bounded.constant(divisor)
        value = self.value / other.value
        # Two roundings: kernels often multiply by the reciprocal.
        error = (self.error + other.error * np.abs(value)) / np.abs(other.value) + 2 * np.abs(value)
        parents = [
            (self, lambda g: (g / other).sum_to(self.shape)),
            (other, lambda g: -(g * self / other / other).sum_to(other.shape)),
        ]
        variance = (self.variance + other.variance * value * value) / np.square(other.value) + 2 * value * value
        return Bounded(value, error, False, parents, variance)

    def __sub__(self, other: Any) -> Bounded:
        return self + -Bounded.constant(other)

    def __rsub__(self, other: Any) -> Bounded:
        return -self + other

    def __rtruediv__(self, dividend: Any) -> Bounded:
        return Bounded.constant(dividend) / self

    def __matmul__(self, factor: Any) -> Bounded:
        """Both sides have at least two axes."""
        other = Bounded.constant(factor)
        left, right = np.abs(self.value), np.abs(other.value)
        left_squares, right_squares = left * left, right * right
        magnitudes, squares = left @ right, left_squares @ right_squares
        products = Terms(
            count=self.shape[-1],
            total=self.value @ other.value,
            magnitudes=magnitudes,
            squares=squares,
            errors=self.error @ right + left @ other.error + magnitudes,
            variances=self.variance @ right_squares + left_squares @ other.variance + squares,
            signed_deviations=self._signed_deviation() @ other.value + self.value @ other._signed_deviation(),
        )
        parents = [
            (self, lambda g: (g @ other.move_axis(-1, -2)).sum_to(self.shape)),
            (other, lambda g: (self.move_axis(-1, -2) @ g).sum_to(other.shape)),
        ]
        return Bounded(products.total, products.error, self.whole and other.whole, parents, products.variance)

    def __getitem__(self, key: Any) -> Bounded:
        return self.take(self.positions()[key])

    __radd__ = __add__
    __rmul__ = __mul__

    def exp(self, absolute_error: float = 0) -> Bounded:
        value = np.exp(self.value)
        error = np.where(value == 0, 0.0, value * (self.error + TRANSCENDENTAL_ROUNDINGS)) + absolute_error
        variance = np.where(value == 0, 0.0, value * value * (self.variance + TRANSCENDENTAL_ROUNDINGS))

        def pullback(g: Bounded) -> Bounded:
            # The product of the two errors counts here: it is all that is left where both factors vanish.
            return (g * self.exp(absolute_error)).allowing(g.error * absolute_error, g.variance * absolute_error**2)

        return Bounded(value, error, False, [(self, pullback)], variance + absolute_error**2)

    def log(self) -> Bounded:
        value = np.log(self.value)
        error = self.error / np.abs(self.value) + TRANSCENDENTAL_ROUNDINGS * np.abs(value)
        variance = self.variance / np.square(self.value) + TRANSCENDENTAL_ROUNDINGS * value * value
        return Bounded(value, error, False, [(self, lambda g: g / self)], variance)

    def sqrt(self) -> Bounded:
        value = np.sqrt(self.value)
        error = np.where(self.error == 0, 0.0, self.error / (2 * value)) + 2 * value
        variance = np.where(self.error == 0, 0.0, self.variance / (4 * self.value)) + 2 * self.value
        return Bounded(value, error, False, [(self, lambda g: g / (2 * self.sqrt()))], variance)

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Bounded:
        count = math.prod(self.shape) if axis is None else math.prod(self.shape[each] for each in np.ravel(axis))
        total = self._added_up(
            lambda array: array.sum(axis, keepdims=True), count, lambda g: g.broadcast_to(self.shape)
        )
        return total if keepdims else total.reshape(np.squeeze(total.value, axis).shape)

    def mean(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Bounded:
        total = self.sum(axis, keepdims)
        return total / (self.value.size // total.value.size if total.value.size else 1)

    def sum_to(self, shape: tuple[int, ...]) -> Bounded:
        """Undoes broadcasting from `shape`."""
        if self.shape == shape:
            return self
        padded = (1,) * (len(self.shape) - len(shape)) + shape
        return self.sum(tuple(axis for axis, size in enumerate(padded) if size == 1), keepdims=True).reshape(shape)

    def broadcast_to(self, shape: tuple[int, ...]) -> Bounded:
        return self._moved(lambda array: np.broadcast_to(array, shape), lambda g: g.sum_to(self.shape))

    def reshape(self, shape: Sequence[int]) -> Bounded:
        return self._moved(lambda array: array.reshape(shape), lambda g: g.reshape(self.shape))

    def move_axis(self, source: int, destination: int) -> Bounded:
        order = list(range(self.ndim))
        order.insert(destination % self.ndim, order.pop(source))
        return self._moved(lambda array: array.transpose(order), lambda g: g.move_axis(destination, source))

    def where(self, keep: Array) -> Bounded:
        """Zero wherever `keep`, which must broadcast to this shape, is false."""
        return self._moved(lambda array: np.where(keep, array, 0.0), lambda g: g.where(keep))

    def positions(self) -> Array:
        """Each element's flat position. Index or rearrange these with NumPy, then `take` them."""
        return np.arange(self.value.size).reshape(self.shape)

    def rearranged(self, move: Callable[[Array], Array]) -> Bounded:
        """By any NumPy function that only copies elements."""
        return self.take(move(self.positions()))

    def take(self, positions: Array) -> Bounded:
        return self._moved(lambda array: array.take(positions), lambda g: g.scatter_add(positions, self.shape))

    def scatter_add(self, positions: Array, shape: tuple[int, ...]) -> Bounded:
        """Adds each element to its flat position in zeros of `shape`."""

        def gathered(weights: Array | None) -> Array:
            flat = None if weights is None else np.ravel(weights)
            return np.bincount(np.ravel(positions), flat, math.prod(shape)).astype(np.float64).reshape(shape)

        return self._added_up(gathered, gathered(None), lambda g: g.take(positions))

    def allowing(self, extra_error: Array | float, extra_variance: Array | float | None = None) -> Bounded:
        """The same value with more freedom."""
        variance = self.variance + (np.square(extra_error) if extra_variance is None else extra_variance)
        return Bounded(self.value, self.error + extra_error, self.whole, [(self, lambda g: g)], variance)

    def with_open_gradient(self, places: Array, error: float = ANY_FINITE) -> Bounded:
        """The same value, whose gradient at `places` is the kernel's choice. An infinite error admits NaN too."""
        if not places.any():
            return self

        def pullback(g: Bounded) -> Bounded:
            return g.allowing(np.where(places, error, 0.0)).with_open_gradient(places, error)

        return Bounded(self.value, self.error, self.whole, [(self, pullback)], self.variance)

    def _moved(self, move: Callable[[Array], Array], pullback: Pullback) -> Bounded:
        return Bounded(move(self.value), move(self.error), self.whole, [(self, pullback)], move(self.variance))

    def _added_up(self, add: Callable[[Array], Array], count: Array | int, pullback: Pullback) -> Bounded:
        terms = Terms(
            count=count,
            total=add(self.value),
            magnitudes=add(np.abs(self.value)),
            squares=add(np.square(self.value)),
            errors=add(self.error),
            variances=add(self.variance),
            signed_deviations=add(self._signed_deviation()),
        )
        return Bounded(terms.total, terms.error, self.whole, [(self, pullback)], terms.variance)

    def _signed_deviation(self) -> Array:
        return np.sign(self.value) * np.sqrt(self.variance)


def concatenate(parts: Sequence[Bounded], axis: int) -> Bounded:
    value = np.concatenate([part.value for part in parts], axis)
    leading, parents, start = (slice(None),) * (axis % value.ndim), [], 0
    for part in parts:
        key, start = (*leading, slice(start, start + part.shape[axis])), start + part.shape[axis]
        parents.append((part, operator.itemgetter(key)))
    error = np.concatenate([part.error for part in parts], axis)
    variance = np.concatenate([part.variance for part in parts], axis)
    return Bounded(value, error, all(part.whole for part in parts), parents, variance)


def stack(parts: Sequence[Bounded], axis: int = 0) -> Bounded:
    return concatenate([part.reshape(np.expand_dims(part.value, axis).shape) for part in parts], axis)


def select(condition: Array, chosen: Any, otherwise: Any) -> Bounded:
    """As `np.where`."""
    first, second = Bounded.constant(chosen), Bounded.constant(otherwise)
    parents = [
        (first, lambda g: g.where(condition).sum_to(first.shape)),
        (second, lambda g: g.where(~condition).sum_to(second.shape)),
    ]
    value, error = np.where(condition, first.value, second.value), np.where(condition, first.error, second.error)
    variance = np.where(condition, first.variance, second.variance)
    return Bounded(value, error, first.whole and second.whole, parents, variance)


def gradients(seeds: Sequence[tuple[Bounded, Bounded]], leaves: Sequence[Bounded]) -> list[Bounded]:
    """The gradient at each leaf, given pairs of an output and its upstream gradient."""
    order: list[Bounded] = []
    leads_to_leaf = dict.fromkeys(leaves, True)

    def visit(start: Bounded) -> bool:
        path = [start]  # a list, since a model's graph is deeper than Python's stack
        while path:
            node = path[-1]
            if node in leads_to_leaf:
                path.pop()
            elif unseen := [parent for parent, _ in node.parents if parent not in leads_to_leaf]:
                path += unseen
            else:
                leads_to_leaf[node] = leads = any(leads_to_leaf[parent] for parent, _ in node.parents)
                if leads:
                    order.append(node)
        return leads_to_leaf[start]

    totals: dict[Bounded, Bounded] = {}
    for output, upstream in seeds:
        if visit(output):
            totals[output] = totals[output] + upstream if output in totals else upstream
    for node in reversed(order):
        for parent, pullback in node.parents:
            if leads_to_leaf[parent]:
                share = pullback(totals[node])
                totals[parent] = totals[parent] + share if parent in totals else share
    return [totals.get(leaf) or Bounded.constant(np.zeros(leaf.shape)) for leaf in leaves]
