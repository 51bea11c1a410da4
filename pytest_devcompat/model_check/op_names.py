"""Finds the catalogue's op, and the binding, for an API that a script calls."""

from __future__ import annotations

import re

from pytest_devcompat.backends.op_names import op_named
from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.worker.tracing.values import parts_of


def op_of(backend: Backend, need: Need) -> str | None:
    name = need.api.rpartition(".")[2]
    if operator := re.fullmatch(r"__[ri]?(add|sub|mul|truediv|pow)__", name):
        name = operator[1]
    if "._C_ops." in need.api:
        return None
    if name == "__getitem__":
        return "getitem" if any(parts_of(need.args[1:], "tensor")) else "slice"
    return op_named(backend, name)


def binding_of(backend: Backend, op: str, api: str) -> Binding:
    """The API's own; else one from the same part of the framework; else the main one."""

    def likeness(binding: Binding) -> tuple[bool, bool]:
        return binding.api == api, binding.api.split(".")[1:2] == api.split(".")[1:2]

    return max(backend.bindings_of(op), key=likeness, default=Binding.absent(op))
