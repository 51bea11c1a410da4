"""What a worker is sent for one case, and what it answers for each phase. `worker/execute.py` is the other side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_devcompat.ops.dtypes import Array


@dataclass
class CaseRequest:
    source: str
    """The text of `make_op`, which takes the inputs and returns the op as a function of the same inputs."""
    inputs: Sequence[Array]
    dtypes: Sequence[str]
    """The dtype that each input is given on the device."""
    result_shapes: Sequence[Sequence[int]]
    """If the results have other shapes, the upstream gradients do not fit them, and backward is not run."""
    mode: str
    trainable: Sequence[int] = ()
    """The positions of the inputs that take a gradient. Without any, only forward is run."""
    upstream: Sequence[Array] = ()
    compile: bool = False
    with_modes: bool = False
    """True if the source calls the backend's `modes.py`."""
    earlier_inputs: Sequence[Array] = ()
    """The compiled op is first called with these, which have other shapes."""
    casts: bool = False
    """True if the source turns on mixed precision by itself, outside the mode amp."""
    watched: Sequence[int] = ()
    """The positions of the inputs that the op must leave as they are."""
    copies: int = 1
    input_axes: Sequence[int | None] = ()
    """For a huge case, the axis along which the worker makes `copies` copies of each input. See `worker/copies.py`."""
    output_axes: Sequence[int | None] = ()

    @property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *self.earlier_inputs, *self.upstream]

    def header(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "dtypes": self.dtypes,
            "result_shapes": self.result_shapes,
            "mode": self.mode,
            "trainable": self.trainable,
            "compile": self.compile,
            "with_modes": self.with_modes,
            "casts": self.casts or self.mode == "amp",
            "watched": self.watched,
            "copies": self.copies,
            "input_axes": self.input_axes,
            "output_axes": self.output_axes,
            "earlier_count": len(self.earlier_inputs),
            "upstream_count": len(self.upstream),
        }


@dataclass
class PhaseReply:
    """Either the results of a phase, or the exception that it raised."""

    last: bool
    """True if no further reply follows for this case."""
    log_end: int
    """The size of the worker's output when the phase ended."""
    log_start: int = 0
    log: str = ""
    """On a card, what the worker printed during the phase. A fallback to the CPU shows only there."""
    error: str | None = None
    is_own_fault: bool = False
    """True if the exception comes from a mistake in our binding, such as an unknown name."""
    arrays: Sequence[Array] = ()
    dtypes: Sequence[str] = ()
    devices: Sequence[str | None] = ()
    """Where each result is, or None if the framework cannot tell."""
    changed_inputs: Sequence[int] = ()
    """The positions of the watched inputs that no longer hold what was sent."""
    seconds: float = 0.0
