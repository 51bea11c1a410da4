"""Ops that make a tensor from a shape or a rule."""

from __future__ import annotations

from pytest_devcompat.ops.record import Op

OPS: list[Op] = []
