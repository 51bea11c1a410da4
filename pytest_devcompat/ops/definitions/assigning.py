"""Writing into a part of a tensor, and gathering or reducing by index."""

from __future__ import annotations

from pytest_devcompat.ops.record import Op

OPS: list[Op] = []
