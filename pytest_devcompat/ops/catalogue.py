"""Every op, by name."""

from __future__ import annotations

import fnmatch
import importlib
from collections.abc import Sequence

from pytest_devcompat.errors import unknown_name
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.record import Op

FAMILIES = (
    *("cold_start", "softmax", "cross_entropy", "pooling", "parameters", "models", "convolution", "normalisation"),
    *("linear_algebra", "recurrent", "ctc", "resampling", "indexing", "activations", "losses", "optimizers"),
    *("reductions", "scans", "sorting", "binary", "unary", "views", "random_ops"),
)
_MOST_OFTEN_BROKEN = ("cold_start", "avg_pool2d", "cross_entropy", "conv2d")
_ALL = {op.name: op for family in FAMILIES for op in importlib.import_module(f"{__package__}.definitions.{family}").OPS}

OPS: dict[str, Op] = {name: _ALL[name] for name in (*_MOST_OFTEN_BROKEN, *_ALL)}
"""In the order in which they run. Extensions add to it."""

_SMOKE_SUITES = ("cold_start", "pooling", "cross_entropy", "parameters")
_IN_MOST_MODELS = (
    *("conv2d", "conv_transpose2d", "batch_norm", "layer_norm", "matmul", "linear", "embedding", "interpolate"),
    *("relu", "gelu", "add", "mul", "sum", "mean", "to", "cat", "permute", "dropout", "ctc_loss", "adam"),
)
BEYOND_SMOKE = {name for name, op in OPS.items() if op.suite not in _SMOKE_SUITES and name not in _IN_MOST_MODELS}
"""`smoke` runs these only when they are selected by name."""


def choices_of(op: Op) -> set[str]:
    """The names of all its choices, from its stored cases."""
    by_variant = case_files.read(case_files.STORED, op.name) if case_files.stored_path(op.name).exists() else {}
    return {name for cases in by_variant.values() for case in cases for name in case} - {"seed"}


def matching(patterns: Sequence[str]) -> list[Op]:
    """The ops that any of the globs names; every op if there is no glob."""
    for pattern in patterns:
        if not fnmatch.filter(OPS, pattern):
            raise unknown_name("op", pattern, OPS)
    return [op for name, op in OPS.items() if not patterns or any(fnmatch.fnmatchcase(name, p) for p in patterns)]
