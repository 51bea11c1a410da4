"""Losses for counts, several labels and dense prediction.

An attribute such as `weight` is what a binding writes as the argument: the name of an optional input, or None.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import choose_shape, variants
from pytest_devcompat.ops.definitions.losses import binary_cross_entropy_with_logits
from pytest_devcompat.ops.dtypes import FLOATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op

RANKS = (2, 1, 3)
EPSILON = 2.0**-6
"""It is large enough to show where a kernel leaves it out."""
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def _choose_reduction(choices: Choices) -> str:
    return choices.pick("reduction", ("mean", "sum", "none"))


def _choose_samples_and_classes(choices: Choices) -> tuple[int, int]:
    return choices.size("batch", 1, 4, (17,)), choices.size("classes", 2, 5, VECTOR_EDGES)


def _add_optional(choices: Choices, fill: Fill, call: Call, name: str, shape: Sequence[int]) -> Call:
    is_given = choices.flag(f"has_{name}")
    if is_given:
        call.inputs[name] = fill.positive(shape)
    setattr(call.attributes, name, name if is_given else None)
    return call


# Likelihoods


def build_poisson_nll(choices: Choices, fill: Fill) -> Call:
    """`x` is the rate or its logarithm, and `y` holds counts."""
    attrs = Attributes(
        reduction=_choose_reduction(choices),
        log_input=choices.pick("log_input", (True, False)),
        full=choices.flag("full"),
        eps=EPSILON,
    )
    shape = choose_shape(choices, RANKS, may_be_empty=False)
    x = fill.values(shape, 0.5) if attrs.log_input else fill.positive(shape)
    return Call({"x": x, "y": fill.rounded(fill.indices(shape, 6))}, attrs)


def poisson_nll(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    losses = fn.exp(x) - y * x if attrs.log_input else x - y * fn.log(x + attrs.eps)
    if attrs.full:
        # Stirling's formula for log(y!) is added where y is above 1. Elsewhere it takes a harmless logarithm.
        is_added = y.value > 1
        count = y + np.where(is_added, 0.0, 1.0)
        stirling = (count + 0.5) * fn.log(count) - count + HALF_LOG_TWO_PI
        losses = losses + stirling.where(is_added)
    return fn.reduced(losses, attrs.reduction)


def build_gaussian_nll(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(reduction=_choose_reduction(choices), full=choices.flag("full"))
    shape = choose_shape(choices, RANKS, may_be_empty=False)
    inputs = {"x": fill.values(shape), "y": fill.values(shape), "variance": fill.positive(shape)}
    return Call(inputs, attrs, trainable=tuple(inputs))


def gaussian_nll(attrs: Attributes, x: Bounded, y: Bounded, variance: Bounded) -> Bounded:
    losses = 0.5 * (fn.log(variance) + fn.square(x - y) / variance)
    if attrs.full:
        losses = losses + HALF_LOG_TWO_PI
    return fn.reduced(losses, attrs.reduction)


# Classes


def build_multi_margin(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        reduction=_choose_reduction(choices),
        power=choices.pick("power", (1, 2)),
        margin=choices.pick("margin", (1, 2)),
    )
    batch, classes = _choose_samples_and_classes(choices)
    call = Call({"x": fill.values((batch, classes)), "label": fill.indices([batch], classes)}, attrs)
    return _add_optional(choices, fill, call, "weight", [classes])


def multi_margin(attrs: Attributes, x: Bounded, label: Array, weight: Bounded | None = None) -> Bounded:
    hinges = fn.relu(attrs.margin - x.take_along_axis(label[:, None], 1) + x)
    terms = hinges if attrs.power == 1 else fn.square(hinges)
    # A kernel may sum over the label's own class too, and then take that term away, with the rounding that this brings.
    losses = (terms.sum(1) - attrs.margin**attrs.power) / x.shape[1]
    if weight is not None:
        losses = losses * weight[label]
    return fn.reduced(losses, attrs.reduction)


def _logits_and_labels(choices: Choices, fill: Fill) -> Call:
    shape = _choose_samples_and_classes(choices)
    inputs = {"x": fill.values(shape), "y": fill.rounded(fill.indices(shape, 2))}
    return Call(inputs, Attributes(reduction=_choose_reduction(choices)), facts={"has_zero": not inputs["x"].all()})


def build_multilabel_soft_margin(choices: Choices, fill: Fill) -> Call:
    call = _logits_and_labels(choices, fill)
    return _add_optional(choices, fill, call, "weight", call.inputs["x"].shape[1:])


def multilabel_soft_margin(attrs: Attributes, x: Bounded, y: Bounded, weight: Bounded | int = 1) -> Bounded:
    losses = binary_cross_entropy_with_logits(attrs, x, y, weight)
    return fn.reduced(losses.mean(1), attrs.reduction)


def build_sigmoid_focal(choices: Choices, fill: Fill) -> Call:
    call = _logits_and_labels(choices, fill)
    call.attributes.alpha = choices.pick("alpha", (0.25, 0.5))
    call.attributes.gamma = choices.pick("gamma", (2.0, 1.0, 3.0))
    return _add_optional(choices, fill, call, "normalizer", [1])


def sigmoid_focal(attrs: Attributes, x: Bounded, y: Bounded, normalizer: Bounded | int = 1) -> Bounded:
    probability = fn.sigmoid(x)
    of_the_label = probability * y + (1 - probability) * (1 - y)
    balance = attrs.alpha * y + (1 - attrs.alpha) * (1 - y)
    losses = balance * fn.power(1 - of_the_label, attrs.gamma) * binary_cross_entropy_with_logits(attrs, x, y)
    return fn.reduced(losses / normalizer, attrs.reduction)


def build_label_smooth(choices: Choices, fill: Fill) -> Call:
    batch, classes = _choose_samples_and_classes(choices)
    attrs = Attributes(smoothing=choices.pick("smoothing", (0.125, 0.5)))
    call = Call({"x": fill.between((batch, classes), 0, 1)}, attrs)
    return _add_optional(choices, fill, call, "prior", (1, classes))


def label_smooth(attrs: Attributes, x: Bounded, prior: Bounded | None = None) -> Bounded:
    distribution = Bounded.constant(1) / x.shape[-1] if prior is None else prior
    return (1 - attrs.smoothing) * x + attrs.smoothing * distribution


def build_dice(choices: Choices, fill: Fill) -> Call:
    """`x` holds a probability for each class of each pixel."""
    batch, classes = _choose_samples_and_classes(choices)
    pixels = (batch, choices.size("size_w", 1, 5, (17,)))
    inputs = {"x": fill.between((*pixels, classes), 0.05, 0.95), "label": fill.indices((*pixels, 1), classes)}
    return Call(inputs, Attributes(eps=EPSILON))


def dice(attrs: Attributes, x: Bounded, label: Array) -> Bounded:
    overlap = x.take_along_axis(label, 2).sum((1, 2))
    areas = x.sum((1, 2)) + x.shape[1]
    return (1 - 2 * overlap / (areas + attrs.eps)).mean()


def _loss(name: str, build: Builder, reference: Callable[..., Bounded], dtypes: Sequence[str] = FLOATS) -> Op:
    """Rates, variances, probabilities and binary labels all have their own ranges, so no values are free."""
    return Op(name, name, "losses", build, reference, variants("any_shape"), dtypes=dtypes, has_free_values=False)


OPS = [
    _loss("poisson_nll_loss", build_poisson_nll, poisson_nll),
    _loss("gaussian_nll_loss", build_gaussian_nll, gaussian_nll),
    _loss("multi_margin_loss", build_multi_margin, multi_margin),
    _loss("multilabel_soft_margin_loss", build_multilabel_soft_margin, multilabel_soft_margin),
    _loss("sigmoid_focal_loss", build_sigmoid_focal, sigmoid_focal),
    _loss("label_smooth", build_label_smooth, label_smooth),
    # Paddle alone has this op, and documents it for these dtypes.
    _loss("dice_loss", build_dice, dice, dtypes=("float32", "float64")),
]
