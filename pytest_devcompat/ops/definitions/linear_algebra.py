"""Products of matrices and vectors, and einsum.

Shapes are written as in einsum, with a letter for each axis. "bmk,kn" is a batch of m-by-k matrices and one k-by-n
matrix. The letters b and c are batch axes, and a "1" is an axis of size 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    NONFINITE,
    STRIDED,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.dtypes import FLOATS, SIGNED
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op, Variant

BROADCASTS = ("bmk,kn", "mk,bkn", "bcmk,1ckn", "b1mk,ckn")
MATMUL_SHAPES = ("mk,kn", "bmk,bkn", *BROADCASTS, "mk,k", "k,kn", "k,k", "bmk,k")
EQUATIONS = (
    "mk,kn->mn",
    "bmk,bkn->bmn",
    "bcmk,bcnk->bcmn",
    "bmck,bnck->bcmn",
    "mk,mk->m",
    "m,n->mn",
    "mk,kn->nm",
    "mk->km",
    "bmk->m",
    "mk,mk->",
    "kk->k",
    "bm,mk,bk->b",
)
BATCH_LETTERS = "bc"
EDGES = {"k": VECTOR_EDGES, "m": (16, 17, 33), "n": (16, 17, 33)}


def build_operands(choices: Choices, fill: Fill, subscripts: str, names: Sequence[str] = ("x", "y", "z")) -> Call:
    """A call with one input for each term of `subscripts`. Its attributes are the sizes, by their letters."""
    letters = sorted(set(subscripts) - {",", "1"})
    sizes = {letter: _choose_size(choices, letter) for letter in letters}
    if choices.flag("empty"):
        sizes[choices.pick("empty_axis", letters)] = 0
    inputs = {}
    for name, term in zip(names, subscripts.split(","), strict=False):
        inputs[name] = fill.small([sizes.get(letter, 1) for letter in term])
    strided = choose_strided(choices, inputs, *inputs)
    return Call(inputs, Attributes(**sizes), trainable=tuple(inputs), strided=strided)


def _choose_size(choices: Choices, letter: str) -> int:
    if letter in BATCH_LETTERS:
        return choices.size(f"size_{letter}", 1, 3)
    return choices.size(f"size_{letter}", 1, 5, EDGES[letter])


def build_matmul(choices: Choices, fill: Fill) -> Call:
    subscripts = choices.pick("shapes", MATMUL_SHAPES)
    call = build_operands(choices, fill, subscripts)
    call.facts = {"broadcasts": subscripts in BROADCASTS}
    return call


def matmul(x: Bounded, y: Bounded) -> Bounded:
    """A vector on the left is taken as a row, and one on the right as a column."""
    left = x.reshape((1, *x.shape)) if x.ndim == 1 else x
    right = y.reshape((*y.shape, 1)) if y.ndim == 1 else y
    return (left @ right).reshape(np.shape(x.value @ y.value))


def outer(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return x.reshape((attrs.m, 1)) * y


def trace(attrs: Attributes, x: Bounded) -> Bounded:
    return x.rearranged(np.diagonal).sum()


def build_addmm(choices: Choices, fill: Fill) -> Call:
    addend = choices.pick("addend", ("mn", "n", "1n", "m1"))
    call = build_operands(choices, fill, f"mk,kn,{addend}")
    call.attributes.beta = choices.pick("beta", (1, 2, 0.5))
    call.attributes.alpha = choices.pick("alpha", (1, -2, 0.5))
    return call


def addmm(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    return attrs.beta * z + attrs.alpha * (x @ y)


def build_linear(choices: Choices, fill: Fill) -> Call:
    rows = choices.pick("rows", ("mk", "bmk", "k", "bcmk"))
    has_bias = choices.pick("bias", (True, False))
    subscripts = f"{rows},nk,n" if has_bias else f"{rows},nk"
    call = build_operands(choices, fill, subscripts, names=("x", "weight", "bias"))
    # A binding writes `attrs.bias` as the argument, so it is the name of the input or None.
    call.attributes.bias = "bias" if has_bias else None
    return call


def linear(x: Bounded, weight: Bounded, bias: Bounded | None = None) -> Bounded:
    product = matmul(x, weight.move_axis(0, 1))
    return product if bias is None else product + bias


def build_einsum(choices: Choices, fill: Fill) -> Call:
    equation = choices.pick("equation", EQUATIONS)
    subscripts, _ = equation.split("->")
    call = build_operands(choices, fill, subscripts)
    call.attributes.equation = equation
    call.attributes.operands = ", ".join(call.inputs)
    return call


def einsum(attrs: Attributes, **operands: Bounded) -> Bounded:
    """Gives every operand an axis for each letter, multiplies them, and sums over the letters that are not kept."""
    subscripts, kept = attrs.equation.split("->")
    summed = sorted(set(subscripts) - set(kept) - {","})
    letters = [*kept, *summed]
    factors = []
    for term, operand in zip(subscripts.split(","), operands.values(), strict=True):
        # This einsum only reorders the axes, or takes a diagonal where a letter comes twice.
        reordered = "".join(letter for letter in letters if letter in term)
        positions = np.einsum(f"{term}->{reordered}", operand.positions())
        shape = [getattr(attrs, letter) if letter in term else 1 for letter in letters]
        factors.append(operand.take(positions.reshape(shape)))
    product = factors[0]
    for factor in factors[1:]:
        product = product * factor
    return product.sum(tuple(range(len(kept), len(letters))))


def build_tensordot(choices: Choices, fill: Fill) -> Call:
    axes = choices.pick("axes", (1, 2))
    call = build_operands(choices, fill, "bmk,kn" if axes == 1 else "mck,ckn")
    call.attributes.axes = axes
    return call


def tensordot(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    inner = math.prod(y.shape[: attrs.axes])
    return x.reshape((*x.shape[: -attrs.axes], inner)) @ y.reshape((inner, attrs.n))


def build_cross(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, (1, 2, 0), may_be_empty=False)
    rank = len(shape) + 1
    axis = choose_axis(choices, rank)
    shape.insert(axis % rank, 3)
    inputs = {"x": fill.small(shape), "y": fill.small(shape)}
    return Call(inputs, Attributes(axis=axis), trainable=("x", "y"), strided=choose_strided(choices, inputs))


def cross(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    """Element i is x[i + 1] * y[i + 2] - x[i + 2] * y[i + 1], with the indices taken modulo 3."""

    def ahead(vector: Bounded, steps: int) -> Bounded:
        return vector.take(np.roll(vector.positions(), -steps, attrs.axis))

    return ahead(x, 1) * ahead(y, 2) - ahead(x, 2) * ahead(y, 1)


def _without_attributes(function: Callable[..., Bounded]) -> Callable[..., Bounded]:
    """Makes a reference from a function that needs only the inputs."""
    return lambda attrs, **inputs: function(**inputs)


def _shaped(subscripts: str) -> Builder:
    return partial(build_operands, subscripts=subscripts)


_MATRIX_VARIANTS = variants("any_shape", STRIDED, EMPTY)
_VECTOR_VARIANTS = variants("any_shape", EMPTY)


def _product(
    name: str,
    build: Builder,
    reference: Callable[..., Bounded],
    listed: Sequence[Variant] = _MATRIX_VARIANTS,
    dtypes: Sequence[str] = FLOATS,
) -> Op:
    return Op(name, name, "linear_algebra", build, reference, listed, dtypes=dtypes, specials=NONFINITE)


OPS = [
    Op(
        "matmul",
        title="matmul",
        suite="linear_algebra",
        build=build_matmul,
        reference=_without_attributes(matmul),
        variants=variants("any_shape", Variant("broadcast_batches", {"shapes": BROADCASTS}), STRIDED, EMPTY),
        dtypes=SIGNED,
        compiled_by_default=True,
        specials=NONFINITE,
    ),
    _product("bmm", _shaped("bmk,bkn"), _without_attributes(matmul)),
    _product("mv", _shaped("mk,k"), _without_attributes(matmul)),
    _product("dot", _shaped("k,k"), _without_attributes(matmul), _VECTOR_VARIANTS),
    _product("outer", _shaped("m,n"), outer, _VECTOR_VARIANTS, SIGNED),
    _product("addmm", build_addmm, addmm),
    replace(_product("linear", build_linear, _without_attributes(linear)), mixed_by_default=True),
    _product("einsum", build_einsum, einsum),
    _product("tensordot", build_tensordot, tensordot),
    _product("trace", _shaped("mn"), trace),
    Op("cross", "cross product", "linear_algebra", build_cross, cross, variants("any_axis", STRIDED)),
]
