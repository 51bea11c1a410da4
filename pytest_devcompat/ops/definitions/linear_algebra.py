"""Products of matrices and vectors, einsum and attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    STRIDED,
    choose_axis,
    choose_batch,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.definitions.softmax import softmax
from pytest_devcompat.ops.dtypes import FLOATS, SIGNED
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

BROADCASTS = ("bmk,kn", "mk,bkn", "bcmk,1ckn", "b1mk,ckn")
MATMUL_FORMS = ("mk,kn", "bmk,bkn", *BROADCASTS, "mk,k", "k,kn", "k,k", "bmk,k")
EQUATIONS = (
    *("mk,kn->mn", "bmk,bkn->bmn", "bcmk,bcnk->bcmn", "bmck,bnck->bcmn", "mk,mk->m", "m,n->mn", "mk,kn->nm"),
    *("mk->km", "bmk->m", "mk,mk->", "kk->k", "bm,mk,bk->b"),
)
_EDGES = {"k": VECTOR_EDGES, "m": (16, 17, 33), "n": (16, 17, 33)}


def _operands(c: Choices, fill: Fill, subscripts: str, names: Sequence[str] = ("x", "y", "z")) -> Call:
    """One input for each comma-separated term, with a size for each letter."""
    letters = sorted(set(subscripts) - set(",1"))
    sizes = {
        letter: c.size(f"size_{letter}", 1, 3 if letter in "bc" else 5, _EDGES.get(letter, ())) for letter in letters
    }
    if c.flag("empty"):
        sizes[c.pick("empty_axis", letters)] = 0
    terms = zip(names, subscripts.split(","), strict=False)
    inputs = {name: fill.small([sizes.get(letter, 1) for letter in term]) for name, term in terms}
    return Call(inputs, Attributes(**sizes), tuple(inputs), choose_strided(c, inputs, *inputs))


def matmul(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    rows = x.reshape((1, *x.shape)) if x.ndim == 1 else x
    columns = y.reshape((*y.shape, 1)) if y.ndim == 1 else y
    return (rows @ columns).reshape(np.shape(x.value @ y.value))


def build_matmul(c: Choices, fill: Fill) -> Call:
    form = c.pick("shapes", MATMUL_FORMS)
    return replace(_operands(c, fill, form), facts={"broadcasts": form in BROADCASTS})


def build_addmm(c: Choices, fill: Fill) -> Call:
    call = _operands(c, fill, "mk,kn," + c.pick("addend", ("mn", "n", "1n", "m1")))
    call.attributes.beta, call.attributes.alpha = c.pick("beta", (1, 2, 0.5)), c.pick("alpha", (1, -2, 0.5))
    return call


def build_linear(c: Choices, fill: Fill) -> Call:
    rows, has_bias = c.pick("rows", ("mk", "bmk", "k", "bcmk")), c.pick("bias", (True, False))
    call = _operands(c, fill, f"{rows},nk" + ",n" * has_bias, ("x", "weight", "bias"))
    call.attributes.bias = "bias" if has_bias else None
    return call


def linear(a: Any, x: Bounded, weight: Bounded, bias: Bounded | None = None) -> Bounded:
    product = matmul(a, x, weight.move_axis(0, 1))
    return product + bias if bias else product


def build_einsum(c: Choices, fill: Fill) -> Call:
    equation = c.pick("equation", EQUATIONS)
    call = _operands(c, fill, equation.partition("->")[0])
    call.attributes.equation, call.attributes.operands = equation, ", ".join(call.inputs)
    return call


def einsum(a: Attributes, **operands: Bounded) -> Bounded:
    terms, _, kept = a.equation.partition("->")
    letters = kept + "".join(sorted(set(terms) - set(kept + ",")))
    factors = []
    for term, operand in zip(terms.split(","), operands.values(), strict=True):
        positions = np.einsum(f"{term}->{''.join(letter for letter in letters if letter in term)}", operand.positions())
        factors.append(operand.take(positions.reshape([getattr(a, each) if each in term else 1 for each in letters])))
    return math.prod(factors[1:], start=factors[0]).sum(tuple(range(len(kept), len(letters))))


def build_tensordot(c: Choices, fill: Fill) -> Call:
    axes = c.pick("axes", (1, 2))
    call = _operands(c, fill, "bmk,kn" if axes == 1 else "mck,ckn")
    call.attributes.axes = axes
    return call


def tensordot(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    inner = math.prod(y.shape[: a.axes])
    return x.reshape((*x.shape[: -a.axes], inner)) @ y.reshape((inner, a.n))


def build_cross(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, (1, 2, 0), may_be_empty=False)
    axis = choose_axis(c, len(shape) + 1)
    shape.insert(axis % (len(shape) + 1), 3)
    inputs = {name: fill.small(shape) for name in "xy"}
    return Call(inputs, Attributes(axis=axis), ("x", "y"), choose_strided(c, inputs))


def cross(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    def turned(vector: Bounded, by: int) -> Bounded:
        return vector.rearranged(lambda positions: np.roll(positions, -by, a.axis))

    return turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1)


def build_attention(c: Choices, fill: Fill) -> Call:
    a = Attributes(batch=choose_batch(c, 2), heads=c.size("heads", 1, 3), width=c.pick("head_width", (8, 16, 4, 64)))
    a.masking = c.pick("masking", ("none", "causal", "mask"))
    queries = c.size("queries", 1, 5, (17, 33))
    keys = queries if a.masking == "causal" else c.size("keys", 1, 5, (17, 33))
    lengths = {"x": queries, "key": keys, "value": keys}
    inputs = {name: fill.small((a.batch, a.heads, count, a.width), 0.5) for name, count in lengths.items()}
    if a.masking != "none":
        # Each query keeps its first key: attention to nothing is NaN in one framework and 0 in another.
        allowed = np.tri(queries, dtype=bool) if a.masking == "causal" else fill.indices((queries, keys), 2, "bool")
        inputs["allowed"] = allowed | (np.arange(keys) == 0)
    return Call(inputs, a, ("x", "key", "value"))


def attention(a: Any, x: Bounded, key: Bounded, value: Bounded, allowed: Any = None) -> Bounded:
    scores = x @ key.move_axis(-1, -2) / math.sqrt(x.shape[-1])
    if allowed is not None:
        scores = scores + np.where(allowed, 0, -1e4)
    return softmax(Attributes(axis=-1), scores) @ value


def _product(
    name: str,
    build: Callable[[Choices, Fill], Call] | str,
    reference: Callable[..., Bounded] = matmul,
    dtypes: Sequence[str] = FLOATS,
    strided: Variant | None = STRIDED,
    base: dict[str, Any] | None = None,
) -> Op:
    builder = partial(_operands, subscripts=build) if isinstance(build, str) else build
    listed = variants("any_shape", *[strided] if strided else [], EMPTY, base=base)
    return Op(name, name, "linear_algebra", builder, reference, listed, dtypes=dtypes)


OPS = [
    replace(
        _product("matmul", build_matmul, dtypes=SIGNED),
        variants=variants("any_shape", Variant("broadcast_batches", {"shapes": BROADCASTS}), STRIDED, EMPTY),
        compiled_by_default=True,
    ),
    _product("bmm", "bmk,bkn"),
    _product("mv", "mk,k"),
    _product("dot", "k,k", strided=None),
    _product("outer", "m,n", lambda a, x, y: x.reshape((a.m, 1)) * y, SIGNED, None),
    _product("addmm", build_addmm, lambda a, x, y, z: a.beta * z + a.alpha * (x @ y)),
    replace(_product("linear", build_linear, linear), mixed_by_default=True),
    _product("einsum", build_einsum, einsum),
    _product("tensordot", build_tensordot, tensordot),
    _product("trace", "mn", lambda a, x: x.rearranged(np.diagonal).sum()),
    Op("cross", "cross product", "linear_algebra", build_cross, cross, variants("any_axis", STRIDED)),
    Op(
        "scaled_dot_product_attention",
        "attention",
        "linear_algebra",
        build_attention,
        attention,
        variants(
            *(
                Variant(name, {"masking": how})
                for name, how in (("unmasked", "none"), ("causal", "causal"), ("masked", "mask"))
            )
        ),
    ),
]
