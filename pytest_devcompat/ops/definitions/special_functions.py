"""Special functions, and further functions of one element."""

from __future__ import annotations

from pytest_devcompat.ops.record import Op

OPS: list[Op] = []
