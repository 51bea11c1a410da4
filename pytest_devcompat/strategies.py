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
from pytest_devcompat.ops.dtypes import DTYPES, Array
from pytest_devcompat.ops.expectation import output_dtype
from pytest_devcompat.ops.instance import Instance, instance_of
from pytest_devcompat.ops.record import Attributes, Op, Variant

__all__ = ["Example", "cases", "examples", "shapes"]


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
        """By name. bfloat16 is held as float32."""
        call = self._instance.call
        held = {name: call.input_dtypes.get(name, self.dtype).replace("bfloat16", "float32") for name in call.inputs}
        return {name: a.astype(held[name] if a.dtype.kind == "f" else a.dtype) for name, a in call.inputs.items()}

    @property
    def outputs(self) -> list[Array]:
        """The reference's, in float64."""
        return [output.value.copy() for output in self._instance.expectation(0).outputs]

    def assert_outputs(self, *observed: Any) -> None:
        """Holds arrays to the reference, within the bound that the probes use."""
        __tracebackhide__ = True
        expected, op = self._instance.expectation(0).outputs, catalogue.OPS[self.op]
        if len(observed) != len(expected):
            raise AssertionError(f"{self.op} has {len(expected)} outputs here, and {len(observed)} were given")
        for number, (array, value) in enumerate(zip(map(np.asarray, observed), expected, strict=True)):
            if array.shape != value.shape:
                raise AssertionError(f"output {number} has shape {array.shape}, expected {value.shape}")
            number_format = DTYPES.get(output_dtype(op, self._instance.call, number, self.dtype), DTYPES["int64"])
            if (outcome := judge_values(f"output {number}", array, value, number_format)).verdict != "pass":
                raise AssertionError(f"{outcome.verdict}: {outcome.message}")

    def __repr__(self) -> str:
        return f"Example({self.op!r}, {self.dtype!r}, {self.case})"


def shapes(ranks: Sequence[int] = ANY_RANK, empty: bool = False) -> st.SearchStrategy[tuple[int, ...]]:
    """Small shapes that reach the edges: axes of 1, and sizes around 16, 32 and 64."""

    @st.composite
    def drawn(pick: st.DrawFn) -> tuple[int, ...]:
        return tuple(choose_shape(Choices({}, draw=lambda options: pick(st.sampled_from(options))), ranks, empty))

    return drawn()


def cases(op: str, variant: str | None = None, **choices: Any) -> st.SearchStrategy[Case]:
    """Flat mappings of an op's shapes and attributes. `choices` hold some to a value, or to a tuple of values."""
    record = _op(op)
    return draw.cases(record, _variant(record, variant, choices))


def examples(op: str, variant: str | None = None, dtype: str = "float32", **choices: Any) -> st.SearchStrategy[Example]:
    """Such cases, with their input arrays and the reference's outputs."""
    record = _op(op)
    if dtype not in record.dtypes:
        raise unknown_name(f"dtype of {op},", dtype, record.dtypes)
    if record.suite in ("random", "models", "parameters"):
        raise SetupError(f"{op} has no single right output, so it has cases and no examples.")
    chosen = _variant(record, variant, choices)
    return draw.cases(record, chosen).map(
        lambda case: Example(op, dtype, instance_of(record, dtype, case, [chosen.pins], {}, {}))
    )


def _op(name: str) -> Op:
    if name not in catalogue.OPS:
        raise unknown_name("op", name, catalogue.OPS)
    return catalogue.OPS[name]


def _variant(op: Op, name: str | None, choices: dict[str, Any]) -> Variant:
    """By default the one that combines every attribute, if the op has that, or else its first."""
    valid = {variant.name: variant for variant in op.variants if variant.suite != "label_ranges"}
    if name is not None and name not in valid:
        raise unknown_name(f"variant of {op.name},", name, valid)
    base = valid[name] if name else valid.get("combined", op.variants[0])
    for unknown in set(choices) - (names := catalogue.choices_of(op)):
        raise unknown_name(f"choice of {op.name},", unknown, sorted(names))
    variant = Variant(base.name, {**base.pins, **choices})
    try:
        op.call(Choices({}, [variant.pins]), 0, op.dtypes[0])
    except Inapplicable as choice:
        raise SetupError(f"{op.name} has no case with that {choice}, given its other choices.") from None
    return variant
