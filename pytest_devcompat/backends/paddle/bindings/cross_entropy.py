"""Softmax and its losses in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    class_loss_options,
    label_smoothing_option,
)
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

# Paddle documents that with soft labels a sample's loss is scaled by the sum of its labels' weights.
CONVENTIONS = {"soft_labels_weigh_whole_sample": True}


def _options(attrs: Attributes) -> list[str]:
    options = class_loss_options(attrs)
    options += [f"soft_label={attrs.dense}", f"axis={attrs.axis}"]
    return options + label_smoothing_option(attrs)


def _without_class_axis(losses: str, attrs: Attributes) -> str:
    """Paddle documents that unreduced losses of soft labels keep the class axis, with size 1."""
    has_soft_labels = attrs.dense or attrs.smoothing
    if attrs.reduction == "none" and has_soft_labels:
        return f"{losses}.squeeze({attrs.axis})"
    return losses


def cross_entropy(attrs: Attributes) -> str:
    return _without_class_axis(call("F.cross_entropy", ["x", "label", *_options(attrs)]), attrs)


def cross_entropy_layer(attrs: Attributes) -> Code:
    setup = "layer = " + call("nn.CrossEntropyLoss", _options(attrs))
    return Code("return " + _without_class_axis("layer(x, label)", attrs), setup)


def softmax_with_cross_entropy(attrs: Attributes) -> str:
    label = "label" if attrs.dense else f"label.unsqueeze({attrs.axis})"
    options = f"soft_label={attrs.dense}, ignore_index={attrs.ignore_index}, axis={attrs.axis}"
    return f"F.softmax_with_cross_entropy(x, {label}, {options}).squeeze({attrs.axis})"


def nll_loss(attrs: Attributes) -> str:
    return call("F.nll_loss", ["x", "label", *class_loss_options(attrs)])


table.bind_all(["softmax", "log_softmax"], "F.{name}(x, {axis})")
table.bind("cross_entropy", cross_entropy, "F.cross_entropy", conventions=CONVENTIONS)
table.bind("cross_entropy", cross_entropy_layer, "nn.CrossEntropyLoss", suffix="layer", conventions=CONVENTIONS)
table.bind(
    "cross_entropy",
    softmax_with_cross_entropy,
    "F.softmax_with_cross_entropy",
    suffix="with_logits",
    limits={"reduction": "none", "weighted": False, "label_smoothing": 0.0},
)
table.bind("nll_loss", nll_loss, "F.nll_loss")
