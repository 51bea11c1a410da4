"""Every op, by name."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence

from pytest_devcompat.errors import unknown_name
from pytest_devcompat.ops import cold_start, cross_entropy, parameters, pooling, softmax
from pytest_devcompat.ops.record import Op

_MOST_OFTEN_BROKEN = ("cold_start", "avg_pool2d", "cross_entropy")
_ALL = {op.name: op for family in (cold_start, softmax, cross_entropy, pooling, parameters) for op in family.OPS}

OPS = {name: _ALL[name] for name in (*_MOST_OFTEN_BROKEN, *_ALL)}
"""In the order in which they run."""


def matching(patterns: Sequence[str]) -> list[Op]:
    """The ops that any of the globs names; every op if there is no glob."""
    for pattern in patterns:
        if not fnmatch.filter(OPS, pattern):
            raise unknown_name("op", pattern, OPS)
    return [op for name, op in OPS.items() if not patterns or any(fnmatch.fnmatchcase(name, p) for p in patterns)]
