"""What the bindings of TensorFlow share: the short names of its modules, its programs, and some expressions."""

from __future__ import annotations

from pathlib import Path

from pytest_devcompat.backends.program_text import Programs

MODULES = {"tf": "tensorflow", "x": "tensorflow.Tensor"}
PROGRAMS = Programs(Path(__file__).parent)


def move_axis(expression: str, rank: int, source: int, destination: int) -> str:
    """Returns the expression for a tensor with one axis at another position."""
    order = [axis for axis in range(rank) if axis != source % rank]
    order.insert(destination % rank, source % rank)
    if order == sorted(order):
        return expression
    return f"tf.transpose({expression}, {order})"
