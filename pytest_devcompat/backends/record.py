"""The records that describe a backend. They hold source text, so pytest can use them without the framework."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_devcompat.backends.capabilities import (
    MATCHES_NOTHING,
    Devices,
    Fallbacks,
    Imports,
    ModeDetails,
    Releases,
    Syntax,
    Tracing,
)
from pytest_devcompat.matrix.known_defects import KnownDefect, load_defects
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.record import Attributes


@dataclass(frozen=True)
class Code:
    """The statements of the op, which end in a `return`, and those that run once before it, outside any graph."""

    body: str
    setup: str = ""
    """Of what it defines, the body may use only `layer`, unless the op is a procedure."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """For inputs that the set-up has copied into the layer: the parameter that takes each one's gradient."""
    definitions: str = ""
    """Classes and functions that must stand at the top of a file, for a tool that rewrites their source."""
    changes_layer: bool = False
    """A second call would return something else, so none is made before the one that is judged."""


@dataclass(frozen=True, eq=False)
class Binding:
    """One way to call an op through a framework's public API."""

    op: str
    api: str
    source: Callable[[Attributes], str | Code]
    """An expression or Code, over the op's inputs and the names in `calls.py`.

    The attributes include the cell's `mode`, `form` and `dtype`.
    """
    suffix: str = ""
    """Tells a further API apart in the variant's name."""
    limits: Pins = field(default_factory=dict)
    """Choices for which the API has no argument. Never a way to hide a refusal or a defect."""
    conventions: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def absent(cls, op: str) -> Binding:
        """For the `not-run` cells of an op that a backend does not bind."""
        return cls(op, "", lambda a: "")


@dataclass(frozen=True, eq=False)
class Backend:
    """All that the host knows about one framework. Only the first three arguments are required."""

    name: str
    """The backend's name, which is also the name under which the framework is imported."""
    distribution: str
    """The framework's name for pip."""
    bindings: Sequence[Binding]
    _: KW_ONLY
    home: Path | None = None
    """The folder with `calls.py` and `runtime.py`, for a backend from outside this package."""
    modes: Sequence[str] = ("eager", "graph")
    aliases: Sequence[str] = ()
    """Other names that users give the framework, in lower case."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The framework's own words for refusing valid input: a regular expression for each `unsupported-` kind.

    They are tried before the table of errors that all frameworks share.
    """
    error_noise: re.Pattern[str] = MATCHES_NOTHING
    """Matches what is cut from the framework's errors: stack traces, and names that change from case to case."""
    more_defects: Sequence[Path] = ()
    """Files of known defects, besides those in the folder's `known_defects/`."""
    devices: Devices = field(default_factory=Devices)
    fallbacks: Fallbacks = field(default_factory=Fallbacks)
    mode_details: ModeDetails = field(default_factory=ModeDetails)
    syntax: Syntax = field(default_factory=Syntax)
    tracing: Tracing = field(default_factory=Tracing)
    releases: Releases = field(default_factory=Releases)
    imports: Imports = field(default_factory=Imports)

    @property
    def package(self) -> str:
        """The name under which its folder is imported beside the framework."""
        return f"devcompat_backend_{self.name}" if self.home else f"{__package__}.{self.name}"

    @property
    def folder(self) -> Path:
        return self.home or Path(__file__).with_name(self.name)

    def module(self, part: str) -> ModuleType:
        """One of its modules that import the framework, for use in a user's own process."""
        return importlib.import_module(f"{self.package}.{part}")

    @cached_property
    def known_defects(self) -> Sequence[KnownDefect]:
        files = [*sorted(self.folder.glob("known_defects/*.toml")), *self.more_defects]
        return [defect for file in files for defect in load_defects(file)]

    def bindings_of(self, op: str) -> list[Binding]:
        """The main API comes first."""
        return sorted(self._by_op.get(op, []), key=lambda binding: bool(binding.suffix))

    @cached_property
    def _by_op(self) -> dict[str, list[Binding]]:
        by_op: dict[str, list[Binding]] = {}
        for binding in self.bindings:
            by_op.setdefault(binding.op, []).append(binding)
        return by_op
