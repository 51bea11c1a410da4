"""The source text of a slice assignment, which is the same in each framework that has one."""

from __future__ import annotations

from pytest_devcompat.backends.record import Code
from pytest_devcompat.ops.record import Attributes


def slice_assignment(attrs: Attributes, clone: str) -> Code:
    """`clone` is the framework's way to copy a tensor, such as "{}.clone()"."""
    if attrs.source == "shifted":
        earlier_rows = clone.format(f"x[:-{attrs.shift}]")
        return Code(f"x[{attrs.shift}:] = {earlier_rows}\nreturn x")
    written = attrs.value if attrs.source == "scalar" else "source"
    return Code(f"result = {clone.format('x')}\nresult[{attrs.key}] = {written}\nreturn result")
