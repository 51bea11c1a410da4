"""RNN, GRU and LSTM layers: stacked, in both directions, and over sequences of unequal length."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, concatenate, select, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

FORWARD = ""
REVERSE = "_reverse"
"""The names of the weights of the reverse direction end with this."""
NARROW_LAYER = 7
"""A layer up to this width may have larger weights, and still does not saturate its gates."""

State = tuple[Bounded, ...]
"""The hidden state. For an LSTM, the memory (its cell state) follows."""
Gates = list[Bounded]
"""The weighted sum of each gate, in PyTorch's order."""


# Cells. Each takes the gates' sums over the input, their sums over the hidden state, and the state.


def _rnn_step(from_input: Gates, from_hidden: Gates, state: State) -> State:
    return (fn.tanh(from_input[0] + from_hidden[0]),)


def _gru_step(from_input: Gates, from_hidden: Gates, state: State) -> State:
    (hidden,) = state
    reset = fn.sigmoid(from_input[0] + from_hidden[0])
    update = fn.sigmoid(from_input[1] + from_hidden[1])
    candidate = fn.tanh(from_input[2] + reset * from_hidden[2])
    return (candidate + update * (hidden - candidate),)


def _lstm_step(from_input: Gates, from_hidden: Gates, state: State) -> State:
    _, memory = state
    input_gate = fn.sigmoid(from_input[0] + from_hidden[0])
    forget_gate = fn.sigmoid(from_input[1] + from_hidden[1])
    candidate = fn.tanh(from_input[2] + from_hidden[2])
    output_gate = fn.sigmoid(from_input[3] + from_hidden[3])
    memory = forget_gate * memory + input_gate * candidate
    return output_gate * fn.tanh(memory), memory


@dataclass(frozen=True)
class Cell:
    gate_count: int
    state_names: tuple[str, ...]
    step: Callable[[Gates, Gates, State], State]


CELLS = {
    "rnn": Cell(gate_count=1, state_names=("hidden",), step=_rnn_step),
    "gru": Cell(gate_count=3, state_names=("hidden",), step=_gru_step),
    "lstm": Cell(gate_count=4, state_names=("hidden", "memory"), step=_lstm_step),
}


def _directions(attrs: Attributes) -> tuple[str, ...]:
    return (FORWARD, REVERSE) if attrs.bidirectional else (FORWARD,)


# Cases


def build(choices: Choices, fill: Fill, cell: str) -> Call:
    attrs = Attributes(cell=cell)
    attrs.layers = choices.size("layers", 1, 2)
    attrs.bidirectional = choices.flag("bidirectional")
    steps = choices.size("steps", 1, 3)
    batch = choices.size("batch", 1, 3)
    attrs.width = choices.size("width", 1, 4, (17,))
    attrs.hidden = choices.size("hidden", 1, 4, (16,))
    attrs.batch_first = choices.flag("batch_first")
    attrs.has_state = choices.flag("initial_state")
    attrs.has_lengths = choices.flag("lengths")

    shape = (batch, steps, attrs.width) if attrs.batch_first else (steps, batch, attrs.width)
    inputs = {"x": fill.values(shape)}
    if attrs.has_state:
        state_shape = (attrs.layers * len(_directions(attrs)), batch, attrs.hidden)
        for name in CELLS[cell].state_names:
            inputs[name] = fill.values(state_shape, 0.25)
    inputs |= make_weights(attrs, fill)
    trainable = tuple(inputs)
    if attrs.has_lengths:
        # The first sequence has the full length, so that no framework cuts the output short.
        other_lengths = fill.indices([batch - 1], steps) + 1
        inputs["lengths"] = np.append(steps, other_lengths).astype(np.int32)
    return Call(inputs, attrs, trainable)


