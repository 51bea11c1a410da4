"""Softmax and the losses in TensorFlow. They give a loss for each sample, and the job reduces those."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES, moved
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.alike("tf.nn.@(x, {axis})", "softmax log_softmax")


def _classes_last(name: str, a: Attributes) -> str:
    return moved(name, len(a.label_shape) + 1, a.axis, -1)


def sparse(a: Attributes) -> str:
    return f"tf.nn.sparse_softmax_cross_entropy_with_logits(label, {_classes_last('x', a)})"


def keras_sparse(a: Attributes) -> str:
    ignoring = f", ignore_class={a.ignore_index}" * a.ignores
    return f"tf.keras.losses.sparse_categorical_crossentropy(label, {_classes_last('x', a)}, True{ignoring})"


def keras_dense(a: Attributes) -> str:
    return (
        "tf.keras.losses.categorical_crossentropy"
        f"({_classes_last('label', a)}, {_classes_last('x', a)}, True, {a.smoothing})"
    )


_PLAIN = {"reduction": "none", "weighted": False, "label_smoothing": 0.0}
_SPARSE, _DENSE = _PLAIN | {"labels": "sparse"}, _PLAIN | {"labels": "dense"}
table.bind(
    "cross_entropy", sparse, "tf.nn.sparse_softmax_cross_entropy_with_logits", limits=_SPARSE | {"ignored": "none"}
)
table.bind("cross_entropy", "tf.nn.softmax_cross_entropy_with_logits(label, x, {axis})", suffix="dense", limits=_DENSE)
table.bind(
    "cross_entropy", keras_sparse, "tf.keras.losses.sparse_categorical_crossentropy", suffix="keras", limits=_SPARSE
)
_SMOOTHED = {name: pin for name, pin in _DENSE.items() if name != "label_smoothing"}
table.bind(
    "cross_entropy", keras_dense, "tf.keras.losses.categorical_crossentropy", suffix="keras_dense", limits=_SMOOTHED
)


_UNREDUCED = {"reduction": "none"}
for call, suffix in (("sigmoid_@(y, x)", ""), ("weighted_@(y, x, pos_weight)", "weighted")):
    source = "tf.nn." + call.replace("@", "cross_entropy_with_logits")
    limits = _UNREDUCED | {"has_weight": False, "has_pos_weight": bool(suffix)}
    table.bind("binary_cross_entropy_with_logits", source, suffix=suffix, limits=limits)
table.bind("mse_loss", "tf.math.squared_difference(x, y)", limits=_UNREDUCED)
table.bind("ctc_loss", "tf.nn.ctc_loss(label, x, label_lengths, lengths, blank_index={blank})", limits=_UNREDUCED)
