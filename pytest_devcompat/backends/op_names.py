"""Finds the catalogue's op for the name of a framework's function, method or layer."""

from __future__ import annotations

from functools import cache

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.ops import catalogue

_SUITES_OF_PROGRAMS = ("cold_start", "models", "parameters")
"""The ops of these suites are whole programs, so no single call of a script is one of them."""
_USUAL_NAMES = {
    "bce": "binary_cross_entropy",
    "bcewithlogits": "binary_cross_entropy_with_logits",
    "and": "bitwise_and",
    "invert": "bitwise_not",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "expand": "broadcast_to",
    "expandas": "broadcast_to",
    "concat": "cat",
    "divide": "div",
    "truediv": "div",
    "dropout2d": "dropout",
    "floordiv": "floor_divide",
    "kldiv": "kl_div",
    "mm": "matmul",
    "swapaxes": "movedim",
    "multiply": "mul",
    "negative": "neg",
    "t": "permute",
    "mod": "remainder",
    "view": "reshape",
    "swish": "silu",
    "subtract": "sub",
    "astype": "to",
    "bool": "to",
    "cast": "to",
    "float": "to",
    "half": "to",
    "int": "to",
    "long": "to",
}


def op_named(backend: Backend, name: str) -> str | None:
    """For example, "MSELoss" gives "mse_loss", and Paddle's "concat" gives "cat"."""
    ops = _ops_by_name(backend)
    name = _normalised(name)
    # MindSpore has newer forms of some functions, whose names end in "_ext".
    for candidate in (name, name.removesuffix("loss"), name.removesuffix("ext")):
        if candidate in ops:
            return ops[candidate]
    return None


@cache
def _ops_by_name(backend: Backend) -> dict[str, str]:
    """The framework's meaning of a name comes before PyTorch's. For example, Paddle's `gather` is `index_select`."""
    ops = [name for name, op in catalogue.OPS.items() if op.suite not in _SUITES_OF_PROGRAMS]
    by_api: dict[str, str] = {}
    for op in ops:
        for binding in backend.bindings_of(op):
            name = _normalised(binding.api.rpartition(".")[2])
            # Where several ops are bound to one name, the op of that very name wins, and otherwise the first one.
            if name not in by_api or name == _normalised(op):
                by_api[name] = op
    by_own_name = {_normalised(op): op for op in ops}
    return {**by_own_name, **_USUAL_NAMES, **by_api, **backend.tracing.other_names}


def _normalised(name: str) -> str:
    return name.replace("_", "").lower()
