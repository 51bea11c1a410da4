"""Evaluates an op's reference, forward and backward."""

from __future__ import annotations

from collections.abc import Sequence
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
    """A random gradient for each float output. All ones, as a `sum()` loss gives, would hide misplaced elements."""
    gradients: list[Bounded] = field(default_factory=list)
    """The gradient of each trainable input."""
    directions: list[Array] = field(default_factory=list)
    """A random upstream gradient for each of those gradients, for the second backward pass."""
    second_gradients: list[Bounded] = field(default_factory=list)
    """The results of that pass: one for each trainable input, and then one for each array in `upstream`."""


def output_dtype(op: Op, call: Call, position: int, dtype: str) -> str:
    """The dtype that the output at `position` should have in a cell of `dtype`."""
    if position in op.index_outputs:
        return ANY_INTEGER
    return call.output_dtypes.get(position, dtype)


def expect(op: Op, call: Call, fill: Fill, order: int = 1) -> Expectation:
    """`order` is 0 for the outputs alone, 1 for the gradients too, and 2 for the second gradients as well."""
    with np.errstate(all="ignore"):
        inputs = {name: _as_reference_input(array) for name, array in call.inputs.items()}
        result = op.reference(call.attributes, **inputs)
        outputs = list(result) if isinstance(result, tuple) else [result]
        expected = Expectation(_detached(outputs))
        if order == 0 or not call.trainable or not op.differentiable or fill.integer_dtype:
            return expected

        fill = fill.for_gradients()
        expected.upstream = _upstream_gradients(op, call, outputs, fill)
        leaves = [Bounded.constant(inputs[name]) for name in call.trainable]
        upstream = [Bounded.of_input(array) for array in expected.upstream]
        # Integer outputs, such as the indices of maxima, come last and have no upstream gradient.
        first_gradients = gradients(list(zip(outputs, upstream, strict=False)), leaves)
        expected.gradients = _detached(first_gradients)
        if order > 1:
            expected.directions = [fill.nonzero(leaf.shape) for leaf in leaves]
            expected.second_gradients = _second_gradients(first_gradients, expected.directions, leaves + upstream)
        return expected


def _as_reference_input(array: Array) -> Bounded | Array:
    return Bounded.of_input(array) if array.dtype.kind == "f" else array


def _detached(values: Sequence[Bounded]) -> list[Bounded]:
    return [value.detached() for value in values]


def _upstream_gradients(op: Op, call: Call, outputs: Sequence[Bounded], fill: Fill) -> list[Array]:
    upstream = []
    for position, output in enumerate(outputs):
        dtype = output_dtype(op, call, position, fill.dtype.name)
        if dtype == fill.dtype.name:
            upstream.append(fill.nonzero(output.shape))
        elif dtype in FORMATS:
            upstream.append(FORMATS[dtype].round(fill.nonzero(output.shape)))
    return upstream


def _second_gradients(first: Sequence[Bounded], directions: Sequence[Array], leaves: list[Bounded]) -> list[Bounded]:
    seeds = [(gradient, Bounded.of_input(direction)) for gradient, direction in zip(first, directions, strict=True)]
    results = []
    for gradient in gradients(seeds, leaves):
        # Where the kernel may choose the first gradient, its error is infinite. Times a factor of 0, that gives NaN.
        error = np.where(np.isnan(gradient.error), np.inf, gradient.error)
        results.append(Bounded(gradient.value, error, gradient.whole, variance=gradient.variance))
    return results
