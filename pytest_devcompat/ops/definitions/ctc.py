"""The loss of connectionist temporal classification (CTC)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import OUT_OF_RANGE, spoil_index, variants
from pytest_devcompat.ops.definitions.softmax import log_probabilities
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 3)
    classes = choices.size("classes", 2, 5, (17, 37))
    longest = choices.size("longest_label", 1, 3)
    # A blank must stand between two equal labels, so this many steps are enough for any label.
    fewest_steps = 2 * longest - 1
    steps = choices.size("steps", fewest_steps, fewest_steps + 3)
    attrs = Attributes(blank=classes - 1 if choices.flag("blank_is_last") else 0)
    # A sum of logarithms with only 8 bits would leave nothing of the gradient, so no kernel may keep it in bfloat16.
    attrs.needs_wider_sums = fill.dtype.name == "bfloat16"
    empty_labels = choices.pick("empty_labels", ("none", "some", "all"))
    # The mean divides by the length of each label, and frameworks differ where that length is 0.
    reductions = ("none", "sum", "mean") if empty_labels == "none" else ("none", "sum")
    attrs.reduction = choices.pick("reduction", reductions)

    label_lengths = _choose_label_lengths(choices, fill, batch, longest, empty_labels)
    lengths = np.full(batch, steps, np.int64)
    if choices.flag("uneven_steps"):
        lengths = np.maximum(fill.indices([batch], steps) + 1, fewest_steps)
    x = fill.values((steps, batch, classes))
    label = fill.indices((batch, longest), classes - 1, "int32")
    if attrs.blank == 0:
        label += 1
    call = Call({"x": x, "label": label, "lengths": lengths, "label_lengths": label_lengths}, attrs)
    return spoil_index(choices, fill, call, "label", size=classes, lowest=0)


def _choose_label_lengths(choices: Choices, fill: Fill, batch: int, longest: int, empty_labels: str) -> Array:
    lengths = np.full(batch, longest, np.int64)
    if choices.flag("uneven_labels"):
        lengths = fill.indices([batch], longest) + 1
        lengths[0] = longest
    if empty_labels == "some":
        lengths[1:] = 0
    elif empty_labels == "all":
        lengths[:] = 0
    return lengths


def ctc_loss(attrs: Attributes, x: Bounded, label: Array, lengths: Array, label_lengths: Array) -> Bounded:
    """Minus the logarithm of the total probability of all paths that spell the label. `x` holds logits.

    The states of a path are the label with a blank before and after each letter: "ab" gives "-a-b-". The forward
    recursion computes, for each step, the probability of being in each state.
    """
    steps, batch, classes = x.shape
    states = np.full((batch, 2 * label.shape[1] + 1), attrs.blank)
    states[:, 1::2] = label % classes
    state_numbers = np.arange(states.shape[1])
    samples = np.arange(batch)
    emitted = _probabilities(attrs, x)[:, samples[:, None], states]
    transitions = _transitions(states)

    # A path starts at the first blank or the first letter, and ends at the last letter or the last blank.
    forward = [emitted[0].where(state_numbers < 2)]
    for step in range(1, steps):
        arrived = (forward[-1].reshape((batch, 1, -1)) @ transitions).reshape(states.shape)
        forward.append(arrived * emitted[step])
    last_blank = 2 * label_lengths[:, None]
    is_end = (state_numbers == last_blank) | (state_numbers == last_blank - 1)
    at_last_step = stack(forward)[lengths - 1, samples]
    losses = -at_last_step.where(is_end).sum(-1).log()
    if attrs.reduction == "mean":
        losses = losses / label_lengths
    return fn.reduced(losses, attrs.reduction)


def _probabilities(attrs: Attributes, logits: Bounded) -> Bounded:
    logs = log_probabilities(logits, -1)
    # Kernels add logarithms where we multiply probabilities. Each of their sums is rounded at the size of the loss.
    loss_size = np.abs(logs.value).mean(-1, keepdims=True).sum(0)
    extra_variance = 0 if attrs.needs_wider_sums else None
    return logs.allowing(loss_size, extra_variance).exp()


def _transitions(states: Array) -> Array:
    """For each sample, a matrix that has a 1 where a path can go from one state to another.

    A path can stay, or go to the next state. It can also skip a blank that stands between two different letters.
    """
    count = states.shape[1]
    stay = np.eye(count)
    advance = np.eye(count, k=1)
    differs_from_two_before = states != np.roll(states, 2, axis=1)
    skip = np.where(differs_from_two_before[:, None, :], np.eye(count, k=2), 0.0)
    return stay + advance + skip


# With labels of uneven length, a bad index could lie beyond the end of its label, where no kernel reads it.
_BAD_LABELS = [replace(variant, pins={**variant.pins, "uneven_labels": False}) for variant in OUT_OF_RANGE]
_VARIANTS = variants(
    "any_lengths",
    Variant("empty_labels", {"empty_labels": ("some", "all")}, dtypes=("float32",)),
    *_BAD_LABELS,
    base={"empty_labels": "none"},
)

OPS = [Op("ctc_loss", "CTC loss", "losses", build, ctc_loss, _VARIANTS)]
