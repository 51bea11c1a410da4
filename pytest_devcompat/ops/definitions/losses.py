"""Losses for regression, binary labels, ranking and embeddings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import STRIDED, WITH_AXES, choose_axis, choose_shape, choose_strided, variants
from pytest_devcompat.ops.definitions.reductions import vector_norm
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

Inputs = Callable[[Choices, Fill, Attributes, list[int]], dict[str, Array]]
LARGE_LOGITS = Variant("large_logits", {"scale": 16}, dtypes=("float32",))
LENGTH_EPSILON = 1e-12


def build(
    c: Choices, fill: Fill, inputs: Inputs, trainable: Sequence[str], ranks: Sequence[int], options: dict[str, Any]
) -> Call:
    a = Attributes(reduction=c.pick("reduction", ("mean", "sum", "none")))
    vars(a).update({name: c.pick(name, values) for name, values in options.items()})
    arrays = inputs(c, fill, a, choose_shape(c, ranks, may_be_empty=False))
    return Call(
        arrays,
        a,
        trainable,
        choose_strided(c, arrays),
        {"has_zero": not arrays["x"].all(), "elements": arrays["x"].size},
    )


def _loss(
    name: str,
    inputs: Inputs,
    losses: Callable[..., Bounded],
    trainable: Sequence[str] = ("x",),
    ranks: Sequence[int] = (2, 1, 3),
    more: Sequence[Variant] = (),
    **options: Sequence[Any],
) -> Op:
    return Op(
        name,
        name,
        "losses",
        partial(build, inputs=inputs, trainable=trainable, ranks=ranks, options=options),
        lambda a, **arrays: f.reduced(losses(a, **arrays), a.reduction),
        variants("any_shape", *more, STRIDED, base={"scale": 1}),
    )


def _pair(c: Choices, fill: Fill, a: Attributes, shape: list[int]) -> dict[str, Array]:
    return {"x": fill.values(shape), "y": fill.values(shape)}


def huber(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    miss = f.kinked(x - y, -a.delta, a.delta)
    straight = a.delta * (select(miss.value < 0, -miss, miss) - 0.5 * a.delta)
    return select(np.abs(miss.value) < a.delta, 0.5 * miss * miss, straight)


def _binary_labels(c: Choices, fill: Fill, a: Attributes, shape: list[int], logits: bool) -> dict[str, Array]:
    x = fill.values(shape, c.pick("scale", (1, 16))) if logits else fill.between(shape, 0.05, 0.95)
    inputs = {"x": x, "y": fill.between(shape, 0, 1) if c.flag("soft_labels") else fill.rounded(fill.indices(shape, 2))}
    for name in ("weight", "pos_weight")[: 1 + logits]:
        setattr(a, name, name if c.flag(f"has_{name}") else None)
        if getattr(a, name):
            inputs[name] = fill.positive(shape if name == "weight" else shape[-1:])
    return inputs


def binary_cross_entropy(a: Attributes, x: Bounded, y: Bounded, weight: Any = 1) -> Bounded:
    return -(y * f.log(x) + (1 - y) * f.log(1 - x)) * weight


def with_logits(a: Attributes, x: Bounded, y: Bounded, weight: Any = 1, pos_weight: Any = 1) -> Bounded:
    return ((1 - y) * x + (1 + (pos_weight - 1) * y) * f.softplus(-x).allowing(np.abs(x.value))) * weight


def _distributions(c: Choices, fill: Fill, a: Attributes, shape: list[int]) -> dict[str, Array]:
    y = fill.between(shape, 0.05, 1)
    return {"x": fill.rounded(-fill.positive(shape)), "y": fill.sprinkled(y, [0]) if c.flag("zeros") else y}


def kl_div(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return y * (f.log(y + (y.value == 0)) - x)


def _signed(*names: str) -> Inputs:
    def inputs(c: Choices, fill: Fill, a: Attributes, shape: list[int]) -> dict[str, Array]:
        scale = c.pick("scale", (1, 16))
        return {**{name: fill.values(shape, scale) for name in names}, "sign": fill.rounded(fill.signs(shape))}

    return inputs


def hinge_embedding(a: Attributes, x: Bounded, sign: Bounded) -> Bounded:
    return select(sign.value > 0, x, f.relu(a.margin - x))


def _directions(fill: Fill, shape: list[int]) -> dict[str, Array]:
    """Short enough for float16 to hold the product of two squared lengths."""
    return {name: fill.rounded(fill.nonzero(shape) / 4) for name in "xy"}


def _embeddings(c: Choices, fill: Fill, a: Attributes, shape: list[int]) -> dict[str, Array]:
    return {**_directions(fill, shape), "sign": fill.rounded(fill.signs(shape[:1]))}


def cosine(x: Bounded, y: Bounded, axis: int) -> Bounded:
    return (x * y).sum(axis) / (f.square(x).sum(axis) * f.square(y).sum(axis)).sqrt()


def cosine_embedding(a: Attributes, x: Bounded, y: Bounded, sign: Bounded) -> Bounded:
    lengths = (f.square(x).sum(1) + LENGTH_EPSILON) * (f.square(y).sum(1) + LENGTH_EPSILON)
    similarity = (x * y).sum(1) / lengths.sqrt()
    return select(sign.value > 0, 1 - similarity, f.relu(similarity - a.margin))


def _triplets(c: Choices, fill: Fill, a: Attributes, shape: list[int]) -> dict[str, Array]:
    x = fill.values(shape)
    return {"x": x, "y": fill.rounded(x + fill.nonzero(shape)), "z": fill.rounded(x + fill.nonzero(shape))}


def triplet_margin(a: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    near, far = (vector_norm(x - other, a.order).reshape(x.shape[:1]) for other in (y, z))
    return f.relu(near - far + a.margin)


def build_cosine_similarity(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c, WITH_AXES, may_be_empty=False)
    inputs = _directions(fill, shape)
    return Call(inputs, Attributes(axis=choose_axis(c, len(shape))), ("x", "y"), choose_strided(c, inputs))


_XY = ("x", "y")

OPS = [
    _loss("mse_loss", _pair, lambda a, x, y: f.square(x - y), _XY),
    _loss("l1_loss", _pair, lambda a, x, y: f.absolute(x - y), _XY),
    _loss("huber_loss", _pair, huber, _XY, delta=(1.0, 0.5, 2.0)),
    _loss("smooth_l1_loss", _pair, lambda a, x, y: huber(a, x, y) / a.delta, _XY, delta=(1.0, 0.5, 2.0)),
    _loss("binary_cross_entropy", partial(_binary_labels, logits=False), binary_cross_entropy),
    _loss("binary_cross_entropy_with_logits", partial(_binary_labels, logits=True), with_logits, more=[LARGE_LOGITS]),
    _loss("kl_div", _distributions, kl_div),
    _loss("soft_margin_loss", _signed("x"), lambda a, x, sign: f.softplus(-sign * x), more=[LARGE_LOGITS]),
    _loss(
        "margin_ranking_loss",
        _signed("x", "y"),
        lambda a, x, y, sign: f.relu(a.margin - sign * (x - y)),
        _XY,
        margin=(0.0, 0.5),
    ),
    _loss("hinge_embedding_loss", _signed("x"), hinge_embedding, margin=(1.0, 0.5)),
    _loss("cosine_embedding_loss", _embeddings, cosine_embedding, _XY, (2,), margin=(0.0, 0.25)),
    _loss("triplet_margin_loss", _triplets, triplet_margin, ("x", "y", "z"), (2,), margin=(1.0, 0.5), order=(2, 1)),
    Op(
        "cosine_similarity",
        "cosine similarity",
        "losses",
        build_cosine_similarity,
        lambda a, x, y: cosine(x, y, a.axis),
        variants("any_axis", STRIDED),
    ),
]
