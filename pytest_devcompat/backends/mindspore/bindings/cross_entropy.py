"""Softmax and its losses in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    class_loss_options,
    label_smoothing_option,
)
from pytest_devcompat.backends.table import CHANNELS_FIRST_ONLY, Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

INT32_LABELS = {"label_dtype": "int32"}


def _options(attrs: Attributes) -> list[str]:
    return class_loss_options(attrs) + label_smoothing_option(attrs)


def class_loss(function: str, attrs: Attributes) -> str:
    return call(function, ["x", "label", *_options(attrs)])


def cross_entropy_layer(attrs: Attributes) -> Code:
    return Code("return layer(x, label)", "layer = " + call("nn.CrossEntropyLoss", _options(attrs)))


def with_logits(attrs: Attributes) -> Code:
    layer = f"nn.SoftmaxCrossEntropyWithLogits(sparse={not attrs.dense}, reduction={attrs.reduction!r})"
    return Code("return layer(x, label)", f"layer = {layer}")


table.bind_all(["softmax", "log_softmax"], "ops.{name}(x, {axis})")
table.bind(
    "cross_entropy",
    partial(class_loss, "ops.cross_entropy"),
    "ops.cross_entropy",
    limits=CHANNELS_FIRST_ONLY,
    conventions=INT32_LABELS,
)
table.bind(
    "cross_entropy",
    cross_entropy_layer,
    "nn.CrossEntropyLoss",
    suffix="layer",
    limits=CHANNELS_FIRST_ONLY,
    conventions=INT32_LABELS,
)
table.bind(
    "cross_entropy",
    with_logits,
    "nn.SoftmaxCrossEntropyWithLogits",
    suffix="with_logits",
    limits={"spatial_axes": 0, "ignored": "none", "weighted": False, "label_smoothing": 0.0},
    conventions=INT32_LABELS,
)
table.bind(
    "cross_entropy",
    partial(class_loss, "ms.mint.nn.functional.cross_entropy"),
    "ms.mint.nn.functional.cross_entropy",
    suffix="mint",
    limits=CHANNELS_FIRST_ONLY,
)
table.bind("nll_loss", partial(class_loss, "ops.nll_loss"), "ops.nll_loss", conventions=INT32_LABELS)
