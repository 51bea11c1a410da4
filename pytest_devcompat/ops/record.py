"""The record that describes an op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices, Pins
from pytest_devcompat.ops.dtypes import DTYPES, FLOATS, PART_OF, RARE_DTYPES, Array
from pytest_devcompat.ops.fill import DATA_KINDS, Fill
from pytest_devcompat.ops.usage import Usage

if TYPE_CHECKING:
    from pytest_devcompat.ops.generic.transformation import Transformation

MODES = ("eager", "graph", "amp", "deploy")
PHASES = ("forward", "backward")
ANY_INTEGER = "integer"
"""Stands for the dtype of an output that may have whichever integer dtype the framework likes."""

IMAGINARY_SEED_MASK = 0x1A000000

Attributes = SimpleNamespace
"""The arguments of a call that are not tensors, such as `stride`. The reference and the bindings read them."""


@dataclass
class Call:
    """One case of an op, as arrays and attributes. Its float arrays reach the op in the cell's dtype."""

    inputs: dict[str, Array]
    attributes: Attributes = field(default_factory=Attributes)
    trainable: Sequence[str] = ("x",)
    """The inputs whose gradients are checked."""
    strided: Sequence[str] = ()
    """The inputs that reach the op as non-contiguous views."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What follows from the choices and values, such as `window_crosses_border`. A finding's condition can name it."""
    invalid: str = ""
    """Says what is wrong with the input, if the op ought to refuse it."""
    repair: Mapping[str, Any] = field(default_factory=dict)
    """The choices that make an invalid case valid."""
    trains: bool = False
    """True for a call that only training makes. An exported model never makes it."""
    updated: Sequence[str] = ()
    """The inputs that the op is meant to change, such as running statistics. It must leave the others alone."""
    input_dtypes: Mapping[str, str] = field(default_factory=dict)
    """The dtype of each float input that does not have the cell's dtype, by its name."""
    output_dtypes: Mapping[int, str] = field(default_factory=dict)
    """The dtype of each output that does not have the cell's dtype, by its position. It may be ANY_INTEGER."""
    usage: Usage = field(default_factory=Usage)
    """Only the generic variants set this and the next field."""
    stands_for: Callable[[int], Call] | None = None
    """For a call whose integers the reference cannot hold: the same call with smaller ones."""


Builder = Callable[[Choices, Fill], Call]


@dataclass(frozen=True, eq=False)
class Variant:
    """A named part of an op's cases, such as those with ceil mode. Each variant has its own cells in the matrix."""

    name: str
    pins: Pins = field(default_factory=dict)
    suite: str = ""
    """Set this if the variant belongs to another suite than its op."""
    dtypes: Sequence[str] = ()
    """Set this if the variant runs in only some of its op's dtypes."""
    forward_only: bool = False
    procedure_phase: str = ""
    """Set this if the variant is a procedure and its op is not. See `Op.procedure_phase`."""
    beyond: Mapping[str, Any] = field(default_factory=dict)
    """Values that a real model uses and that lie outside the op's own choices, such as a kernel size of 11."""
    transformation: Transformation | None = None
    """Only a generic variant has one. Its cases are not stored, but made from those of the op's own variants."""


@dataclass(frozen=True, eq=False)
class Op:
    """How to make the cases of an op, and what their right results are."""

    name: str
    title: str
    """The op's name in plain words, such as "average pooling", for reports."""
    suite: str
    build: Builder
    """Asks for each size and attribute, and fills the arrays."""
    reference: Callable[..., Bounded | tuple[Bounded, ...]]
    """Takes the attributes, and then the inputs by name. Float inputs are Bounded, and integer inputs are arrays."""
    variants: Sequence[Variant]
    """The level `smoke` runs only the first of them."""
    smoke_dtypes: Sequence[str] = ()
    """The dtypes that the level `smoke` runs. By default that is the first of `dtypes`."""
    dtypes: Sequence[str] = FLOATS
    modes: Sequence[str] = MODES
    index_outputs: Sequence[int] = ()
    """The positions of the outputs that may have any integer dtype."""
    procedure_phase: str = ""
    """Set this for a procedure, such as a training loop, which compiles and differentiates by itself.

    A procedure has a cell in this phase only.
    """
    needs_cold_process: bool = False
    """True if it must be the first op that its process runs."""
    runs_kernels: bool = True
    """False if a pass says nothing about the device's arithmetic, as for saving and loading a file."""
    compiled_by_default: bool = False
    """Whether the default level runs its first variant in graph mode too."""
    mixed_by_default: bool = False
    """Whether the default level runs it in mixed precision too."""
    deployed_by_default: bool = False
    """Whether the default level runs it as an exported model too."""
    differentiable: bool = True
    has_free_values: bool = True
    """False if its float inputs must keep a structure, as a positive definite matrix or a list of boxes must.

    The generic variants then do not scale, repeat or replace their values.
    """
    specials: Sequence[float] = ()
    """Those of NaN and the infinities for which the op has a defined result, if no variant of its own tries them."""
    complex_reference: Callable[..., Any] | None = None
    """An op with complex dtypes needs this. It is like `reference`, and takes each float input as a `Complex`."""
    complex_specials: Sequence[float] = ()
    """The real NaN and infinities for which the C standard defines the function of a complex number."""

    @property
    def phases(self) -> Sequence[str]:
        if self.procedure_phase:
            return (self.procedure_phase,)
        return PHASES if self.differentiable else ("forward",)

    def dtypes_of(self, variant: Variant) -> list[str]:
        if variant.dtypes:
            # An op of integers lacks the float dtype that a shared variant asks for, and takes its own first one.
            return [dtype for dtype in self.dtypes if dtype in variant.dtypes] or [self.dtypes[0]]
        if variant is self.variants[0] or self.dtypes[0] in RARE_DTYPES:
            return list(self.dtypes)
        return [dtype for dtype in self.dtypes if dtype not in RARE_DTYPES]

    def call(self, choices: Choices, seed: int, dtype: str, fill_class: type[Fill] = Fill) -> tuple[Call, Fill]:
        """Builds one case. The Fill is returned too, since the upstream gradients come from its seed."""
        data_kind = choices.pick("data", DATA_KINDS)
        fill = fill_class(seed, data_kind, DTYPES[dtype])
        call = self.build(choices, fill)
        if dtype in PART_OF:
            imaginary = self.build(choices.again({}), fill_class(seed ^ IMAGINARY_SEED_MASK, data_kind, fill.dtype))
            for name, array in call.inputs.items():
                if array.dtype.kind == "f" and name not in call.input_dtypes:
                    call.inputs[name] = np.asarray(array + 1j * imaginary.inputs[name], dtype)
        return call, fill
