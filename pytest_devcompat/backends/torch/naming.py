"""What the bindings of PyTorch share: the short names of its modules, its programs, and some expressions."""

from __future__ import annotations

from pathlib import Path

from pytest_devcompat.backends.program_text import Programs
from pytest_devcompat.ops.record import Attributes

MODULES = {"torch": "torch", "F": "torch.nn.functional", "nn": "torch.nn", "x": "torch.Tensor"}
PROGRAMS = Programs(Path(__file__).parent)


def call_on_image(function: str, arguments: str, attrs: Attributes) -> str:
    """Returns a call whose first argument is the image `x`, in the layout of the case.

    PyTorch takes channels last as a memory format. Moving the axis gives a view in that format.
    """
    if attrs.channels_last:
        return f"{function}(x.movedim(-1, 1), {arguments}).movedim(1, -1)"
    return f"{function}(x, {arguments})"
