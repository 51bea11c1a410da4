"""How many of its 20 stored cases a cell runs on the CPU, at the default level.

Most cells run them all, since many a real defect shows in only one. In the suites below, the later cases were measured
to change no verdict; `docs/measurements.md` has the figures. A card has kernels of its own, and runs every case as far
as its budget goes.
"""

from __future__ import annotations

from pytest_devcompat.engine.target import Target
from pytest_devcompat.ops.record import Op, Variant

SUITES_WITH_FEWER_CASES = ("optimizers", "parameters", "random", "reductions", "views")
IN_FIRST_DTYPE = 12
OF_FIRST_VARIANT = 16
IN_OTHER_DTYPES = 4
OF_FIRST_VARIANT_IN_OTHER_DTYPES = 8
SECOND_ORDER = 2


def cases_on_cpu(target: Target, op: Op, variant: Variant, dtype: str) -> int | None:
    """None stands for all."""
    if op.suite not in SUITES_WITH_FEWER_CASES:
        return None
    is_first_variant = variant is op.variants[0]
    if dtype == op.dtypes[0]:
        count = OF_FIRST_VARIANT if is_first_variant else IN_FIRST_DTYPE
    else:
        count = OF_FIRST_VARIANT_IN_OTHER_DTYPES if is_first_variant else IN_OTHER_DTYPES
    return count // 2 if target.backend.has_slow_cpu else count
