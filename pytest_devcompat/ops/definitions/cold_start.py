"""The first op of a process, which has a cell of its own so that its faults are blamed on no other."""

from __future__ import annotations

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build(c: Choices, fill: Fill) -> Call:
    return Call({"x": fill.values([c.size("size", 1, 8)])}, Attributes(scalar=c.pick("scalar", (1, 0.5))), trainable=())


def add_scalar(a: Attributes, x: Bounded) -> Bounded:
    return x + a.scalar


OPS = [
    Op(
        "cold_start",
        "the first op of a process",
        "cold_start",
        build,
        add_scalar,
        (Variant("add_scalar"),),
        dtypes=("float32",),
        modes=("eager",),
        procedure_phase="forward",
        needs_cold_process=True,
    )
]
