"""Small pieces of source text, and limits, that the bindings of several frameworks share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_devcompat.ops.record import Attributes


def call(function: str, arguments: Sequence[str]) -> str:
    """For example, `call("F.elu", ["x", "alpha=2"])` gives "F.elu(x, alpha=2)"."""
    return f"{function}({', '.join(arguments)})"


def two_draws(stack: str, draw: str) -> str:
    """Returns two draws of a random op, stacked, so that the judge can see whether they differ."""
    return f"{stack}([{draw}, {draw}])"


def class_loss_options(attrs: Attributes) -> list[str]:
    """Returns the arguments of `cross_entropy` and `nll_loss` that have the same names in every framework."""
    options = []
    if attrs.weighted:
        options.append("weight=weight")
    options.append(f"ignore_index={attrs.ignore_index}")
    options.append(f"reduction={attrs.reduction!r}")
    return options


def label_smoothing_option(attrs: Attributes) -> list[str]:
    """Returns the argument only if the case needs it, because older releases do not have it."""
    if attrs.smoothing:
        return [f"label_smoothing={attrs.smoothing}"]
    return []


def convolution_padding(attrs: Attributes) -> str:
    """Returns the `padding` argument as PyTorch takes it: a size for each axis, "same" or "valid"."""
    if attrs.padding_mode == "explicit":
        return repr(attrs.padding)
    return repr(attrs.padding_mode)


def initial_state(attrs: Attributes) -> str:
    """Returns the argument that gives a recurrent layer its first state."""
    if not attrs.has_state:
        return "None"
    if attrs.cell == "lstm":
        return "(hidden, memory)"
    return "hidden"


def return_recurrent_results(attrs: Attributes) -> str:
    """Returns the last statement of a recurrent layer's binding. The last state of an LSTM has two parts."""
    if attrs.cell == "lstm":
        return "return outputs, last[0], last[1]"
    return "return outputs, last"


def recurrent_body(attrs: Attributes) -> str:
    """Returns the call of a recurrent layer that takes the lengths of the sequences as its third argument."""
    lengths = "lengths" if attrs.has_lengths else "None"
    return f"outputs, last = layer(x, {initial_state(attrs)}, {lengths})\n{return_recurrent_results(attrs)}"


def on_every_axis(choice: str, value: int) -> dict[str, Any]:
    """Returns limits that fix a choice for depth, height and width, such as `{"dilation_d": 1, ...}`."""
    return {f"{choice}_{axis}": value for axis in "dhw"}


def same_padding_is_not_counted(count_include_pad: bool, chosen: Mapping[str, Any]) -> bool:
    """The limit of an average pooling that always leaves "same" padding out of its divisor."""
    return not (count_include_pad and chosen["padding"] == "same")
