"""How many of its 20 stored cases a cell runs on the CPU, at the default level.

On the CPU, a fault of an op nearly always shows in its first dtype. The other dtypes share its code, and their own
faults show in most cases. So the time is better spent on the generic variants. A card has its own kernels for each
dtype and runs every case, as far as its budget goes. `docs/measurements.md` has the figures.
"""

from __future__ import annotations

import math

from pytest_devcompat.engine.target import Target
from pytest_devcompat.ops.record import Op, Variant

IN_FIRST_DTYPE = 12
OF_FIRST_VARIANT = 16
IN_OTHER_DTYPES = 4
OF_FIRST_VARIANT_IN_OTHER_DTYPES = 8
OF_A_PROGRAM = 4
"""A case of an optimizer, a model or a recurrent layer runs dozens of kernels."""
SECOND_ORDER = 2
_SUITES_OF_PROGRAMS = ("models", "parameters", "optimizers", "recurrent")


def cases_on_cpu(target: Target, op: Op, variant: Variant, dtype: str) -> int:
    is_first_variant = variant is op.variants[0]
    if dtype == op.dtypes[0]:
        count = OF_FIRST_VARIANT if is_first_variant else IN_FIRST_DTYPE
    else:
        count = OF_FIRST_VARIANT_IN_OTHER_DTYPES if is_first_variant else IN_OTHER_DTYPES
    if not target.backend.has_slow_cpu:
        return count
    count = math.ceil(count / 2)
    return min(count, OF_A_PROGRAM) if op.suite in _SUITES_OF_PROGRAMS else count
