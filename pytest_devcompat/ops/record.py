"""The record that describes an op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices, Pins
from pytest_devcompat.ops.dtypes import DTYPES, FLOATS, Array
from pytest_devcompat.ops.fill import DATA_KINDS, Fill

MODES = ("eager", "graph", "amp", "deploy")
PHASES = ("forward", "backward")
ANY_INTEGER = "integer"

Attributes = SimpleNamespace


@dataclass
class Call:
    """One case of an op, as arrays and attributes. Its float arrays reach the op in the cell's dtype."""

    inputs: dict[str, Array]
    attributes: Attributes = field(default_factory=Attributes)
    trainable: Sequence[str] = ("x",)
    strided: Sequence[str] = ()
    """Inputs that reach the op as non-contiguous views."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What follows from the choices and values, for conditions to speak of."""
    invalid: str = ""
    """What is wrong with the input, if the op ought to refuse it."""
    repair: Mapping[str, Any] = field(default_factory=dict)
    """The choices that make an invalid case valid."""
    trains: bool = False
    """The call is one of training, which an exported model does not make."""
    input_dtypes: Mapping[str, str] = field(default_factory=dict)
    """For float inputs that have another dtype than the cell's."""
    output_dtypes: Mapping[int, str] = field(default_factory=dict)
    """Likewise, by position. ANY_INTEGER stands for whichever the framework likes."""


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    pins: Pins = field(default_factory=dict)
    suite: str = ""
    """Where it is not in its op's suite."""
    dtypes: Sequence[str] = ()
    """Where it has only some of its op's."""
    forward_only: bool = False
    procedure_phase: str = ""
    """Where it alone is a procedure."""
    beyond: Mapping[str, Any] = field(default_factory=dict)
    """For a model's needs: values that lie outside the op's own choices."""


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    title: str
    """In plain words."""
    suite: str
    build: Callable[[Choices, Fill], Call]
    reference: Callable[..., Bounded | tuple[Bounded, ...]]
    """Takes the attributes, then the inputs by name: floats as Bounded, integers as arrays."""
    variants: Sequence[Variant]
    """The first is the one that `smoke` runs."""
    smoke_dtypes: Sequence[str] = ()
    """By default the first of its dtypes."""
    dtypes: Sequence[str] = FLOATS
    modes: Sequence[str] = MODES
    index_outputs: Sequence[int] = ()
    """Outputs that may have any integer dtype."""
    procedure_phase: str = ""
    """Set for a procedure, which compiles and differentiates by itself and has a cell in this phase alone."""
    needs_cold_process: bool = False
    runs_kernels: bool = True
    """False where a pass says nothing of the device's arithmetic."""
    compiled_by_default: bool = False
    """Whether the default level runs its first variant in graph mode too."""
    mixed_by_default: bool = False
    deployed_by_default: bool = False
    differentiable: bool = True

    @property
    def phases(self) -> Sequence[str]:
        if self.procedure_phase:
            return (self.procedure_phase,)
        return PHASES if self.differentiable else PHASES[:1]

    def dtypes_of(self, variant: Variant) -> list[str]:
        return [dtype for dtype in self.dtypes if dtype in (variant.dtypes or self.dtypes)]

    def call(self, choices: Choices, seed: int, dtype: str) -> tuple[Call, Fill]:
        fill = Fill(seed, choices.pick("data", DATA_KINDS), DTYPES[dtype])
        return self.build(choices, fill), fill
