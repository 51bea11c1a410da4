"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, any_value, at_least
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

NEGLIGIBLE_PROBABILITY = 2.0**-30
"""In roundoffs. Kernels may flush or clip a probability that could never show in a sum of 1."""


def choose_logits(c: Choices, fill: Fill, shape: Sequence[int]) -> Array:
    """At the larger scales a plain `exp` overflows float32."""
    return fill.values(shape, c.pick("logit_scale", (1, 12, 40)))


def logit_spread(logits: Array, axis: int) -> float:
    """The widest gap between two logits of one sample."""
    return float(np.ptp(logits.astype(np.float64), axis).max(initial=0))


def build(c: Choices, fill: Fill) -> Call:
    rank = c.pick("rank", (2, 1, 3, 4))
    axis = c.pick("axis", (-1, *range(rank - 1), *range(-rank, -1)))
    classes = c.size("classes", 1, 6, (*VECTOR_EDGES, 130))
    shape = [c.size(f"size_{other}", 1, 4, (17, 33) if other == 0 else ()) for other in range(rank - 1)]
    if shape and c.flag("empty_batch"):
        shape[0] = 0
    shape.insert(axis % rank, classes)
    x = choose_logits(c, fill, shape)
    if c.flag("masked"):
        x[fill.mask(shape, 0.3) & (x < x.max(axis, keepdims=True))] = -np.inf
    strided = ["x"] if rank > 1 and c.flag("strided") else []
    return Call({"x": x}, Attributes(axis=axis), strided=strided, facts={"logit_spread": logit_spread(x, axis)})


def _shifted(x: Bounded, axis: int) -> Bounded:
    return x - x.value.max(axis, keepdims=True)


def _powers(shifted: Bounded) -> Bounded:
    return shifted.exp(absolute_error=NEGLIGIBLE_PROBABILITY)


def log_probabilities(x: Bounded, axis: int) -> Bounded:
    shifted = _shifted(x, axis)
    return shifted - _powers(shifted).sum(axis, keepdims=True).log()


def softmax(a: Attributes, x: Bounded) -> Bounded:
    shifted = _shifted(x, a.axis)
    # The largest logit becomes exactly 0, however it was rounded. Its rounding moves the others instead.
    first = np.argmax(x.value, a.axis, keepdims=True)
    variance = shifted.variance + np.take_along_axis(shifted.variance, first, a.axis)
    np.put_along_axis(variance, first, 0, a.axis)
    shifted.variance = variance
    powers = _powers(shifted)
    return powers / powers.sum(a.axis, keepdims=True)


def log_softmax(a: Attributes, x: Bounded) -> Bounded:
    return log_probabilities(x, a.axis)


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
    Op("softmax", "softmax", "cross_entropy", build, softmax, _VARIANTS, compiled_by_default=True),
    Op("log_softmax", "log softmax", "cross_entropy", build, log_softmax, _VARIANTS),
]
