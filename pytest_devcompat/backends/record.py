"""The records that describe a backend. They hold source text, so pytest can use them without the framework."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_devcompat.device import Device
from pytest_devcompat.matrix.known_defects import KnownDefect, load_defects
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.record import Attributes


@dataclass(frozen=True)
class Code:
    """The statements of the op, which end in a `return`, and those that run once before it, outside any graph."""

    body: str
    setup: str = ""


@dataclass(frozen=True, eq=False)
class Binding:
    """One way to call an op through a framework's public API."""

    op: str
    api: str
    source: Callable[[Attributes], str | Code]
    """An expression or Code, over the op's inputs and the names in `calls.py`. The attributes include `mode`."""
    suffix: str = ""
    """Tells a further API apart in the variant's name."""
    limits: Pins = field(default_factory=dict)
    """Choices for which the API has no argument. Never a way to hide a refusal or a defect."""
    conventions: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    """Also the framework's import name, and the name of this backend's folder."""
    distribution: str
    """Its name for pip."""
    bindings: Sequence[Binding]
    environment: Callable[[Device, str], Mapping[str, str]]
    """Variables that a worker needs, given its device and the framework's version."""
    hide_accelerators: Mapping[str, str]
    """Variables that keep a CPU worker off the cards."""
    relevant_variables: re.Pattern[str]
    """Names of the variables that can change a result, and are recorded."""
    fallback_log: re.Pattern[str]
    """Matches the log of a CPU fallback. The last group that takes part holds the kernel's name."""
    helper_kernels: frozenset[str]
    """Kernels that the framework runs around an op, whose fallback says nothing of the op."""
    fallback_detection: Callable[[Device, str, str], str]
    """How a fallback shows, by device, mode and version. It starts with "unknown" where there is no way to know."""
    precision_switch: Callable[[Device], str]
    """Where a float32 op may be computed at a lower precision, and how to turn that off."""
    one_device_per_process: bool = False
    detach: str = ""
    """The expression for an input, `{}`, that takes no gradient; empty if tensors carry that themselves."""

    @property
    def package(self) -> str:
        return f"{__package__}.{self.name}"

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.name)

    @property
    def known_defects(self) -> Sequence[KnownDefect]:
        return load_defects(self.folder / "known_defects.toml")

    def bindings_of(self, op: str) -> list[Binding]:
        """The main API comes first."""
        return [binding for binding in self.bindings if binding.op == op]
