"""Connectionist temporal classification."""

from __future__ import annotations

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import OUT_OF_RANGE, spoil_index, variants
from pytest_devcompat.ops.definitions.softmax import log_probabilities
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build(c: Choices, fill: Fill) -> Call:
    batch, classes, longest = c.size("batch", 1, 3), c.size("classes", 2, 5, (17, 37)), c.size("longest_label", 1, 3)
    # A blank may have to stand between any two labels.
    steps = c.size("steps", 2 * longest - 1, 2 * longest + 2)
    a = Attributes(blank=classes - 1 if c.flag("blank_is_last") else 0)
    # With 8 bits a sum of logarithms would leave nothing of the gradient, so no kernel may keep it in bfloat16.
    a.needs_wider_sums = fill.dtype.name == "bfloat16"
    empty = c.pick("empty_labels", ("none", "some", "all"))
    # The mean divides by each label's length, and frameworks differ where that is 0.
    a.reduction = c.pick("reduction", ("none", "sum") if empty != "none" else ("none", "sum", "mean"))
    label_lengths = fill.indices([batch], longest) + 1 if c.flag("uneven_labels") else np.full(batch, longest)
    label_lengths[0] = longest
    label_lengths[{"none": batch, "some": 1, "all": 0}[empty] :] = 0
    lengths = (
        np.maximum(fill.indices([batch], steps) + 1, 2 * longest - 1)
        if c.flag("uneven_steps")
        else np.full(batch, steps)
    )
    inputs = {
        "x": fill.values((steps, batch, classes)),
        "label": fill.indices((batch, longest), classes - 1, "int32") + np.int32(a.blank == 0),
        "lengths": lengths.astype(np.int64),
        "label_lengths": label_lengths.astype(np.int64),
    }
    return spoil_index(c, fill, Call(inputs, a), "label", classes, 0)


def ctc_loss(a: Attributes, x: Bounded, label: Array, lengths: Array, label_lengths: Array) -> Bounded:
    """Takes logits. Sums the probability of every path, by the forward recursion."""
    steps, batch, classes = x.shape
    states = np.full((batch, 2 * label.shape[1] + 1), a.blank)
    states[:, 1::2] = label % classes
    place, rows = np.arange(states.shape[1]), np.arange(batch)[:, None]
    moves = np.eye(len(place)) + np.eye(len(place), k=1)
    moves = moves + np.eye(len(place), k=2) * (states != np.roll(states, 2, 1))[:, None, :]
    logs = log_probabilities(x, -1)
    # Kernels add logarithms, and each sum is rounded at the size of the whole loss.
    whole_loss = np.abs(logs.value).mean(-1, keepdims=True).sum(0)
    emitted = logs.allowing(whole_loss, 0 if a.needs_wider_sums else None).exp()[:, rows, states]
    reached = [emitted[0].where(place < 2)]
    for step in range(1, steps):
        reached.append((reached[-1].reshape((batch, 1, -1)) @ moves).reshape(states.shape) * emitted[step])
    ends = (place == 2 * label_lengths[:, None]) | (place == 2 * label_lengths[:, None] - 1)
    losses = -stack(reached)[lengths - 1, np.arange(batch)].where(ends).sum(-1).log()
    return (
        losses if a.reduction == "none" else losses.sum() if a.reduction == "sum" else (losses / label_lengths).mean()
    )


_VARIANTS = variants(
    "any_lengths",
    Variant("empty_labels", {"empty_labels": ("some", "all")}, dtypes=("float32",)),
    *(Variant(edge.name, {**edge.pins, "uneven_labels": False}, edge.suite, edge.dtypes) for edge in OUT_OF_RANGE),
    base={"empty_labels": "none"},
)

OPS = [Op("ctc_loss", "CTC loss", "losses", build, ctc_loss, _VARIANTS)]
