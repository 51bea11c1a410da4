"""The ops that make and take apart complex numbers, and the complex references of the other ops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import INFINITIES, choose_shape, variants
from pytest_devcompat.ops.complex_values import Complex, holomorphic
from pytest_devcompat.ops.definitions.binary import atan2
from pytest_devcompat.ops.dtypes import COMPLEX, COMPLEX_OF
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op

Reference = Callable[..., Any]


# Complex references that follow from real ones


def _with_parts(inputs: dict[str, Any], part: Callable[[Complex], Bounded]) -> dict[str, Any]:
    return {name: part(value) if isinstance(value, Complex) else value for name, value in inputs.items()}


def _as_tuple(result: Any) -> tuple[Bounded, ...]:
    return result if isinstance(result, tuple) else (result,)


def _linear(reference: Reference) -> Reference:
    """For an op that treats the two parts alike. A constant that it adds, as padding does, is real."""

    def complex_reference(attrs: Attributes, **inputs: Any) -> tuple[Complex, ...]:
        real = reference(attrs, **_with_parts(inputs, lambda value: value.real))
        imag = reference(attrs, **_with_parts(inputs, lambda value: value.imag))
        constant = reference(attrs, **_with_parts(inputs, lambda value: Bounded.constant(np.zeros(value.shape))))
        parts = zip(_as_tuple(real), _as_tuple(imag), _as_tuple(constant), strict=True)
        return tuple(Complex(real, imag - constant.value) for real, imag, constant in parts)

    return complex_reference


def _product(reference: Reference) -> Reference:
    """For an op that is linear in `x` and in `y`, and conjugates neither."""

    def complex_reference(attrs: Attributes, x: Complex, y: Complex | None = None) -> Complex:
        if y is None:
            return x.each_part(lambda part: reference(attrs, x=part))
        real = reference(attrs, x=x.real, y=y.real) - reference(attrs, x=x.imag, y=y.imag)
        imag = reference(attrs, x=x.real, y=y.imag) + reference(attrs, x=x.imag, y=y.real)
        return Complex(real, imag)

    return complex_reference


def _elementary(value: Callable[[Any], Any], slope: Callable[[Any], Any]) -> Reference:
    function = holomorphic(value, slope)
    return lambda attrs, x: function(x)


def _size(attrs: Attributes, x: Complex) -> Bounded:
    """At 0 there is no gradient, and frameworks give 0 or NaN."""
    is_zero = x.value == 0
    x = x.each_part(lambda part: part.with_open_gradient(is_zero, math.inf))
    return (x.squared_size() + np.where(is_zero, 1.0, 0.0)).sqrt().where(~is_zero)


def _quotient(attrs: Attributes, x: Complex, y: Complex | None = None) -> Complex:
    return x / (attrs.y if y is None else y)


def _equality(compare: np.ufunc) -> Reference:
    return lambda attrs, x, y: Bounded.constant(compare(x.value, y.value))


_LINEAR_OPS = (
    *("add", "sub", "neg", "where", "sum", "mean", "cumsum", "trace", "diff"),
    *("clone", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "broadcast_to", "narrow", "slice", "split"),
    *("flip", "roll", "tile", "tril", "diagonal", "cat", "stack", "pad"),
    *("index_select", "gather", "getitem", "masked_select", "scatter_add", "index_put"),
)
_PRODUCTS = ("mul", "matmul", "bmm", "mv", "outer", "tensordot")
_OWN_REFERENCES: dict[str, Reference] = {
    "abs": _size,
    "square": lambda attrs, x: x * x,
    "reciprocal": lambda attrs, x: Complex.of(1) / x,
    "div": _quotient,
    "eq": _equality(np.equal),
    "ne": _equality(np.not_equal),
    "exp": _elementary(np.exp, np.exp),
    "log": _elementary(np.log, np.reciprocal),
    "sqrt": _elementary(np.sqrt, lambda z: 0.5 / np.sqrt(z)),
    "sin": _elementary(np.sin, np.cos),
    "cos": _elementary(np.cos, lambda z: -np.sin(z)),
    "sinh": _elementary(np.sinh, np.cosh),
    "cosh": _elementary(np.cosh, np.sinh),
    "tanh": _elementary(np.tanh, lambda z: 1 / np.cosh(z) ** 2),
}
_WITH_INFINITIES = ("exp", "sinh", "cosh", "tanh")


def with_complex_dtypes(op: Op) -> Op:
    """Returns the op with the complex dtypes too, if it is one that people call with them."""
    if op.name in _LINEAR_OPS:
        reference = _linear(op.reference)
    elif op.name in _PRODUCTS:
        reference = _product(op.reference)
    elif op.name in _OWN_REFERENCES:
        reference = _OWN_REFERENCES[op.name]
    else:
        return op
    specials = INFINITIES if op.name in _WITH_INFINITIES else ()
    return replace(op, dtypes=(*op.dtypes, *COMPLEX), complex_reference=reference, complex_specials=specials)


# Ops of their own


def _build_one(choices: Choices, fill: Fill) -> Call:
    """No part is zero, which keeps the angle away from where it jumps."""
    return Call({"x": fill.nonzero(choose_shape(choices, may_be_empty=False))})


def _build_two(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, may_be_empty=False)
    return Call({"x": fill.positive(shape), "y": fill.values(shape)}, trainable=("x", "y"))


def _build_pairs(choices: Choices, fill: Fill) -> Call:
    return Call({"x": fill.values([*choose_shape(choices, (1, 2, 3), may_be_empty=False), 2])})


def _op(name: str, build: Builder, reference: Reference, dtypes: Sequence[str]) -> Op:
    return Op(
        name,
        title=name,
        suite="elementwise",
        build=build,
        reference=reference,
        variants=variants("any_shape"),
        dtypes=dtypes,
        modes=("eager", "graph"),
        has_free_values=False,
        complex_reference=reference,
    )


_PARTS = tuple(COMPLEX_OF)

OPS = [
    _op("real", _build_one, lambda attrs, x: x.real, COMPLEX),
    _op("imag", _build_one, lambda attrs, x: x.imag, COMPLEX),
    _op("conj", _build_one, lambda attrs, x: x.conj(), COMPLEX),
    _op("angle", _build_one, lambda attrs, x: atan2(x.imag, x.real), COMPLEX),
    _op("view_as_real", _build_one, lambda attrs, x: x.pairs(), COMPLEX),
    _op("view_as_complex", _build_pairs, lambda attrs, x: Complex.of_pairs(x), _PARTS),
    _op("complex", _build_two, lambda attrs, x, y: Complex(x, y), _PARTS),
    _op("polar", _build_two, lambda attrs, x, y: Complex(x * fn.cos(y), x * fn.sin(y)), _PARTS),
]
