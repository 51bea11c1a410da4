"""Finds the catalogue's op, and the binding, for an API that a script calls."""

from __future__ import annotations

import re
from functools import cache

from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.models.needs import Need
from pytest_devcompat.ops import catalogue
from pytest_devcompat.worker.tracing.values import parts_of

_NOT_CALLS = ("cold_start", "models", "parameters")
_USUAL_NAMES = {
    **{"truediv": "div", "divide": "div", "floordiv": "floor_divide", "mod": "remainder", "subtract": "sub"},
    **{"multiply": "mul", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not"},
    **dict.fromkeys(("astype", "cast", "float", "half", "int", "long", "bool"), "to"),
    **{"view": "reshape", "expand": "broadcast_to", "expandas": "broadcast_to", "concat": "cat", "mm": "matmul"},
    **{"swish": "silu", "dropout2d": "dropout", "t": "permute", "swapaxes": "movedim", "negative": "neg"},
    **{"bcewithlogits": "binary_cross_entropy_with_logits", "bce": "binary_cross_entropy", "kldiv": "kl_div"},
}


def op_of(backend: Backend, need: Need) -> str | None:
    name = need.api.rpartition(".")[2]
    if operator := re.fullmatch(r"__[ri]?(add|sub|mul|truediv|pow)__", name):
        name = operator[1]
    if "._C_ops." in need.api:
        return None
    if name == "__getitem__":
        return "getitem" if any(parts_of(need.args[1:], "tensor")) else "slice"
    names, plain = _ops_by_name(backend), _plain(name)
    return names.get(plain) or names.get(plain.removesuffix("loss")) or names.get(plain.removesuffix("ext"))


def binding_of(backend: Backend, op: str, api: str) -> Binding:
    """The API's own; else one from the same part of the framework; else the main one."""

    def likeness(binding: Binding) -> tuple[bool, bool]:
        return binding.api == api, binding.api.split(".")[1:2] == api.split(".")[1:2]

    return max(backend.bindings_of(op), key=likeness, default=Binding.absent(op))


@cache
def _ops_by_name(backend: Backend) -> dict[str, str]:
    """What the framework means by a name comes before what PyTorch does: Paddle's `gather` is `index_select`."""
    ops = [name for name, op in catalogue.OPS.items() if op.suite not in _NOT_CALLS]
    bound = [(_plain(b.api.rpartition(".")[2]), b.op) for op in ops for b in backend.bindings_of(op)]
    same = {name: op for name, op in bound if name == _plain(op)}
    return {**{_plain(op): op for op in ops}, **_USUAL_NAMES, **dict(reversed(bound)), **same, **backend.other_names}


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
