"""Inverses, solvers and decompositions."""

from __future__ import annotations

from pytest_devcompat.ops.record import Op

OPS: list[Op] = []
