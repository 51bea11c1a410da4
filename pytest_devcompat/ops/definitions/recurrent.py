"""RNN, GRU and LSTM layers: stacked, in both directions, and over sequences of unequal length."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded, concatenate, select, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
State = tuple[Bounded, ...]


def weights_of(a: Attributes, fill: Fill) -> dict[str, Array]:
    """By PyTorch's names, which Paddle and MindSpore share."""
    weights: dict[str, Array] = {}
    rows = GATES[a.cell] * a.hidden
    for layer, direction in itertools.product(range(a.layers), ("", "_reverse")[: 1 + a.bidirectional]):
        width = a.hidden * (1 + a.bidirectional) if layer else a.width
        shapes = {"weight_ih": (rows, width), "weight_hh": (rows, a.hidden), "bias_ih": (rows,), "bias_hh": (rows,)}
        scale = 2.0**-2 if max(a.hidden, width) < 8 and not fill.integers else 2.0**-4
        weights |= {f"{name}_l{layer}{direction}": fill.values(shape, scale) for name, shape in shapes.items()}
    a.weights = list(weights)
    return weights


def build(c: Choices, fill: Fill, cell: str) -> Call:
    a = Attributes(cell=cell, layers=c.size("layers", 1, 2), bidirectional=c.flag("bidirectional"))
    steps, batch = c.size("steps", 1, 3), c.size("batch", 1, 3)
    a.width, a.hidden = c.size("width", 1, 4, (17,)), c.size("hidden", 1, 4, (16,))
    a.batch_first, a.has_state, a.has_lengths = c.flag("batch_first"), c.flag("initial_state"), c.flag("lengths")
    inputs = {"x": fill.values((batch, steps, a.width) if a.batch_first else (steps, batch, a.width))}
    for name in ("hidden", "memory")[: a.has_state * (1 + (cell == "lstm"))]:
        inputs[name] = fill.values((a.layers * (1 + a.bidirectional), batch, a.hidden), 0.25)
    inputs |= weights_of(a, fill)
    call = Call(inputs, a, tuple(inputs))
    if a.has_lengths:
        inputs["lengths"] = np.append(steps, fill.indices([batch - 1], steps) + 1).astype(np.int32)
    return call


def _rnn_step(given: Callable[[int], Bounded], kept: Callable[[int], Bounded], state: State) -> State:
    return (f.tanh(given(0) + kept(0)),)


def _gru_step(given: Callable[[int], Bounded], kept: Callable[[int], Bounded], state: State) -> State:
    reset, update = (f.sigmoid(given(gate) + kept(gate)) for gate in (0, 1))
    fresh = f.tanh(given(2) + reset * kept(2))
    return (fresh + update * (state[0] - fresh),)


def _lstm_step(given: Callable[[int], Bounded], kept: Callable[[int], Bounded], state: State) -> State:
    entry, forget, output = (f.sigmoid(given(gate) + kept(gate)) for gate in (0, 1, 3))
    memory = forget * state[1] + entry * f.tanh(given(2) + kept(2))
    return output * f.tanh(memory), memory


def _sweep(
    a: Attributes, x: Bounded, state: State, weights: Mapping[str, Bounded], name: str, lengths: Array | None
) -> tuple[Bounded, State]:
    """One layer in one direction. Beyond its length a sequence keeps its state, and gives zeros."""
    step_of = {"rnn": _rnn_step, "gru": _gru_step, "lstm": _lstm_step}[a.cell]
    given = x @ weights[f"weight_ih_{name}"].move_axis(0, 1) + weights[f"bias_ih_{name}"]
    recurrent, outputs = weights[f"weight_hh_{name}"].move_axis(0, 1), {}
    for step in range(x.shape[0])[:: -1 if name.endswith("reverse") else 1]:
        kept = state[0] @ recurrent + weights[f"bias_hh_{name}"]
        new = step_of(partial(_gate, a, given, (step,)), partial(_gate, a, kept, ()), state)
        if lengths is None:
            state, outputs[step] = new, new[0]
        else:
            running = (step < lengths)[:, None]
            state, outputs[step] = tuple(map(partial(select, running), new, state)), new[0].where(running)
    return stack([outputs[step] for step in sorted(outputs)]), state


def _gate(a: Attributes, gates: Bounded, leading: tuple[int, ...], gate: int) -> Bounded:
    return gates[(*leading, slice(None), slice(gate * a.hidden, (gate + 1) * a.hidden))]


def recurrent(
    a: Attributes, x: Bounded, hidden: Any = None, memory: Any = None, lengths: Array | None = None, **weights: Bounded
) -> tuple[Bounded, ...]:
    """The outputs, and each part of the last state."""
    x = x.move_axis(0, 1) if a.batch_first else x
    zeros, last = Bounded.constant(np.zeros((x.shape[1], a.hidden))), list[State]()
    for layer in range(a.layers):
        outputs = []
        for direction in ("", "_reverse")[: 1 + a.bidirectional]:
            state = tuple(part[len(last)] if part else zeros for part in (hidden, memory)[: 1 + (a.cell == "lstm")])
            output, state = _sweep(a, x, state, weights, f"l{layer}{direction}", lengths)
            outputs.append(output)
            last.append(state)
        x = concatenate(outputs, -1)
    return x.move_axis(0, 1) if a.batch_first else x, *map(stack, zip(*last, strict=True))


_VARIANTS = variants(
    Variant("bidirectional", {"bidirectional": True}),
    Variant("one_direction", {"bidirectional": False}, dtypes=("float32",)),
    Variant("unequal_lengths", {"lengths": True}, dtypes=("float32",)),
    base={"lengths": False},
)

OPS = [
    Op(cell, f"the {cell.upper()} layer", "recurrent", partial(build, cell=cell), recurrent, _VARIANTS)
    for cell in GATES
]
