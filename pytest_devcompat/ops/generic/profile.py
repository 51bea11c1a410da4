"""What the generic variants need to know about an op. It is read from a few of the op's calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pytest_devcompat.ops.choices import Choices, is_length
from pytest_devcompat.ops.common import ORDINARY
from pytest_devcompat.ops.dtypes import COMPLEX, FORMATS
from pytest_devcompat.ops.expectation import output_dtype, run_forward
from pytest_devcompat.ops.record import Op, Variant

PLAINEST_VARIANTS = ("symmetric", "even_windows")
"""Where an op starts with an edge case, one of these is its plainest variant."""
SUITES_OF_ELEMENTWISE_OPS = ("elementwise", "activations")
_ORDINARY = {**ORDINARY, "empty_batch": False, "masked": False, "logit_scale": 1, "label_dtype": "usual"}


@dataclass(frozen=True)
class Profile:
    domains: Mapping[str, Sequence[Any]]
    """The choices that the op makes."""
    lengths: Sequence[str]
    """The choices that give the length of an axis, in the op's plainest structure."""
    operands: Sequence[str]
    """The inputs that have the cell's dtype, and that take a gradient if the op has one."""
    outputs: int
    float_outputs: int
    is_complex: bool
    """True if the op takes or returns complex numbers in its first dtype."""

    @property
    def broadcasts(self) -> bool:
        return "broadcast" in self.domains and "y" in self.operands


@cache
def ordinary_variants(op: Op) -> list[Variant]:
    """The op's variants without special inputs, the plainest first. The generic variants start from their cases."""
    ordinary = [variant for variant in op.variants[1:] if _is_ordinary(op, variant)]
    return sorted([op.variants[0], *ordinary], key=lambda variant: variant.name not in PLAINEST_VARIANTS)


def _is_ordinary(op: Op, variant: Variant) -> bool:
    if variant.suite or variant.dtypes or variant.procedure_phase or variant.name == "combined":
        return False
    return all(variant.pins.get(name, value) == value for name, value in _ORDINARY.items())


def has_profile(op: Op) -> bool:
    """False if the op's generator or reference raises. Its own cells report that, and the other ops still run."""
    try:
        profile_of(op)
    except Exception:
        return False
    return True


@cache
def profile_of(op: Op) -> Profile:
    """Looks at the op's plainest case, and at a full one that has every optional input."""
    variant = max(ordinary_variants(op), key=lambda variant: not variant.forward_only)
    plainest = Choices({}, [variant.pins])
    plain_call, _ = op.call(plainest, 0, op.dtypes[0])
    full = Choices({}, [variant.pins], draw=lambda options: options[min(2, len(options) - 1)])
    full_call, _ = op.call(full, 0, op.dtypes[0])

    calls = (plain_call, full_call)
    if op.differentiable:
        operands = max((call.trainable for call in calls), key=len)
    else:
        operands = [name for name, array in full_call.inputs.items() if array.dtype.kind in "fc"]
    forward = run_forward(op, full_call)
    outputs = len(forward.outputs)
    dtypes = [output_dtype(op, full_call, position, op.dtypes[0]) for position in range(outputs)]
    return Profile(
        domains={**full.domains, **plainest.domains},
        lengths=[name for name, domain in plainest.domains.items() if isinstance(domain, range) and is_length(name)],
        operands=list(operands),
        outputs=outputs,
        float_outputs=sum(dtype in FORMATS for dtype in dtypes),
        is_complex=op.dtypes[0] in COMPLEX or any(forward.is_complex),
    )
