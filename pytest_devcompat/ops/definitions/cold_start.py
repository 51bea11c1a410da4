"""The first op of a process. It has a cell of its own, so that no other op is blamed for a fault at start-up."""

from __future__ import annotations

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build(choices: Choices, fill: Fill) -> Call:
    x = fill.values([choices.size("size", 1, 8)])
    attrs = Attributes(scalar=choices.pick("scalar", (1, 0.5)))
    return Call({"x": x}, attrs, trainable=())


def add_scalar(attrs: Attributes, x: Bounded) -> Bounded:
    return x + attrs.scalar


OPS = [
    Op(
        "cold_start",
        title="the first op of a process",
        suite="cold_start",
        build=build,
        reference=add_scalar,
        variants=(Variant("add_scalar"),),
        dtypes=("float32",),
        modes=("eager",),
        procedure_phase="forward",
        needs_cold_process=True,
    )
]
