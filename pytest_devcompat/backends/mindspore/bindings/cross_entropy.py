"""Softmax and its losses in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.backends.table import FIRST_ONLY
from pytest_devcompat.ops.record import Attributes

INT32_LABELS = {"label_dtype": "int32"}


def _options(a: Attributes) -> str:
    smoothing = f", label_smoothing={a.smoothing}" if a.smoothing else ""
    return f"{'weight=weight, ' * a.weighted}ignore_index={a.ignore_index}, reduction={a.reduction!r}{smoothing}"


def with_logits(a: Attributes) -> Code:
    layer = f"nn.SoftmaxCrossEntropyWithLogits(sparse={not a.dense}, reduction={a.reduction!r})"
    return Code("return layer(x, label)", f"layer = {layer}")


BINDINGS = [
    Binding("softmax", "mindspore.ops.softmax", lambda a: f"ops.softmax(x, {a.axis})"),
    Binding("log_softmax", "mindspore.ops.log_softmax", lambda a: f"ops.log_softmax(x, {a.axis})"),
    Binding(
        "cross_entropy",
        "mindspore.ops.cross_entropy",
        lambda a: f"ops.cross_entropy(x, label, {_options(a)})",
        limits=FIRST_ONLY,
        conventions=INT32_LABELS,
    ),
    Binding(
        "cross_entropy",
        "mindspore.nn.CrossEntropyLoss",
        lambda a: Code("return layer(x, label)", f"layer = nn.CrossEntropyLoss({_options(a)})"),
        "layer",
        limits=FIRST_ONLY,
        conventions=INT32_LABELS,
    ),
    Binding(
        "cross_entropy",
        "mindspore.nn.SoftmaxCrossEntropyWithLogits",
        with_logits,
        "with_logits",
        limits={"spatial_axes": 0, "ignored": "none", "weighted": False, "label_smoothing": 0.0},
        conventions=INT32_LABELS,
    ),
    Binding(
        "cross_entropy",
        "mindspore.mint.nn.functional.cross_entropy",
        lambda a: f"ms.mint.nn.functional.cross_entropy(x, label, {_options(a)})",
        "mint",
        limits=FIRST_ONLY,
    ),
    Binding(
        "nll_loss",
        "mindspore.ops.nll_loss",
        lambda a: f"ops.nll_loss(x, label, {_options(a)})",
        conventions=INT32_LABELS,
    ),
]
