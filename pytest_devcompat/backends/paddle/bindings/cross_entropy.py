"""Softmax and its losses in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

# Documented: with soft labels a sample's loss is scaled by the sum of its labels' weights.
CONVENTIONS = {"soft_labels_weigh_whole_sample": True}


def _loss_options(a: Attributes) -> str:
    return f"{'weight=weight, ' * a.weighted}ignore_index={a.ignore_index}, reduction={a.reduction!r}"


def _entropy_options(a: Attributes) -> str:
    smoothing = f", label_smoothing={a.smoothing}" if a.smoothing else ""
    return f"{_loss_options(a)}, soft_label={a.dense}, axis={a.axis}{smoothing}"


def _without_class_axis(a: Attributes) -> str:
    """Documented: unreduced losses of soft labels keep the class axis, with size 1."""
    return f".squeeze({a.axis})" if a.reduction == "none" and (a.dense or a.smoothing) else ""


def cross_entropy(a: Attributes) -> str:
    return f"F.cross_entropy(x, label, {_entropy_options(a)}){_without_class_axis(a)}"


def cross_entropy_layer(a: Attributes) -> Code:
    return Code(
        f"return layer(x, label){_without_class_axis(a)}", f"layer = nn.CrossEntropyLoss({_entropy_options(a)})"
    )


def softmax_with_cross_entropy(a: Attributes) -> str:
    label = "label" if a.dense else f"label.unsqueeze({a.axis})"
    options = f"soft_label={a.dense}, ignore_index={a.ignore_index}, axis={a.axis}"
    return f"F.softmax_with_cross_entropy(x, {label}, {options}).squeeze({a.axis})"


BINDINGS = [
    Binding("softmax", "paddle.nn.functional.softmax", lambda a: f"F.softmax(x, {a.axis})"),
    Binding("log_softmax", "paddle.nn.functional.log_softmax", lambda a: f"F.log_softmax(x, {a.axis})"),
    Binding("cross_entropy", "paddle.nn.functional.cross_entropy", cross_entropy, conventions=CONVENTIONS),
    Binding("cross_entropy", "paddle.nn.CrossEntropyLoss", cross_entropy_layer, "layer", conventions=CONVENTIONS),
    Binding(
        "cross_entropy",
        "paddle.nn.functional.softmax_with_cross_entropy",
        softmax_with_cross_entropy,
        "with_logits",
        limits={"reduction": "none", "weighted": False, "label_smoothing": 0.0},
    ),
    Binding("nll_loss", "paddle.nn.functional.nll_loss", lambda a: f"F.nll_loss(x, label, {_loss_options(a)})"),
]
