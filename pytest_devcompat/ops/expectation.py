"""Evaluates an op's reference, forward and backward."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, gradients
from pytest_devcompat.ops.dtypes import FORMATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Call, Op


@dataclass
class Expectation:
    outputs: list[Bounded]
    upstream: list[Array] = field(default_factory=list)
    """A random gradient for each float output. Ones, as from a `sum()` loss, would hide misplaced elements."""
    gradients: list[Bounded] = field(default_factory=list)
    """For each trainable input."""
    directions: list[Array] = field(default_factory=list)
    """Likewise an upstream gradient for each of those gradients."""
    second_gradients: list[Bounded] = field(default_factory=list)
    """For each trainable input, then for each upstream gradient."""


def output_dtype(op: Op, call: Call, position: int, dtype: str) -> str:
    return ANY_INTEGER if position in op.index_outputs else call.output_dtypes.get(position, dtype)


def expect(op: Op, call: Call, fill: Fill, order: int = 1) -> Expectation:
    """`order` is that of the highest gradient that is wanted."""
    with np.errstate(all="ignore"):
        inputs = {name: Bounded.of_input(a) if a.dtype.kind == "f" else a for name, a in call.inputs.items()}
        result = op.reference(call.attributes, **inputs)
        outputs = list(result) if isinstance(result, tuple) else [result]
        expected = Expectation([output.detached() for output in outputs])
        if not (order and call.trainable and op.differentiable) or fill.integer_dtype:
            return expected
        fill = fill.for_gradients()
        for position, output in enumerate(outputs):
            if (dtype := output_dtype(op, call, position, fill.dtype.name)) in FORMATS:
                expected.upstream.append(FORMATS[dtype].round(fill.nonzero(output.shape)))
        leaves = [Bounded.constant(inputs[name]) for name in call.trainable]
        upstream = [Bounded.of_input(array) for array in expected.upstream]
        first = gradients(list(zip(outputs, upstream, strict=False)), leaves)
        expected.gradients = [gradient.detached() for gradient in first]
        if order > 1:
            expected.directions = [fill.nonzero(leaf.shape) for leaf in leaves]
            seeds = list(zip(first, map(Bounded.of_input, expected.directions), strict=True))
            expected.second_gradients = [gradient.detached() for gradient in gradients(seeds, leaves + upstream)]
            for gradient in expected.second_gradients:
                # An infinite error, where even the first gradient is open, has met a factor of 0.
                gradient.error = np.where(np.isnan(gradient.error), np.inf, gradient.error)
        return expected
