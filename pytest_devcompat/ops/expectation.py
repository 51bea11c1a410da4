"""Evaluates an op's reference, forward and backward."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, gradients
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Call, Op


@dataclass
class Expectation:
    outputs: list[Bounded]
    upstream: list[Array]
    """A random gradient for each float output. Ones, as from a `sum()` loss, would hide misplaced elements."""
    gradients: list[Bounded]
    """For each trainable input."""


def expect(op: Op, call: Call, fill: Fill) -> Expectation:
    with np.errstate(all="ignore"):
        inputs = {name: Bounded.of_input(a) if a.dtype.kind == "f" else a for name, a in call.inputs.items()}
        result = op.reference(call.attributes, **inputs)
        outputs = list(result) if isinstance(result, tuple) else [result]
        if op.procedure_phase:
            return Expectation(outputs, [], [])
        floats = [output for position, output in enumerate(outputs) if position not in op.index_outputs]
        upstream = [fill.nonzero(output.shape) for output in floats]
        seeds = [(output, Bounded.of_input(array)) for output, array in zip(floats, upstream, strict=True)]
        return Expectation(outputs, upstream, gradients(seeds, [Bounded.constant(inputs[n]) for n in call.trainable]))
