"""The record that describes an op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices, Pins
from pytest_devcompat.ops.dtypes import FORMATS, Array
from pytest_devcompat.ops.fill import DATA_KINDS, Fill

MODES = ("eager", "graph")
PHASES = ("forward", "backward")

Attributes = SimpleNamespace


@dataclass
class Call:
    """One case of an op, as arrays and attributes."""

    inputs: dict[str, Array]
    attributes: Attributes
    trainable: Sequence[str] = ("x",)
    strided: Sequence[str] = ()
    """Inputs that reach the op as non-contiguous views."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What follows from the choices and values, for conditions to speak of."""
    invalid: str = ""
    """What is wrong with the input, if the op ought to refuse it."""
    repair: Mapping[str, Any] = field(default_factory=dict)
    """The choices that make an invalid case valid."""


@dataclass(frozen=True)
class Variant:
    name: str
    pins: Pins = field(default_factory=dict)
    suite: str = ""
    """Where it is not in its op's suite."""


@dataclass(frozen=True)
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
    smoke_dtypes: Sequence[str] = ("float32",)
    dtypes: Sequence[str] = tuple(FORMATS)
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

    @property
    def phases(self) -> Sequence[str]:
        return (self.procedure_phase,) if self.procedure_phase else PHASES

    def call(self, choices: Choices, seed: int, dtype: str) -> tuple[Call, Fill]:
        fill = Fill(seed, choices.pick("data", DATA_KINDS), FORMATS[dtype])
        return self.build(choices, fill), fill
