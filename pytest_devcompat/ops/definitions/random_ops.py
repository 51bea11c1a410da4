"""Random ops. A binding calls the op twice, and we judge the distribution of what the two calls return."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.dtypes import FLOATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Builder, Call, Op, Variant
from pytest_devcompat.ops.sampled import QUANTILES, Sampled

CALLS = 2
COUNTS = (8192, 8193, 12345)
"""How many values each call returns."""
NORMAL_LIMIT = 8.0
"""A normal value lies this far from 0 only once in 10**15 draws, so this stands for the end of its range."""


# Cases


def build_without_input(choices: Choices, fill: Fill) -> Call:
    """For an op that takes no tensor. `x` only tells the binding which dtype to ask for."""
    attrs = Attributes(count=choices.pick("count", COUNTS))
    return Call({"x": fill.rounded(np.ones(1))}, attrs, trainable=())


def build_randint(choices: Choices, fill: Fill) -> Call:
    call = build_without_input(choices, fill)
    call.attributes.low = choices.pick("low", (0, -3))
    call.attributes.high = choices.pick("high", (2, 7, 1000))
    return call


def build_bernoulli(choices: Choices, fill: Fill) -> Call:
    """`x` holds the probability, and the binding repeats it."""
    attrs = Attributes(count=choices.pick("count", COUNTS), p=choices.pick("p", (0.5, 0.125, 0.875)))
    return Call({"x": fill.rounded(np.array([attrs.p]))}, attrs, trainable=())


def build_multinomial(choices: Choices, fill: Fill) -> Call:
    """`x` holds the weights of the classes. One more class has the weight 0, and must never be drawn."""
    attrs = Attributes(count=choices.pick("count", COUNTS))
    weights = fill.positive([choices.size("classes", 2, 5)])
    x = fill.rounded(np.append(weights, 0))
    return Call({"x": x}, attrs, trainable=(), output_dtypes={0: ANY_INTEGER})


def build_dropout(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        use=choices.pick("use", ("training", "gradient", "inference")),
        p=choices.pick("p", (0.5, 0.75, 0.125)),
    )
    if attrs.use == "training":
        attrs.count = choices.pick("count", COUNTS)
        return Call({"x": fill.positive([1])}, attrs, trainable=())
    shape = (choices.size("rows", 1, 4), choices.size("columns", 1, 5, (17, 64)))
    trainable = ("x",) if attrs.use == "inference" else ()
    return Call({"x": fill.nonzero(shape)}, attrs, trainable)


# References


def discrete(attrs: Attributes, values: Sequence[float] | Array, weights: Sequence[float] | Array) -> Sampled:
    """A distribution over some values, which are in ascending order. Their weights need not add up to 1."""
    probabilities = np.array(weights, float) / np.sum(weights)
    is_possible = probabilities > 0
    outcomes = np.array(values, float)[is_possible]
    probabilities = probabilities[is_possible]
    mean = float(outcomes @ probabilities)
    deviation = math.sqrt((outcomes - mean) ** 2 @ probabilities)

    def quantile(levels: Array) -> Array:
        positions = np.searchsorted(probabilities.cumsum(), levels)
        return outcomes[np.minimum(positions, len(outcomes) - 1)]

    return Sampled((CALLS, attrs.count), quantile, mean, deviation)


def uniform(attrs: Attributes, x: Bounded) -> Sampled:
    return Sampled((CALLS, attrs.count), quantile=lambda levels: levels, mean=0.5, deviation=math.sqrt(1 / 12))


def normal(attrs: Attributes, x: Bounded) -> Sampled:
    def quantile(levels: Array) -> Array:
        return np.array([normal_quantile(level) for level in levels.tolist()])

    return Sampled((CALLS, attrs.count), quantile, mean=0, deviation=1)


def normal_quantile(level: float) -> float:
    if level == 0:
        return -NORMAL_LIMIT
    if level == 1:
        return NORMAL_LIMIT
    return statistics.NormalDist().inv_cdf(level)


def randint(attrs: Attributes, x: Bounded) -> Sampled:
    values = np.arange(attrs.low, attrs.high)
    return discrete(attrs, values, np.ones(len(values)))


def randperm(attrs: Attributes, x: Bounded) -> Sampled:
    expected = discrete(attrs, np.arange(attrs.count), np.ones(attrs.count))
    # Each call returns every value once, so chance has no part in the quantiles and the mean.
    quantiles = np.linspace(0, CALLS * attrs.count - 1, QUANTILES).round() // CALLS
    known = np.append(quantiles, (attrs.count - 1) / 2)
    expected.value[: len(known)] = known
    expected.slack[: len(known)] = 1e-6
    return expected


def bernoulli(attrs: Attributes, x: Bounded) -> Sampled:
    probability = x.value[0]
    return discrete(attrs, [0, 1], [1 - probability, probability])


def multinomial(attrs: Attributes, x: Bounded) -> Sampled:
    return discrete(attrs, np.arange(x.shape[0]), x.value)


def dropout(attrs: Attributes, x: Bounded) -> Bounded:
    if attrs.use == "inference":
        return x
    kept_share = 1 - attrs.p
    if attrs.use == "training":
        return discrete(attrs, [0, x.value[0] / kept_share], [attrs.p, kept_share])
    # The binding uses x as the upstream gradient too, and returns the output minus the gradient. That is 0 if both
    # passes used the same mask.
    return Bounded(np.zeros(x.shape), 2 * x.error / kept_share)


# Ops


def random_op(
    name: str, build: Builder, reference: Callable[[Attributes, Bounded], Sampled], dtypes: Sequence[str] = FLOATS
) -> Op:
    return Op(
        name,
        title=name,
        suite="random",
        build=build,
        reference=reference,
        variants=variants("distribution"),
        dtypes=dtypes,
        modes=("eager", "graph"),
        differentiable=False,
    )


_DROPOUT_VARIANTS = variants(
    Variant("training", {"use": "training"}, forward_only=True),
    Variant("gradient_follows_mask", {"use": "gradient"}, procedure_phase="backward"),
    Variant("inference", {"use": "inference"}),
)

OPS = [
    random_op("rand", build_without_input, uniform),
    random_op("randn", build_without_input, normal),
    random_op("randint", build_randint, randint, dtypes=("int64", "int32")),
    random_op("randperm", build_without_input, randperm, dtypes=("int64", "int32")),
    random_op("bernoulli", build_bernoulli, bernoulli),
    random_op("multinomial", build_multinomial, multinomial),
    Op("dropout", "dropout", "random", build_dropout, dropout, _DROPOUT_VARIANTS, modes=("eager", "graph")),
]
