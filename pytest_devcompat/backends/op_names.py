"""Finds the catalogue's op for the name of a framework's function, method or layer."""

from __future__ import annotations

from functools import cache

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.ops import catalogue

_NOT_CALLS = ("cold_start", "models", "parameters")
_USUAL_NAMES = {
    **{"truediv": "div", "divide": "div", "floordiv": "floor_divide", "mod": "remainder", "subtract": "sub"},
    **{"multiply": "mul", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not"},
    **dict.fromkeys(("astype", "cast", "float", "half", "int", "long", "bool"), "to"),
    **{"view": "reshape", "expand": "broadcast_to", "expandas": "broadcast_to", "concat": "cat", "mm": "matmul"},
    **{"swish": "silu", "dropout2d": "dropout", "t": "permute", "swapaxes": "movedim", "negative": "neg"},
    **{"bcewithlogits": "binary_cross_entropy_with_logits", "bce": "binary_cross_entropy", "kldiv": "kl_div"},
}


def op_named(backend: Backend, name: str) -> str | None:
    names, plain = _ops_by_name(backend), _plain(name)
    return names.get(plain) or names.get(plain.removesuffix("loss")) or names.get(plain.removesuffix("ext"))


@cache
def _ops_by_name(backend: Backend) -> dict[str, str]:
    """What the framework means by a name comes before what PyTorch does: Paddle's `gather` is `index_select`."""
    ops = [name for name, op in catalogue.OPS.items() if op.suite not in _NOT_CALLS]
    bound = [(_plain(b.api.rpartition(".")[2]), b.op) for op in ops for b in backend.bindings_of(op)]
    same = {name: op for name, op in bound if name == _plain(op)}
    return {
        **{_plain(op): op for op in ops},
        **_USUAL_NAMES,
        **dict(reversed(bound)),
        **same,
        **backend.tracing.other_names,
    }


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
