"""Random ops, which are judged by the distribution of what two calls return."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.dtypes import FLOATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Call, Op, Variant
from pytest_devcompat.ops.sampled import QUANTILES, Sampled

COUNTS = (8192, 8193, 12345)
NORMAL_LIMIT = 8.0
"""No normal value lies this far out, but once in 10**15."""


def build(c: Choices, fill: Fill, x: Callable[[Choices, Fill], Array], result: str, options: dict[str, Any]) -> Call:
    """`x` is a small tensor: the op's argument, which its binding repeats, or just an example of the dtype."""
    a = Attributes(count=c.pick("count", COUNTS), **{name: c.pick(name, values) for name, values in options.items()})
    return Call({"x": fill.rounded(x(c, fill))}, a, (), output_dtypes={0: result} if result else {})


def _among(a: Attributes, values: Sequence[float], weights: Sequence[float]) -> Sampled:
    atoms, shares = np.array(values, float), np.array(weights, float) / np.sum(weights)
    atoms, shares = atoms[shares > 0], shares[shares > 0]
    mean = float(atoms @ shares)

    def quantile(levels: Array) -> Array:
        return atoms[np.minimum(np.searchsorted(shares.cumsum(), levels), len(atoms) - 1)]

    return Sampled((2, a.count), quantile, mean, math.sqrt((atoms - mean) ** 2 @ shares))


def uniform(a: Attributes, x: Bounded) -> Sampled:
    return Sampled((2, a.count), lambda levels: levels, 0.5, math.sqrt(1 / 12))


def normal(a: Attributes, x: Bounded) -> Sampled:
    def quantile(levels: Array) -> Array:
        inverse = statistics.NormalDist().inv_cdf
        return np.array([inverse(q) if 0 < q < 1 else NORMAL_LIMIT * (2 * q - 1) for q in levels.tolist()])

    return Sampled((2, a.count), quantile, 0, 1)


def permutation(a: Attributes, x: Bounded) -> Sampled:
    expected = _among(a, range(a.count), np.ones(a.count).tolist())
    # Each value comes once in each call, so its quantiles and its mean are not left to chance.
    quantiles = np.linspace(0, 2 * a.count - 1, QUANTILES).round() // 2
    expected.value[:-2], expected.slack[:-2] = np.append(quantiles, (a.count - 1) / 2), 1e-6
    return expected


def build_dropout(c: Choices, fill: Fill) -> Call:
    a = Attributes(use=c.pick("use", ("training", "gradient", "inference")), p=c.pick("p", (0.5, 0.75, 0.125)))
    if a.use == "training":
        a.count = c.pick("count", COUNTS)
        return Call({"x": fill.positive([1])}, a, ())
    shape = (c.size("rows", 1, 4), c.size("columns", 1, 5, (17, 64)))
    return Call({"x": fill.nonzero(shape)}, a, ("x",) if a.use == "inference" else ())


def dropout(a: Attributes, x: Bounded) -> Bounded:
    if a.use == "training":
        return _among(a, [0, x.value[0] / (1 - a.p)], [a.p, 1 - a.p])
    # With x as the upstream gradient too, the gradient is the output: this is their difference.
    return x if a.use == "inference" else Bounded(np.zeros(x.shape), 2 * x.error / (1 - a.p))


def _example(c: Choices, fill: Fill) -> Array:
    return np.ones(1)


def _class_weights(c: Choices, fill: Fill) -> Array:
    return np.append(fill.positive([c.size("classes", 2, 5)]), 0)


def _random(
    name: str,
    reference: Callable[[Attributes, Bounded], Sampled],
    dtypes: Sequence[str] = FLOATS,
    x: Callable[[Choices, Fill], Array] = _example,
    result: str = "",
    **options: Sequence[Any],
) -> Op:
    builder, listed = partial(build, x=x, result=result, options=options), variants("distribution")
    return Op(
        name, name, "random", builder, reference, listed, dtypes=dtypes, modes=("eager", "graph"), differentiable=False
    )


_DROPOUTS = variants(
    Variant("training", {"use": "training"}, forward_only=True),
    Variant("gradient_follows_mask", {"use": "gradient"}, procedure_phase="backward"),
    Variant("inference", {"use": "inference"}),
)

OPS = [
    _random("rand", uniform),
    _random("randn", normal),
    _random(
        "randint",
        lambda a, x: _among(a, range(a.low, a.high), [1] * (a.high - a.low)),
        ("int64", "int32"),
        low=(0, -3),
        high=(2, 7, 1000),
    ),
    _random("randperm", permutation, ("int64", "int32")),
    _random(
        "bernoulli",
        lambda a, x: _among(a, [0, 1], [1 - x.value[0], x.value[0]]),
        x=lambda c, fill: np.array([c.chosen["p"]]),
        p=(0.5, 0.125, 0.875),
    ),
    _random(
        "multinomial", lambda a, x: _among(a, range(x.shape[0]), x.value.tolist()), x=_class_weights, result=ANY_INTEGER
    ),
    Op("dropout", "dropout", "random", build_dropout, dropout, _DROPOUTS, modes=("eager", "graph")),
]
