"""Softmax and the losses in TensorFlow. They give a loss for each sample, and leave the reduction to the user."""

from __future__ import annotations

from pytest_devcompat.backends.snippets import (
    call,
)
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES, move_axis
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

UNREDUCED = {"reduction": "none"}
UNWEIGHTED = UNREDUCED | {"weighted": False}
UNSMOOTHED = UNWEIGHTED | {"label_smoothing": 0.0}

table.bind_all(["softmax", "log_softmax"], "tf.nn.{name}(x, {axis})")


def _classes_last(name: str, attrs: Attributes) -> str:
    rank = len(attrs.label_shape) + 1
    return move_axis(name, rank, attrs.axis, -1)


def sparse(attrs: Attributes) -> str:
    return call("tf.nn.sparse_softmax_cross_entropy_with_logits", ["label", _classes_last("x", attrs)])


def keras_sparse(attrs: Attributes) -> str:
    arguments = ["label", _classes_last("x", attrs), "True"]
    if attrs.ignores:
        arguments.append(f"ignore_class={attrs.ignore_index}")
    return call("tf.keras.losses.sparse_categorical_crossentropy", arguments)


def keras_dense(attrs: Attributes) -> str:
    arguments = [_classes_last("label", attrs), _classes_last("x", attrs), "True", f"{attrs.smoothing}"]
    return call("tf.keras.losses.categorical_crossentropy", arguments)


table.bind(
    "cross_entropy",
    sparse,
    "tf.nn.sparse_softmax_cross_entropy_with_logits",
    limits=UNSMOOTHED | {"labels": "sparse", "ignored": "none"},
)
table.bind(
    "cross_entropy",
    "tf.nn.softmax_cross_entropy_with_logits(label, x, {axis})",
    suffix="dense",
    limits=UNSMOOTHED | {"labels": "dense"},
)
table.bind(
    "cross_entropy",
    keras_sparse,
    "tf.keras.losses.sparse_categorical_crossentropy",
    suffix="keras",
    limits=UNSMOOTHED | {"labels": "sparse"},
)
table.bind(
    "cross_entropy",
    keras_dense,
    "tf.keras.losses.categorical_crossentropy",
    suffix="keras_dense",
    limits=UNWEIGHTED | {"labels": "dense"},
)
table.bind(
    "binary_cross_entropy_with_logits",
    "tf.nn.sigmoid_cross_entropy_with_logits(y, x)",
    limits=UNREDUCED | {"has_weight": False, "has_pos_weight": False},
)
table.bind(
    "binary_cross_entropy_with_logits",
    "tf.nn.weighted_cross_entropy_with_logits(y, x, pos_weight)",
    suffix="weighted",
    limits=UNREDUCED | {"has_weight": False, "has_pos_weight": True},
)
table.bind("mse_loss", "tf.math.squared_difference(x, y)", limits=UNREDUCED)
table.bind("ctc_loss", "tf.nn.ctc_loss(label, x, label_lengths, lengths, blank_index={blank})", limits=UNREDUCED)
