"""Cross entropy and negative log likelihood, with sparse or dense labels, in or out of range."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, any_value, at_least
from pytest_devcompat.ops.definitions.softmax import choose_logits, log_probabilities, logit_spread
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

LABEL_DTYPES = ("int64", "int32", "int16", "int8", "uint8")
DEFAULT_IGNORE_INDEX = -100
IGNORED_SHARES = {"none": 0, "some": 0.3, "most": 0.9, "all": 1}
VALID_EDGES = ("first_class", "last_class")
INVALID_EDGES = ("class_count", "far_above", "negative")


def _edge_label(c: Choices, edge: str, classes: int) -> int:
    if edge == "far_above":
        return c.pick("bad_label", (254, 100_000, 2**30))
    if edge == "negative":
        return c.pick("bad_label", (-1, -2, -99, -(2**30)))
    return {"first_class": 0, "last_class": classes - 1, "class_count": classes}[edge]


def _sparse_labels(c: Choices, fill: Fill, a: Attributes, call: Call) -> Array:
    # "usual" is the label dtype that the framework's own examples use.
    dtype = c.pick("label_dtype", ("usual", *LABEL_DTYPES))
    dtype = c.convention("label_dtype", "int64") if dtype == "usual" else dtype
    limits = np.iinfo(dtype)
    labels = fill.random.randint(0, a.classes, a.label_shape, dtype=np.int32).astype(dtype)
    share = IGNORED_SHARES[c.pick("ignored", tuple(IGNORED_SHARES))]
    if share:
        a.ignores = True
        a.ignore_index = c.pick("ignore_index", [i for i in (-100, 255, -1, 0) if limits.min <= i <= limits.max])
        labels[fill.mask(a.label_shape, share)] = a.ignore_index
    elif limits.bits >= 32 and a.batch:
        edge = c.pick("label", ("any_class", *VALID_EDGES, *INVALID_EDGES))
        if edge != "any_class":
            labels[fill.mask(a.label_shape, 0.2)] = value = _edge_label(c, edge, a.classes)
            if edge in INVALID_EDGES:
                call.invalid, call.repair = f"label {value} with {a.classes} classes", {"label": "any_class"}
    ignored = labels.astype(np.int64) == a.ignore_index
    call.facts = {"ignored_labels": int(ignored.sum()), "counted_labels": int((~ignored).sum())}
    return labels


def _dense_labels(fill: Fill, a: Attributes) -> Array:
    """Sixteenths, so that each sample sums to exactly 1 in every dtype."""
    votes = fill.random.randint(0, a.classes, (*a.label_shape, 1 if fill.integers else 16, 1), dtype=np.int32)
    return fill.rounded(np.moveaxis((votes == np.arange(a.classes)).mean(-2), -1, a.axis))


def build(c: Choices, fill: Fill, takes_logits: bool) -> Call:
    a = Attributes(ignore_index=DEFAULT_IGNORE_INDEX, smoothing=0.0, axis=1, ignores=False)
    a.dense = takes_logits and c.pick("labels", ("sparse", "dense")) == "dense"
    spatial_axes = c.pick("spatial_axes", (0, 2, 1, 3))
    a.batch = (
        0
        if c.flag("empty_batch")
        else c.size("batch", 1, 8 if not spatial_axes else 3, () if spatial_axes else VECTOR_EDGES)
    )
    a.classes = c.size("classes", 1, 6, (16, 17, 21, 32, 33, 65))
    spatial = [c.size(f"size_{axis}", 1, 4) for axis in "dhw"[3 - spatial_axes :]]
    if takes_logits and spatial and c.pick("layout", ("channels_first", "channels_last")) == "channels_last":
        a.axis = -1
    a.label_shape = (a.batch, *spatial)
    shape = (*a.label_shape, a.classes) if a.axis == -1 else (a.batch, a.classes, *spatial)
    a.reduction = c.pick("reduction", ("mean", "sum", "none"))
    x = choose_logits(c, fill, shape) if takes_logits else -fill.positive(shape)
    call = Call({"x": x}, a, strided=["x"] if c.flag("strided") else [])
    call.inputs["label"] = _dense_labels(fill, a) if a.dense else _sparse_labels(c, fill, a, call)
    a.weighted = c.flag("weighted")
    if a.weighted:
        call.inputs["weight"] = fill.positive([a.classes])
    if takes_logits:
        a.smoothing = c.pick("label_smoothing", (0.0, 0.125, 0.5))
        gaps = x.max(a.axis, keepdims=True).astype(np.float64) - x
        call.facts = {**call.facts, "logit_spread": logit_spread(x, a.axis), "sum_of_logit_gaps": float(gaps.sum())}
    a.weighs_whole_sample = c.convention("soft_labels_weigh_whole_sample", False)
    return call


def nll_loss(a: Attributes, x: Bounded, label: Bounded | Array, weight: Bounded | None = None) -> Bounded:
    """Every form as one: minus the sum over classes of weight * target * log probability."""
    class_weight = weight or Bounded.constant(np.ones(a.classes))
    if isinstance(label, Bounded):
        counted = np.ones(a.label_shape, bool)
        unsmoothed = label.move_axis(a.axis, -1)
    else:
        counted = label.astype(np.int64) != a.ignore_index
        unsmoothed = Bounded.constant(label[..., None] == np.arange(a.classes))
    target = unsmoothed * (1 - a.smoothing) + a.smoothing / a.classes if a.smoothing else unsmoothed
    terms = target * x.move_axis(a.axis, -1)
    if a.weighs_whole_sample:
        sample_weight = (target * class_weight).sum(-1)
        losses = -(terms.sum(-1) * sample_weight).where(counted)
    else:
        sample_weight = Bounded.constant(counted) if a.dense else (unsmoothed * class_weight).sum(-1)
        losses = -(terms * class_weight).sum(-1).where(counted)
    if a.reduction == "none":
        return losses
    total = losses.sum()
    if a.reduction == "sum":
        return total
    # The mean over no labels is 0 in Paddle and NaN in PyTorch.
    total.may_be_nan = not counted.any()
    return total if total.may_be_nan else total / sample_weight.where(counted).sum()


def cross_entropy(a: Attributes, x: Bounded, label: Bounded | Array, weight: Bounded | None = None) -> Bounded:
    return nll_loss(a, log_probabilities(x, a.axis), label, weight)


def variants(takes_logits: bool) -> Iterator[Variant]:
    ordinary: dict[str, Any] = {"empty_batch": False, "label": "any_class", "label_dtype": "usual", "logit_scale": 1}
    plain = ordinary | {"labels": "sparse", "spatial_axes": 0, "strided": False, "weighted": False}
    plain |= {"ignored": "none", "label_smoothing": 0.0}
    images = {"spatial_axes": 2, "ignored": ("none", "some"), "ignore_index": 255}
    yield Variant("segmentation", plain | images)
    yield Variant("segmentation_uint8", plain | images | {"label_dtype": "uint8"})
    for dtype in LABEL_DTYPES:
        yield Variant(f"sparse_{dtype}", plain | {"label_dtype": dtype})
    yield Variant("ignored_labels", plain | {"ignored": ("some", "most", "all")})
    yield Variant("class_weights", plain | {"weighted": True})
    if takes_logits:
        yield Variant("dense", plain | {"labels": "dense"})
        yield Variant("smoothing", plain | {"labels": any_value, "label_smoothing": (0.125, 0.5)})
        yield Variant("large_logits", plain | {"labels": any_value, "logit_scale": 40, "classes": at_least(2)})
    yield Variant("empty_batch", plain | {"empty_batch": True})
    yield Variant("combined", ordinary)
    for edge in (*VALID_EDGES, *INVALID_EDGES):
        yield Variant(f"label_{edge}", plain | {"label": edge, "weighted": any_value}, "label_ranges")
    ignore_value = {"ignored": "some", "ignore_index": (-100, 255), "weighted": any_value}
    yield Variant("label_ignore_value", plain | ignore_value, "label_ranges")


OPS = [
    Op(
        reference.__name__,
        "softmax cross entropy" if takes_logits else "negative log likelihood",
        "cross_entropy",
        partial(build, takes_logits=takes_logits),
        reference,
        tuple(variants(takes_logits)),
        smoke_dtypes=("float32", "float16"),
        compiled_by_default=takes_logits,
    )
    for reference, takes_logits in ((cross_entropy, True), (nll_loss, False))
]