def make_weights(attrs: Attributes, fill: Fill) -> dict[str, Array]:
    """The weights by PyTorch's names, which Paddle and MindSpore share. It also lists the names in `attrs.weights`."""
    weights = {}
    rows = CELLS[attrs.cell].gate_count * attrs.hidden
    for layer in range(attrs.layers):
        input_width = attrs.width if layer == 0 else attrs.hidden * len(_directions(attrs))
        is_narrow = max(attrs.hidden, input_width) <= NARROW_LAYER
        scale = 2.0**-2 if is_narrow and not fill.integers else 2.0**-4
        for direction in _directions(attrs):
            suffix = f"l{layer}{direction}"
            weights[f"weight_ih_{suffix}"] = fill.values((rows, input_width), scale)
            weights[f"weight_hh_{suffix}"] = fill.values((rows, attrs.hidden), scale)
            weights[f"bias_ih_{suffix}"] = fill.values((rows,), scale)
            weights[f"bias_hh_{suffix}"] = fill.values((rows,), scale)
    attrs.weights = list(weights)
    return weights


# The reference


def recurrent(
    attrs: Attributes,
    x: Bounded,
    hidden: Bounded | None = None,
    memory: Bounded | None = None,
    lengths: Array | None = None,
    **weights: Bounded,
) -> tuple[Bounded, ...]:
    """The outputs of the last layer, and then each part of the final state."""
    if attrs.batch_first:
        x = x.move_axis(0, 1)
    part_count = len(CELLS[attrs.cell].state_names)
    initial_parts = (hidden, memory)[:part_count]
    zeros = Bounded.constant(np.zeros((x.shape[1], attrs.hidden)))
    final_states: list[State] = []
    for layer in range(attrs.layers):
        outputs = []
        for direction in _directions(attrs):
            # The initial state has a row for each direction of each layer.
            row = len(final_states)
            state = tuple(zeros if part is None else part[row] for part in initial_parts)
            output, state = _run_layer(attrs, x, state, weights, f"l{layer}{direction}", lengths)
            outputs.append(output)
            final_states.append(state)
        x = concatenate(outputs, -1)
    if attrs.batch_first:
        x = x.move_axis(0, 1)
    final_parts = [stack(rows) for rows in zip(*final_states, strict=True)]
    return (x, *final_parts)


def _run_layer(
    attrs: Attributes, x: Bounded, state: State, weights: Mapping[str, Bounded], suffix: str, lengths: Array | None
) -> tuple[Bounded, State]:
    """Runs one layer in one direction. Beyond its length, a sequence keeps its state and its outputs are zeros."""
    cell = CELLS[attrs.cell]
    from_inputs = x @ weights[f"weight_ih_{suffix}"].move_axis(0, 1) + weights[f"bias_ih_{suffix}"]
    hidden_weight = weights[f"weight_hh_{suffix}"].move_axis(0, 1)
    gate_columns = [slice(gate * attrs.hidden, (gate + 1) * attrs.hidden) for gate in range(cell.gate_count)]
    steps = range(x.shape[0])
    outputs = {}
    for step in reversed(steps) if suffix.endswith(REVERSE) else steps:
        from_hidden = state[0] @ hidden_weight + weights[f"bias_hh_{suffix}"]
        input_gates = [from_inputs[step, :, columns] for columns in gate_columns]
        hidden_gates = [from_hidden[:, columns] for columns in gate_columns]
        new_state = cell.step(input_gates, hidden_gates, state)
        if lengths is None:
            outputs[step] = new_state[0]
            state = new_state
        else:
            is_running = (step < lengths)[:, None]
            outputs[step] = new_state[0].where(is_running)
            state = tuple(select(is_running, new, old) for new, old in zip(new_state, state, strict=True))
    return stack([outputs[step] for step in steps]), state


# Ops

_VARIANTS = variants(
    Variant("bidirectional", {"bidirectional": True}),
    Variant("one_direction", {"bidirectional": False}, dtypes=("float32",)),
    Variant("unequal_lengths", {"lengths": True}, dtypes=("float32",)),
    base={"lengths": False},
)

OPS = [
    Op("rnn", "the RNN layer", "recurrent", partial(build, cell="rnn"), recurrent, _VARIANTS),
    Op("gru", "the GRU layer", "recurrent", partial(build, cell="gru"), recurrent, _VARIANTS),
    Op("lstm", "the LSTM layer", "recurrent", partial(build, cell="lstm"), recurrent, _VARIANTS),
]
