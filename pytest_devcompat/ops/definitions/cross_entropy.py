"""Cross entropy and negative log likelihood, with sparse or dense labels, in or out of range."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, any_value, at_least
from pytest_devcompat.ops.common import AXES, call_of_one_input, choose_channels_last, image_shape
from pytest_devcompat.ops.definitions.softmax import choose_logits, log_probabilities, logit_spread
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

LABEL_DTYPES = ("int64", "int32", "int16", "int8", "uint8")
DEFAULT_IGNORE_INDEX = -100
IGNORE_INDICES = (DEFAULT_IGNORE_INDEX, 255, -1, 0)
IGNORED_SHARES = {"none": 0, "some": 0.3, "most": 0.9, "all": 1}
VALID_EDGES = ("first_class", "last_class")
INVALID_EDGES = ("class_count", "far_above", "negative")
VOTES = 16
"""Dense labels are multiples of 1 / VOTES, so that those of each sample add up to exactly 1 in every dtype."""


# Cases


def build(choices: Choices, fill: Fill, takes_logits: bool) -> Call:
    """Cross entropy takes logits. Negative log likelihood takes log probabilities, and has fewer options."""
    attrs = Attributes(ignore_index=DEFAULT_IGNORE_INDEX, ignores=False, smoothing=0.0, dense=False)
    if takes_logits:
        attrs.dense = choices.pick("labels", ("sparse", "dense")) == "dense"
    shape = _choose_shape(choices, attrs, may_have_channels_last=takes_logits)
    attrs.reduction = choices.pick("reduction", ("mean", "sum", "none"))
    x = choose_logits(choices, fill, shape) if takes_logits else -fill.positive(shape)
    call = call_of_one_input(choices, x, attrs)
    if attrs.dense:
        call.inputs["label"] = _dense_labels(fill, attrs)
    else:
        _add_sparse_labels(choices, fill, call)
    attrs.weighted = choices.flag("weighted")
    if attrs.weighted:
        call.inputs["weight"] = fill.positive([attrs.classes])
    if takes_logits:
        attrs.smoothing = choices.pick("label_smoothing", (0.0, 0.125, 0.5))
        call.facts = {**call.facts, **_facts_of_logits(x, attrs.axis)}
    attrs.weighs_whole_sample = choices.convention("soft_labels_weigh_whole_sample", False)
    return call


def _choose_shape(choices: Choices, attrs: Attributes, may_have_channels_last: bool) -> tuple[int, ...]:
    """The shape of the input. `attrs.axis` is the axis of its classes."""
    spatial_axes = AXES[choices.pick("spatial_axes", (0, 2, 1, 3))]
    if choices.flag("empty_batch"):
        attrs.batch = 0
    elif spatial_axes:
        attrs.batch = choices.size("batch", 1, 3)
    else:
        attrs.batch = choices.size("batch", 1, 8, VECTOR_EDGES)
    attrs.classes = choices.size("classes", 1, 6, (16, 17, 21, 32, 33, 65))
    sizes = [choices.size(f"size_{axis}", 1, 4) for axis in spatial_axes]
    channels_last = False
    if may_have_channels_last and spatial_axes:
        channels_last = choose_channels_last(choices)
    attrs.axis = -1 if channels_last else 1
    attrs.label_shape = (attrs.batch, *sizes)
    return image_shape(attrs.batch, attrs.classes, sizes, channels_last)


def _dense_labels(fill: Fill, attrs: Attributes) -> Array:
    """Each sample gets some votes for random classes, and its label is the share of the votes for each class."""
    vote_count = 1 if fill.integers else VOTES
    votes = fill.indices((*attrs.label_shape, vote_count, 1), attrs.classes)
    shares = (votes == np.arange(attrs.classes)).mean(-2)
    return fill.rounded(np.moveaxis(shares, -1, attrs.axis))


def _add_sparse_labels(choices: Choices, fill: Fill, call: Call) -> None:
    attrs = call.attributes
    dtype = choices.pick("label_dtype", ("usual", *LABEL_DTYPES))
    if dtype == "usual":
        # This is the dtype that the framework's own examples use.
        dtype = choices.convention("label_dtype", "int64")
    limits = np.iinfo(dtype)
    labels = fill.indices(attrs.label_shape, attrs.classes, dtype)
    call.inputs["label"] = labels

    ignored_share = IGNORED_SHARES[choices.pick("ignored", tuple(IGNORED_SHARES))]
    if ignored_share > 0:
        attrs.ignores = True
        fitting = [index for index in IGNORE_INDICES if limits.min <= index <= limits.max]
        attrs.ignore_index = choices.pick("ignore_index", fitting)
        labels[fill.mask(attrs.label_shape, ignored_share)] = attrs.ignore_index
    elif limits.bits >= 32 and attrs.batch > 0:
        _put_labels_at_edge(choices, fill, call)
    ignored_count = int((labels.astype(np.int64) == attrs.ignore_index).sum())
    call.facts = {"ignored_labels": ignored_count, "counted_labels": labels.size - ignored_count}


def _put_labels_at_edge(choices: Choices, fill: Fill, call: Call) -> None:
    """Moves some labels to an end of their range, or beyond it, if the case asks for that."""
    edge = choices.pick("label", ("any_class", *VALID_EDGES, *INVALID_EDGES))
    if edge == "any_class":
        return
    labels = call.inputs["label"]
    classes = call.attributes.classes
    edge_label = _choose_edge_label(choices, edge, classes)
    labels[fill.mask(labels.shape, 0.2)] = edge_label
    if edge in INVALID_EDGES:
        call.invalid = f"label {edge_label} with {classes} classes"
        call.repair = {"label": "any_class"}


def _choose_edge_label(choices: Choices, edge: str, classes: int) -> int:
    if edge == "far_above":
        return choices.pick("bad_label", (254, 100_000, 2**30))
    if edge == "negative":
        return choices.pick("bad_label", (-1, -2, -99, -(2**30)))
    fixed_labels = {"first_class": 0, "last_class": classes - 1, "class_count": classes}
    return fixed_labels[edge]


def _facts_of_logits(logits: Array, axis: int) -> dict[str, float]:
    gaps = logits.max(axis, keepdims=True).astype(np.float64) - logits
    return {"logit_spread": logit_spread(logits, axis), "sum_of_logit_gaps": float(gaps.sum())}


# References


def nll_loss(attrs: Attributes, x: Bounded, label: Bounded | Array, weight: Bounded | None = None) -> Bounded:
    """The loss of a sample is minus the sum, over the classes, of weight * target * log probability.

    A sparse label stands for a target that is 1 at its class and 0 elsewhere, so this one formula covers every form.
    """
    class_weight = Bounded.constant(np.ones(attrs.classes)) if weight is None else weight
    if isinstance(label, Bounded):
        counted = np.ones(attrs.label_shape, bool)
        unsmoothed = label.move_axis(attrs.axis, -1)
    else:
        counted = label.astype(np.int64) != attrs.ignore_index
        unsmoothed = Bounded.constant(label[..., None] == np.arange(attrs.classes))
    target = unsmoothed
    if attrs.smoothing:
        target = unsmoothed * (1 - attrs.smoothing) + attrs.smoothing / attrs.classes
    terms = target * x.move_axis(attrs.axis, -1)

    if attrs.weighs_whole_sample:
        # Some frameworks do not weigh each class's term. They weigh the whole sample by its classes' average weight.
        sample_weight = (target * class_weight).sum(-1)
        losses = -(terms.sum(-1) * sample_weight).where(counted)
    else:
        sample_weight = Bounded.constant(counted) if attrs.dense else (unsmoothed * class_weight).sum(-1)
        losses = -(terms * class_weight).sum(-1).where(counted)
    if attrs.reduction == "mean":
        return _weighted_mean(losses, sample_weight, counted)
    return fn.reduced(losses, attrs.reduction)


def _weighted_mean(losses: Bounded, sample_weight: Bounded, counted: Array) -> Bounded:
    total = losses.sum()
    if counted.any():
        return total / sample_weight.where(counted).sum()
    # The mean over no labels is 0 in Paddle and NaN in PyTorch.
    total.may_be_nan = True
    return total


def cross_entropy(attrs: Attributes, x: Bounded, label: Bounded | Array, weight: Bounded | None = None) -> Bounded:
    return nll_loss(attrs, log_probabilities(x, attrs.axis), label, weight)


# Ops

_ORDINARY: dict[str, Any] = {"empty_batch": False, "label": "any_class", "label_dtype": "usual", "logit_scale": 1}
_PLAIN = _ORDINARY | {
    "labels": "sparse",
    "spatial_axes": 0,
    "strided": False,
    "weighted": False,
    "ignored": "none",
    "label_smoothing": 0.0,
}


def _variants(takes_logits: bool) -> tuple[Variant, ...]:
    segmentation = _PLAIN | {"spatial_axes": 2, "ignored": ("none", "some"), "ignore_index": 255}
    listed = [
        Variant("segmentation", segmentation),
        Variant("segmentation_uint8", segmentation | {"label_dtype": "uint8"}),
    ]
    for dtype in LABEL_DTYPES:
        listed.append(Variant(f"sparse_{dtype}", _PLAIN | {"label_dtype": dtype}))
    listed.append(Variant("ignored_labels", _PLAIN | {"ignored": ("some", "most", "all")}))
    listed.append(Variant("class_weights", _PLAIN | {"weighted": True}))
    if takes_logits:
        listed += [
            Variant("dense", _PLAIN | {"labels": "dense"}),
            Variant("smoothing", _PLAIN | {"labels": any_value, "label_smoothing": (0.125, 0.5)}),
            Variant("large_logits", _PLAIN | {"labels": any_value, "logit_scale": 40, "classes": at_least(2)}),
        ]
    listed.append(Variant("empty_batch", _PLAIN | {"empty_batch": True}))
    listed.append(Variant("combined", _ORDINARY))
    for edge in (*VALID_EDGES, *INVALID_EDGES):
        listed.append(Variant(f"label_{edge}", _PLAIN | {"label": edge, "weighted": any_value}, suite="label_ranges"))
    ignore_value = _PLAIN | {"ignored": "some", "ignore_index": (DEFAULT_IGNORE_INDEX, 255), "weighted": any_value}
    listed.append(Variant("label_ignore_value", ignore_value, suite="label_ranges"))
    return tuple(listed)


OPS = [
    Op(
        "cross_entropy",
        title="softmax cross entropy",
        suite="cross_entropy",
        build=partial(build, takes_logits=True),
        reference=cross_entropy,
        variants=_variants(takes_logits=True),
        smoke_dtypes=("float32", "float16"),
        compiled_by_default=True,
    ),
    Op(
        "nll_loss",
        title="negative log likelihood",
        suite="cross_entropy",
        build=partial(build, takes_logits=False),
        reference=nll_loss,
        variants=_variants(takes_logits=False),
        smoke_dtypes=("float32", "float16"),
    ),
]
