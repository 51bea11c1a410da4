"""What the bindings of Paddle share: the short names of its modules, and its programs."""

from __future__ import annotations

from pathlib import Path

from pytest_devcompat.backends.program_text import Programs

MODULES = {"paddle": "paddle", "F": "paddle.nn.functional", "nn": "paddle.nn", "x": "paddle.Tensor"}
PROGRAMS = Programs(Path(__file__).parent)
