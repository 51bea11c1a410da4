"""Further products of matrices and vectors. Shapes are written as in `linear_algebra`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import MATRICES, WITH_AXES, choose_axis, choose_shape, variants
from pytest_devcompat.ops.definitions.linear_algebra import build_operands, matmul
from pytest_devcompat.ops.definitions.matrices import build_square, matrix_op
from pytest_devcompat.ops.definitions.matrix_functions import as_row, inverse, transposed
from pytest_devcompat.ops.definitions.reductions import vector_norm
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op


def _build_with_addend(choices: Choices, fill: Fill, factors: str, addend: str) -> Call:
    call = build_operands(choices, fill, f"{factors},{addend}")
    call.attributes.addend = addend
    call.attributes.beta = choices.pick("beta", (1, 2, 0.5))
    call.attributes.alpha = choices.pick("alpha", (1, -2, 0.5))
    return call


def build_baddbmm(choices: Choices, fill: Fill) -> Call:
    addend = choices.pick("addend", ("bmn", "1mn", "b1n", "two_axes"))
    if addend == "two_axes":
        addend = choices.convention("addend_of_two_axes", "mn")
    return _build_with_addend(choices, fill, "bmk,bkn", addend)


def build_addmv(choices: Choices, fill: Fill) -> Call:
    return _build_with_addend(choices, fill, "mk,k", choices.pick("addend", ("m", "1")))


def product_with_addend(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    if attrs.addend == "bn":
        z = as_row(z)
    return attrs.beta * z + attrs.alpha * matmul(x, y)


def build_inner(choices: Choices, fill: Fill) -> Call:
    call = build_operands(choices, fill, choices.pick("shapes", ("mk,nk", "k,k", "mk,k", "k,nk", "bmk,cnk")))
    call.facts = {"has_operand_of_one_element": any(operand.size == 1 for operand in call.inputs.values())}
    return call


def inner(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    left = x.reshape((math.prod(x.shape[:-1]), attrs.k))
    right = y.reshape((math.prod(y.shape[:-1]), attrs.k))
    return (left @ transposed(right)).reshape((*x.shape[:-1], *y.shape[:-1]))


def build_kron(choices: Choices, fill: Fill) -> Call:
    return build_operands(choices, fill, choices.pick("shapes", ("mb,cn", "m,n", "mb,n", "m,cn")))


def kron(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    # The product with ones repeats each position in the places where the op uses that element.
    left = np.kron(x.positions(), np.ones(y.shape, int))
    right = np.kron(np.ones(x.shape, int), y.positions())
    return x.take(left) * y.take(right)


def build_vecdot(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    attrs = Attributes(axis=choose_axis(choices, len(shape)))
    return Call({"x": fill.small(shape), "y": fill.small(shape)}, attrs, trainable=("x", "y"))


def vecdot(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return (x * y).sum(attrs.axis)


def build_multi_dot(choices: Choices, fill: Fill) -> Call:
    return build_operands(choices, fill, choices.pick("shapes", ("mk,kn,nc", "ck,kn,nm", "k,kn,nm", "mk,kn,n")))


def multi_dot(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    """The kernel chooses which product comes first, so the bound has the roundings of both orders."""
    from_the_right = matmul(x, matmul(y, z))
    return matmul(matmul(x, y), z).allowing(from_the_right.error, from_the_right.variance)


def build_matrix_power(choices: Choices, fill: Fill) -> Call:
    call = build_square(choices, fill)
    call.attributes.exponent = choices.pick("exponent", (2, 3, 1, 0, 5, -1, -2))
    return call


def matrix_power(attrs: Attributes, x: Bounded) -> Bounded:
    factor = inverse(x) if attrs.exponent < 0 else x
    result = Bounded.constant(np.broadcast_to(np.eye(x.shape[-1]), x.shape))
    for _ in range(abs(attrs.exponent)):
        result = result @ factor
    return result


def build_bilinear(choices: Choices, fill: Fill) -> Call:
    has_bias = choices.pick("bias", (True, False))
    subscripts = "bm,bk,cmk,c" if has_bias else "bm,bk,cmk"
    call = build_operands(choices, fill, subscripts, names=("x", "y", "weight", "bias"))
    call.attributes.bias = "bias" if has_bias else None
    return call


def bilinear(attrs: Attributes, x: Bounded, y: Bounded, weight: Bounded, bias: Bounded | int = 0) -> Bounded:
    return transposed((x @ weight * y).sum(-1)) + bias


def build_matrix_norm(choices: Choices, fill: Fill) -> Call:
    """`attrs.order` is source text."""
    order = choices.pick("order", ("fro", "1", "inf"))
    source = {"fro": "'fro'", "1": "1", "inf": "float('inf')"}[order]
    attrs = Attributes(kind=order, order=source, keepdim=choices.flag("keepdim"))
    return Call({"x": fill.nonzero(choose_shape(choices, MATRICES, may_be_empty=False))}, attrs)


def matrix_norm(attrs: Attributes, x: Bounded) -> Bounded:
    batch = x.shape[:-2]
    if attrs.kind == "fro":
        norms = vector_norm(x.reshape((*batch, -1)), 2)
    else:
        norms = _largest_sum(fn.absolute(x).sum(-2 if attrs.kind == "1" else -1))
    return norms.reshape((*batch, 1, 1) if attrs.keepdim else batch)


def _largest_sum(sums: Bounded) -> Bounded:
    """Sums are rounded, so any of those that are nearly the largest may take the gradient."""
    is_close = fn.near(sums - sums.value.max(-1, keepdims=True), 0)
    is_contested = is_close & (is_close.sum(-1, keepdims=True) > 1)
    largest, _ = fn.extreme(sums.with_open_gradient(is_contested), -1, largest=True)
    return largest


def build_cov(choices: Choices, fill: Fill) -> Call:
    """Each row is a variable, and each column an observation."""
    shape = (choices.size("variables", 2, 4, (17,)), choices.size("columns", 2, 6, VECTOR_EDGES))
    return Call({"x": fill.small(shape)}, Attributes(correction=choices.pick("correction", (1, 0))))


def cov(attrs: Attributes, x: Bounded) -> Bounded:
    centred = x - x.mean(1, keepdims=True)
    return centred @ transposed(centred) / (x.shape[1] - attrs.correction)


def _product(name: str, build: Builder, reference: Callable[..., Bounded]) -> Op:
    return Op(name, name, "linear_algebra", build, reference, variants("any_shape"))


OPS = [
    _product("baddbmm", build_baddbmm, product_with_addend),
    _product("addmv", build_addmv, product_with_addend),
    _product("inner", build_inner, inner),
    _product("kron", build_kron, kron),
    _product("vecdot", build_vecdot, vecdot),
    _product("multi_dot", build_multi_dot, multi_dot),
    matrix_op("matrix_power", "the power of a matrix", build_matrix_power, matrix_power),
    _product("bilinear", build_bilinear, bilinear),
    _product("matrix_norm", build_matrix_norm, matrix_norm),
    _product("cov", build_cov, cov),
]
