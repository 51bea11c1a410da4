"""Complex numbers for references. Each is a pair of `Bounded`, so its bounds and gradients follow from theirs.

The gradient of a complex input is that of its real part plus i times that of its imaginary part, as in the frameworks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import TRANSCENDENTAL_ROUNDINGS, Bounded, stack
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.worker.compare import as_pairs


class Paired(Bounded):
    """An expected complex result. Its last axis holds the real and the imaginary part."""

    def __init__(self, pairs: Bounded) -> None:
        # Complex arithmetic is accurate for a number as a whole, so a small part may have the error of the large one.
        error = np.broadcast_to(pairs.error.sum(-1, keepdims=True), pairs.shape)
        super().__init__(pairs.value, error)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.shape[:-1]


@dataclass(frozen=True)
class Complex:
    real: Bounded
    imag: Bounded

    @classmethod
    def of_pairs(cls, pairs: Bounded) -> Complex:
        return cls(pairs[..., 0], pairs[..., 1])

    @classmethod
    def of(cls, value: Complex | Bounded | float) -> Complex:
        if isinstance(value, Complex):
            return value
        real = Bounded.constant(value)
        return cls(real, Bounded.constant(np.zeros(real.shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.shape

    @property
    def value(self) -> Array:
        # Multiplying by 1j would turn an infinity into NaN.
        value = np.empty(self.shape, np.complex128)
        value.real = self.real.value
        value.imag = self.imag.value
        return value

    def pairs(self) -> Bounded:
        return stack([self.real, self.imag], -1)

    def each_part(self, function: Callable[[Bounded], Bounded]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def rearranged(self, move: Callable[[Array], Array]) -> Complex:
        return self.each_part(lambda part: part.rearranged(move))

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def squared_size(self) -> Bounded:
        return self.real * self.real + self.imag * self.imag

    def __mul__(self, factor: Any) -> Complex:
        other = Complex.of(factor)
        real = self.real * other.real - self.imag * other.imag
        return Complex(real, self.real * other.imag + self.imag * other.real)

    def __truediv__(self, divisor: Any) -> Complex:
        other = Complex.of(divisor)
        return (self * other.conj()).each_part(lambda part: part / other.squared_size())


def holomorphic(value: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Callable[[Complex], Complex]:
    """Makes a function of a complex number from its NumPy form and that of its derivative."""

    def apply(function: Callable[[Array], Array], x: Complex, steepness: Array) -> Bounded:
        result = function(x.value)
        inherited = np.nan_to_num(steepness * (x.real.error + x.imag.error))
        # As for real numbers, kernels compute some of these from exp, and a small result then has the error of a 1.
        error = inherited + TRANSCENDENTAL_ROUNDINGS * np.nan_to_num(np.abs(result), posinf=0) + 1
        return Bounded(as_pairs(result), np.stack([error, error], -1))

    def function(x: Complex) -> Complex:
        steepness = np.abs(slope(x.value))
        result = apply(value, x, steepness)

        def pullback(grad: Bounded) -> Bounded:
            # For these functions, the derivative changes no faster than this.
            curvature = 2 * steepness * (1 + steepness)
            derivative = Complex.of_pairs(apply(slope, x, curvature))
            return (Complex.of_pairs(grad) * derivative.conj()).pairs()

        result.parents = [(x.pairs(), pullback)]
        return Complex.of_pairs(result)

    return function
