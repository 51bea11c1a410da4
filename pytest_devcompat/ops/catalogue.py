"""Every op, by name."""

from __future__ import annotations

import fnmatch
import importlib
from collections.abc import Sequence
from dataclasses import replace

from pytest_devcompat.errors import unknown_name
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.definitions.complex_numbers import with_complex_dtypes
from pytest_devcompat.ops.dtypes import NARROW_INTEGERS
from pytest_devcompat.ops.record import Op

FAMILIES = (
    "cold_start",
    "softmax",
    "cross_entropy",
    "pooling",
    "parameters",
    "models",
    "convolution",
    "normalisation",
    "linear_algebra",
    "recurrent",
    "ctc",
    "resampling",
    "indexing",
    "activations",
    "losses",
    "optimizers",
    "reductions",
    "scans",
    "sorting",
    "binary",
    "unary",
    "views",
    "random_ops",
    "attention",
    "transformer",
    "experts",
    "quantization",
    "detection",
    "layers",
    "further_losses",
    "assigning",
    "creation",
    "arranging",
    "statistics",
    "products",
    "matrices",
    "arithmetic",
    "special_functions",
    "distributions",
    "complex_numbers",
    "fft",
)
"""The modules in `definitions`, in the order in which their ops run. Each has a list `OPS`."""

_RUN_FIRST = ("cold_start", "avg_pool2d", "cross_entropy", "conv2d")
"""These are broken most often, so a user sees their results first."""


def _with_narrow_integers(op: Op) -> Op:
    """An op that computes with int32 values gets int8 and int16 too. Indices and random ranges would not fit them."""
    has_integers = "int32" in op.dtypes or "int64" in op.dtypes
    # In these two ops, the cell's dtype is only that of the result.
    is_left_out = op.suite in ("random", "creation") or op.name in ("one_hot", "int_mm")
    if not has_integers or is_left_out or "int8" in op.dtypes:
        return op
    return replace(op, dtypes=(*op.dtypes, *NARROW_INTEGERS))


def _ops_in_running_order() -> dict[str, Op]:
    by_name = {}
    for family in FAMILIES:
        module = importlib.import_module(f"{__package__}.definitions.{family}")
        for op in module.OPS:
            by_name[op.name] = _with_narrow_integers(with_complex_dtypes(op))
    first = {name: by_name[name] for name in _RUN_FIRST}
    return first | by_name


OPS: dict[str, Op] = _ops_in_running_order()
"""Every op, in the order in which they run. Extensions add theirs to it."""

_SMOKE_SUITES = ("cold_start", "pooling", "cross_entropy", "parameters")
_IN_MOST_MODELS = (
    "conv2d",
    "conv_transpose2d",
    "batch_norm",
    "layer_norm",
    "matmul",
    "linear",
    "embedding",
    "interpolate",
    "relu",
    "gelu",
    "add",
    "mul",
    "sum",
    "mean",
    "to",
    "cat",
    "permute",
    "dropout",
    "ctc_loss",
    "adam",
)
BEYOND_SMOKE = {name for name, op in OPS.items() if op.suite not in _SMOKE_SUITES and name not in _IN_MOST_MODELS}
"""The level `smoke` runs these ops only when they are selected by name."""


def choices_of(op: Op) -> set[str]:
    """The names of all the choices that the op makes in its stored cases."""
    if not case_files.stored_path(op.name).exists():
        return set()
    by_variant = case_files.read(case_files.STORED, op.name)
    return set(case_files.choice_names(by_variant)) - {"seed"}


def matching(patterns: Sequence[str]) -> list[Op]:
    """The ops that match any of these globs, or every op if there is no glob."""
    if not patterns:
        return list(OPS.values())
    matched = set()
    for pattern in patterns:
        names = [name for name in OPS if fnmatch.fnmatchcase(name, pattern)]
        if not names:
            raise unknown_name("op", pattern, OPS)
        matched.update(names)
    return [op for name, op in OPS.items() if name in matched]
