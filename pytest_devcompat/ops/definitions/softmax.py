"""Softmax and its logarithm."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, any_value, at_least
from pytest_devcompat.ops.common import call_of_one_input
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

NEGLIGIBLE_PROBABILITY = 2.0**-30
"""Kernels may flush or clip a probability of this many roundoffs, since it could never show in a sum of 1."""


def choose_logits(choices: Choices, fill: Fill, shape: Sequence[int]) -> Array:
    """At the larger scales, a kernel overflows unless it subtracts the largest logit before `exp`."""
    return fill.values(shape, choices.pick("logit_scale", (1, 12, 40)))


def logit_spread(logits: Array, axis: int) -> float:
    """The widest gap between two logits of one sample."""
    return float(np.ptp(logits.astype(np.float64), axis).max(initial=0))


def build(choices: Choices, fill: Fill) -> Call:
    rank = choices.pick("rank", (2, 1, 3, 4))
    axis = choices.pick("axis", (-1, *range(rank - 1), *range(-rank, -1)))
    classes = choices.size("classes", 1, 6, (*VECTOR_EDGES, 130))
    shape = []
    for other_axis in range(rank - 1):
        edges = (17, 33) if other_axis == 0 else ()
        shape.append(choices.size(f"size_{other_axis}", 1, 4, edges))
    if shape and choices.flag("empty_batch"):
        shape[0] = 0
    shape.insert(axis % rank, classes)
    x = choose_logits(choices, fill, shape)
    if choices.flag("masked"):
        # The largest logit of each sample stays, because a softmax of nothing but -inf is not defined.
        is_below_largest = x < x.max(axis, keepdims=True)
        x[fill.mask(shape, 0.3) & is_below_largest] = -np.inf
    call = call_of_one_input(choices, x, Attributes(axis=axis))
    call.facts = {"logit_spread": logit_spread(x, axis)}
    return call


def log_probabilities(x: Bounded, axis: int) -> Bounded:
    shifted = x - x.value.max(axis, keepdims=True)
    exponentials = shifted.exp(absolute_error=NEGLIGIBLE_PROBABILITY)
    return shifted - exponentials.sum(axis, keepdims=True).log()


def log_softmax(attrs: Attributes, x: Bounded) -> Bounded:
    return log_probabilities(x, attrs.axis)


def softmax(attrs: Attributes, x: Bounded) -> Bounded:
    shifted = x - x.value.max(attrs.axis, keepdims=True)
    # The largest logit becomes exactly 0, however it was rounded. Its rounding error moves all the others instead.
    largest = np.argmax(x.value, attrs.axis, keepdims=True)
    shifted.variance = shifted.variance + np.take_along_axis(shifted.variance, largest, attrs.axis)
    np.put_along_axis(shifted.variance, largest, 0, attrs.axis)
    exponentials = shifted.exp(absolute_error=NEGLIGIBLE_PROBABILITY)
    return exponentials / exponentials.sum(attrs.axis, keepdims=True)


_PLAIN = {"axis": -1, "logit_scale": 1, "masked": False, "strided": False, "empty_batch": False}
_VARIANTS = (
    Variant("any_axis", _PLAIN | {"axis": any_value}),
    Variant("last_axis", _PLAIN),
    Variant("large_logits", _PLAIN | {"logit_scale": at_least(2), "classes": at_least(2), "axis": any_value}),
    Variant("masked_logits", _PLAIN | {"masked": True, "classes": at_least(2)}),
    Variant("strided_input", _PLAIN | {"strided": True, "rank": at_least(2), "axis": any_value}),
    Variant("empty_batch", _PLAIN | {"empty_batch": True, "rank": at_least(2)}),
)
OPS = [
    Op(
        "softmax", "softmax", "cross_entropy", build, softmax, _VARIANTS, compiled_by_default=True, specials=(math.nan,)
    ),
    Op("log_softmax", "log softmax", "cross_entropy", build, log_softmax, _VARIANTS, specials=(math.nan,)),
]
