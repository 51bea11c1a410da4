"""Hypothesis strategies for a repo's own tests: the cases of any op in the catalogue, with the reference's results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pytest_devcompat.engine.checking.accuracy import judge_values
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.ops import catalogue, draw
from pytest_devcompat.ops.choices import Case, Choices, Inapplicable
from pytest_devcompat.ops.common import ANY_RANK, choose_shape
from pytest_devcompat.ops.complex_values import Complex, Paired
from pytest_devcompat.ops.dtypes import DTYPES, Array, NumberFormat
from pytest_devcompat.ops.expectation import output_dtype
from pytest_devcompat.ops.instance import Instance, instance_of
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Op, Variant

__all__ = ["Example", "cases", "examples", "shapes"]

_SUITES_WITHOUT_EXAMPLES = ("random", "models", "parameters")
_SUITE_OF_INVALID_CASES = "label_ranges"


@dataclass(frozen=True, repr=False)
class Example:
    """One valid call of an op, in PyTorch's conventions."""

    op: str
    dtype: str
    _instance: Instance

    @property
    def case(self) -> Case:
        return dict(self._instance.case)

    @property
    def attributes(self) -> Attributes:
        return self._instance.call.attributes

    @property
    def inputs(self) -> dict[str, Array]:
        """A copy of each input, by its name. NumPy has no bfloat16, so float32 holds those values."""
        call = self._instance.call
        inputs = {}
        for name, array in call.inputs.items():
            dtype = call.input_dtypes.get(name, self.dtype) if array.dtype.kind == "f" else array.dtype.name
            inputs[name] = array.astype("float32" if dtype == "bfloat16" else dtype)
        return inputs

    @property
    def outputs(self) -> list[Array]:
        """The reference's outputs, in float64 or complex128."""
        outputs = self._instance.expectation(0).outputs
        return [Complex.of_pairs(each).value if isinstance(each, Paired) else each.value.copy() for each in outputs]

    def assert_outputs(self, *observed: Any) -> None:
        """Raises AssertionError unless the arrays agree with the reference, within the bound that the probes use."""
        __tracebackhide__ = True
        expected = self._instance.expectation(0).outputs
        if len(observed) != len(expected):
            raise AssertionError(f"{self.op} has {len(expected)} outputs here, and {len(observed)} were given")
        for position, reference in enumerate(expected):
            array = np.asarray(observed[position])
            if array.shape != reference.result_shape:
                raise AssertionError(f"output {position} has shape {array.shape}, expected {reference.result_shape}")
            outcome = judge_values(f"output {position}", array, reference, self._output_format(position))
            if outcome.verdict != "pass":
                raise AssertionError(f"{outcome.verdict}: {outcome.message}")

    def _output_format(self, position: int) -> NumberFormat:
        dtype = output_dtype(catalogue.OPS[self.op], self._instance.call, position, self.dtype)
        return DTYPES["int64" if dtype == ANY_INTEGER else dtype]

    def __repr__(self) -> str:
        return f"Example({self.op!r}, {self.dtype!r}, {self.case})"


def shapes(ranks: Sequence[int] = ANY_RANK, empty: bool = False) -> st.SearchStrategy[tuple[int, ...]]:
    """Small shapes that reach the edges: axes of 1, and sizes around 16, 32 and 64. `empty` allows an axis of 0."""

    @st.composite
    def shape(draw_from: st.DrawFn) -> tuple[int, ...]:
        choices = Choices({}, draw=lambda options: draw_from(st.sampled_from(options)))
        return tuple(choose_shape(choices, ranks, may_be_empty=empty))

    return shape()


def cases(op: str, variant: str | None = None, **choices: Any) -> st.SearchStrategy[Case]:
    """Flat mappings of an op's sizes and attributes.

    Each keyword holds one choice to a value or to a tuple of values, as in `stride_h=2` or `stride_w=(1, 3)`.
    """
    record = _find_op(op)
    return draw.cases(record, _narrowed_variant(record, variant, choices))


def examples(op: str, variant: str | None = None, dtype: str = "float32", **choices: Any) -> st.SearchStrategy[Example]:
    """The cases that `cases` draws, each with its input arrays and the reference's outputs."""
    record = _find_op(op)
    if dtype not in record.dtypes:
        raise unknown_name(f"dtype of {op},", dtype, record.dtypes)
    if record.suite in _SUITES_WITHOUT_EXAMPLES:
        raise SetupError(f"{op} has no single right output, so it has cases and no examples.")
    narrowed = _narrowed_variant(record, variant, choices)

    def example_of(case: Case) -> Example:
        return Example(op, dtype, instance_of(record, dtype, case, [narrowed.pins], {}, {}))

    return draw.cases(record, narrowed).map(example_of)


def _find_op(name: str) -> Op:
    if name not in catalogue.OPS:
        raise unknown_name("op", name, catalogue.OPS)
    return catalogue.OPS[name]


def _find_variant(op: Op, name: str | None) -> Variant:
    """Without a name, this is the variant that combines every attribute, or the op's first if it has no such one."""
    valid = {variant.name: variant for variant in op.variants if variant.suite != _SUITE_OF_INVALID_CASES}
    if name is None:
        return valid.get("combined", op.variants[0])
    if name not in valid:
        raise unknown_name(f"variant of {op.name},", name, valid)
    return valid[name]


def _narrowed_variant(op: Op, name: str | None, pins: dict[str, Any]) -> Variant:
    """The variant with the user's pins added. Raises SetupError if they leave it no case."""
    base = _find_variant(op, name)
    known_choices = catalogue.choices_of(op)
    for choice in pins:
        if choice not in known_choices:
            raise unknown_name(f"choice of {op.name},", choice, sorted(known_choices))
    narrowed = Variant(base.name, {**base.pins, **pins})
    try:
        op.call(Choices({}, [narrowed.pins]), 0, op.dtypes[0])
    except Inapplicable as impossible_choice:
        raise SetupError(f"{op.name} has no case with that {impossible_choice}, given its other choices.") from None
    return narrowed
