"""Further products of matrices and vectors."""

from __future__ import annotations

from pytest_devcompat.ops.record import Op

OPS: list[Op] = []
