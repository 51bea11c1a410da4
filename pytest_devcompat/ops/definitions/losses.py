"""Losses for regression, binary labels, ranking and embeddings.

Each reference here gives the loss of each element or sample, and `_loss` applies the reduction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    NONFINITE,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.definitions.reductions import vector_norm
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

InputsMaker = Callable[[Choices, Fill, Attributes, list[int]], dict[str, Array]]
"""Makes the inputs of a loss, given the shape of `x`. It may add attributes."""

SCALES = (1, 16)
LARGE_LOGITS = Variant("large_logits", {"scale": 16}, dtypes=("float32",))
LENGTH_EPSILON = 1e-12
"""The cosine embedding loss adds this to each squared length."""


# Regression


def _prediction_and_target(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    return {"x": fill.values(shape), "y": fill.values(shape)}


def squared_error(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return fn.square(x - y)


def absolute_error(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return fn.absolute(x - y)


def huber(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    difference = fn.kinked(x - y, -attrs.delta, attrs.delta)
    distance = select(difference.value < 0, -difference, difference)
    quadratic = 0.5 * difference * difference
    linear = attrs.delta * (distance - 0.5 * attrs.delta)
    return select(distance.value < attrs.delta, quadratic, linear)


def smooth_l1(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return huber(attrs, x, y) / attrs.delta


# Probabilities


def _probabilities_and_labels(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    inputs = {"x": fill.between(shape, 0.05, 0.95), "y": _binary_labels(choices, fill, shape)}
    attrs.weight = _add_optional_weight(choices, fill, inputs, "weight", shape)
    return inputs


def _logits_and_labels(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    logits = fill.values(shape, choices.pick("scale", SCALES))
    inputs = {"x": logits, "y": _binary_labels(choices, fill, shape)}
    attrs.weight = _add_optional_weight(choices, fill, inputs, "weight", shape)
    attrs.pos_weight = _add_optional_weight(choices, fill, inputs, "pos_weight", shape[-1:])
    return inputs


def _binary_labels(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    if choices.flag("soft_labels"):
        return fill.between(shape, 0, 1)
    return fill.rounded(fill.indices(shape, 2))


def _add_optional_weight(
    choices: Choices, fill: Fill, inputs: dict[str, Array], name: str, shape: list[int]
) -> str | None:
    """Returns what a binding writes as the argument: the name of the new input, or None."""
    if not choices.flag(f"has_{name}"):
        return None
    inputs[name] = fill.positive(shape)
    return name


def binary_cross_entropy(attrs: Attributes, x: Bounded, y: Bounded, weight: Bounded | int = 1) -> Bounded:
    return -(y * fn.log(x) + (1 - y) * fn.log(1 - x)) * weight


def binary_cross_entropy_with_logits(
    attrs: Attributes, x: Bounded, y: Bounded, weight: Bounded | int = 1, pos_weight: Bounded | int = 1
) -> Bounded:
    # Kernels compute this from terms that are as large as the logit, so it may have the logit's rounding error.
    minus_log_sigmoid = fn.softplus(-x).allowing(np.abs(x.value))
    return ((1 - y) * x + (1 + (pos_weight - 1) * y) * minus_log_sigmoid) * weight


def _distributions(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    """`x` holds log probabilities, and `y` holds probabilities."""
    y = fill.between(shape, 0.05, 1)
    x = fill.rounded(-fill.positive(shape))
    if choices.flag("zeros"):
        y = fill.sprinkled(y, [0])
    return {"x": x, "y": y}


def kl_div(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    # By convention 0 * log(0) is 0, so a target of 0 takes the logarithm of 1.
    nonzero_y = y + np.where(y.value == 0, 1.0, 0.0)
    return y * (fn.log(nonzero_y) - x)


# Margins


def _scores_and_signs(
    choices: Choices, fill: Fill, attrs: Attributes, shape: list[int], names: Sequence[str] = ("x",)
) -> dict[str, Array]:
    scale = choices.pick("scale", SCALES)
    inputs = {name: fill.values(shape, scale) for name in names}
    inputs["sign"] = fill.rounded(fill.signs(shape))
    return inputs


def soft_margin(attrs: Attributes, x: Bounded, sign: Bounded) -> Bounded:
    return fn.softplus(-sign * x)


def margin_ranking(attrs: Attributes, x: Bounded, y: Bounded, sign: Bounded) -> Bounded:
    return fn.relu(attrs.margin - sign * (x - y))


def hinge_embedding(attrs: Attributes, x: Bounded, sign: Bounded) -> Bounded:
    return select(sign.value > 0, x, fn.relu(attrs.margin - x))


# Embeddings


def _short_vectors(fill: Fill, shape: list[int]) -> Array:
    """They are so short that float16 can hold the product of two squared lengths."""
    return fill.rounded(fill.nonzero(shape) / 4)


def _vectors_and_signs(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    attrs.epsilon = choices.convention("length_epsilon", LENGTH_EPSILON)
    return {
        "x": _short_vectors(fill, shape),
        "y": _short_vectors(fill, shape),
        "sign": fill.rounded(fill.signs(shape[:1])),
    }


def cosine_embedding(attrs: Attributes, x: Bounded, y: Bounded, sign: Bounded) -> Bounded:
    squared_lengths = (fn.square(x).sum(1) + attrs.epsilon) * (fn.square(y).sum(1) + attrs.epsilon)
    similarity = (x * y).sum(1) / squared_lengths.sqrt()
    return select(sign.value > 0, 1 - similarity, fn.relu(similarity - attrs.margin))


def _triplets(choices: Choices, fill: Fill, attrs: Attributes, shape: list[int]) -> dict[str, Array]:
    """`x` is the anchor, `y` the positive and `z` the negative example. They differ from the anchor everywhere."""
    x = fill.values(shape)
    return {"x": x, "y": fill.rounded(x + fill.nonzero(shape)), "z": fill.rounded(x + fill.nonzero(shape))}


def triplet_margin(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    def distance_to(other: Bounded) -> Bounded:
        return vector_norm(x - other, attrs.order).reshape(x.shape[:1])

    return fn.relu(distance_to(y) - distance_to(z) + attrs.margin)


def build_cosine_similarity(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    inputs = {"x": _short_vectors(fill, shape), "y": _short_vectors(fill, shape)}
    attrs = Attributes(axis=choose_axis(choices, len(shape)))
    return Call(inputs, attrs, trainable=("x", "y"), strided=choose_strided(choices, inputs))


def cosine_similarity(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    squared_lengths = fn.square(x).sum(attrs.axis) * fn.square(y).sum(attrs.axis)
    return (x * y).sum(attrs.axis) / squared_lengths.sqrt()


# Ops


def _loss(
    name: str,
    make_inputs: InputsMaker,
    losses: Callable[..., Bounded],
    trainable: Sequence[str] = ("x",),
    ranks: Sequence[int] = (2, 1, 3),
    extra_variants: Sequence[Variant] = (),
    **options: Sequence[Any],
) -> Op:
    """Each of `options` is an attribute, with the values that it can have."""

    def build(choices: Choices, fill: Fill) -> Call:
        reduction = choices.pick("reduction", ("mean", "sum", "none"))
        attrs = Attributes(reduction=reduction, **choices.pick_each(options))
        shape = choose_shape(choices, ranks, may_be_empty=False)
        inputs = make_inputs(choices, fill, attrs, shape)
        facts = {"has_zero": not inputs["x"].all(), "elements": inputs["x"].size}
        return Call(inputs, attrs, trainable, strided=choose_strided(choices, inputs), facts=facts)

    def reference(attrs: Attributes, **inputs: Bounded) -> Bounded:
        return fn.reduced(losses(attrs, **inputs), attrs.reduction)

    specials = NONFINITE if make_inputs is _prediction_and_target else ()
    listed = variants("any_shape", *extra_variants, STRIDED, base={"scale": 1})
    return Op(name, name, "losses", build, reference, listed, specials=specials)


OPS = [
    _loss("mse_loss", _prediction_and_target, squared_error, trainable=("x", "y")),
    _loss("l1_loss", _prediction_and_target, absolute_error, trainable=("x", "y")),
    _loss("huber_loss", _prediction_and_target, huber, trainable=("x", "y"), delta=(1.0, 0.5, 2.0)),
    _loss("smooth_l1_loss", _prediction_and_target, smooth_l1, trainable=("x", "y"), delta=(1.0, 0.5, 2.0)),
    _loss("binary_cross_entropy", _probabilities_and_labels, binary_cross_entropy),
    _loss(
        "binary_cross_entropy_with_logits",
        _logits_and_labels,
        binary_cross_entropy_with_logits,
        extra_variants=[LARGE_LOGITS],
    ),
    _loss("kl_div", _distributions, kl_div),
    _loss("soft_margin_loss", _scores_and_signs, soft_margin, extra_variants=[LARGE_LOGITS]),
    _loss(
        "margin_ranking_loss",
        partial(_scores_and_signs, names=("x", "y")),
        margin_ranking,
        trainable=("x", "y"),
        margin=(0.0, 0.5),
    ),
    _loss("hinge_embedding_loss", _scores_and_signs, hinge_embedding, margin=(1.0, 0.5)),
    _loss(
        "cosine_embedding_loss",
        _vectors_and_signs,
        cosine_embedding,
        trainable=("x", "y"),
        ranks=(2,),
        margin=(0.0, 0.25),
    ),
    _loss(
        "triplet_margin_loss",
        _triplets,
        triplet_margin,
        trainable=("x", "y", "z"),
        ranks=(2,),
        margin=(1.0, 0.5),
        order=(2, 1),
    ),
    Op(
        "cosine_similarity",
        title="cosine similarity",
        suite="losses",
        build=build_cosine_similarity,
        reference=cosine_similarity,
        variants=variants("any_axis", STRIDED),
    ),
]
