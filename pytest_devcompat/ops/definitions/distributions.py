"""Random ops whose distribution has parameters. They are judged as those in `random_ops` are."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.definitions.random_ops import (
    CALLS,
    COUNTS,
    build_without_input,
    discrete,
    normal_quantile,
    random_op,
)
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call
from pytest_devcompat.ops.sampled import QUANTILES, Sampled

RAREST = 1e-17
"""An unbounded distribution is taken to end where its tail has this probability."""
SELU_LIMIT = -1.7580993408473766
"""What `selu` tends to for very negative inputs. Alpha dropout puts this in the place of a dropped value."""
MEANS = (0.0, 3.0, -0.5)
DEVIATIONS = (1.0, 0.25, 2.0)


# Cases


def _with_options(**options: Sequence[float]) -> Builder:
    def build(choices: Choices, fill: Fill) -> Call:
        call = build_without_input(choices, fill)
        vars(call.attributes).update(choices.pick_each(options))
        return call

    return build


def build_trunc_normal(choices: Choices, fill: Fill) -> Call:
    """`below` and `above` count standard deviations from the mean, and `a` and `b` are the cutoffs themselves."""
    call = _with_options(mean=MEANS, std=DEVIATIONS, below=(2, 1), above=(2, 3))(choices, fill)
    attrs = call.attributes
    attrs.a = attrs.mean - attrs.below * attrs.std
    attrs.b = attrs.mean + attrs.above * attrs.std
    return call


def build_poisson(choices: Choices, fill: Fill) -> Call:
    """`x` holds the rate, and the binding repeats it. Generators use another algorithm from a rate of about 10."""
    attrs = Attributes(count=choices.pick("count", COUNTS), rate=choices.pick("rate", (4.0, 0.5, 12.0, 64.0)))
    return Call({"x": fill.rounded(np.array([attrs.rate]))}, attrs, trainable=())


def build_alpha_dropout(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(count=choices.pick("count", COUNTS), p=choices.pick("p", (0.5, 0.25, 0.125)))
    return Call({"x": fill.positive([1])}, attrs, trainable=())


def build_dropout2d(choices: Choices, fill: Fill) -> Call:
    """The binding repeats `x` to images of `attrs.shape`, and returns the mean of each channel.

    That mean has only two values if each channel is kept or dropped as a whole.
    """
    attrs = Attributes(count=COUNTS[0], p=choices.pick("p", (0.5, 0.75, 0.125)))
    channels = choices.pick("channel_count", (64, 2, 4096))
    attrs.shape = (attrs.count // channels, channels, 2, 2)
    return Call({"x": fill.positive([1])}, attrs, trainable=())


# References


def between(count: int, low: float, high: float) -> Sampled:
    """The uniform distribution."""
    width = high - low
    return Sampled((CALLS, count), lambda levels: low + width * levels, low + width / 2, width / math.sqrt(12))


def uniform(attrs: Attributes, x: Bounded) -> Sampled:
    return between(attrs.count, attrs.low, attrs.high)


def _normal_quantiles(attrs: Attributes, levels: Array) -> Array:
    return attrs.mean + attrs.std * np.array([normal_quantile(level) for level in levels.tolist()])


def normal(attrs: Attributes, x: Bounded) -> Sampled:
    return Sampled((CALLS, attrs.count), lambda levels: _normal_quantiles(attrs, levels), attrs.mean, attrs.std)


def trunc_normal(attrs: Attributes, x: Bounded) -> Sampled:
    standard = statistics.NormalDist()
    first_level = standard.cdf(-attrs.below)
    share = standard.cdf(attrs.above) - first_level
    low_density = standard.pdf(attrs.below) / share
    high_density = standard.pdf(attrs.above) / share
    shift = low_density - high_density
    variance = 1 - attrs.below * low_density - attrs.above * high_density - shift**2

    def quantile(levels: Array) -> Array:
        return _normal_quantiles(attrs, first_level + share * levels)

    expected = Sampled((CALLS, attrs.count), quantile, attrs.mean + attrs.std * shift, attrs.std * math.sqrt(variance))
    return _as_sum_of_terms(expected, abs(attrs.mean) + attrs.std)


def exponential(attrs: Attributes, x: Bounded) -> Sampled:
    def quantile(levels: Array) -> Array:
        return -np.log(np.maximum(1 - levels, RAREST)) / attrs.rate

    return Sampled((CALLS, attrs.count), quantile, mean=1 / attrs.rate, deviation=1 / attrs.rate)


def poisson(attrs: Attributes, x: Bounded) -> Sampled:
    rate = x.value[0]
    # Beyond this count, the probabilities are below `RAREST`.
    counts = np.arange(math.ceil(rate + 10 * math.sqrt(rate) + 20))
    weights = np.cumprod(np.append(1, rate / counts[1:]))
    return discrete(attrs, counts, weights)


def dropout2d(attrs: Attributes, x: Bounded) -> Sampled:
    kept_share = 1 - attrs.p
    return discrete(attrs, [0, x.value[0] / kept_share], [attrs.p, kept_share])


def alpha_dropout(attrs: Attributes, x: Bounded) -> Sampled:
    """The result is scaled and shifted so that a standard normal input keeps its mean and variance."""
    kept_share = 1 - attrs.p
    scale = 1 / math.sqrt(kept_share * (1 + attrs.p * SELU_LIMIT**2))
    shift = -scale * SELU_LIMIT * attrs.p
    values = [scale * SELU_LIMIT + shift, scale * x.value[0] + shift]
    return _as_sum_of_terms(discrete(attrs, values, [attrs.p, kept_share]), scale * -SELU_LIMIT + shift)


def _as_sum_of_terms(expected: Sampled, size: float) -> Sampled:
    """Each value is a sum of terms of this size, so it has their rounding error even where they cancel."""
    expected.error[:QUANTILES] += size
    expected.variance = np.square(expected.error)
    return expected


OPS = [
    random_op("uniform", _with_options(low=(0.0, -3.0, 1.5), high=(2.0, 8.0)), uniform),
    random_op("normal", _with_options(mean=MEANS, std=DEVIATIONS), normal),
    random_op("trunc_normal", build_trunc_normal, trunc_normal),
    random_op("exponential", _with_options(rate=(1.0, 0.25, 4.0)), exponential),
    random_op("poisson", build_poisson, poisson),
    random_op("dropout2d", build_dropout2d, dropout2d),
    random_op("alpha_dropout", build_alpha_dropout, alpha_dropout),
]
