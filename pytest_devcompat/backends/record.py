"""The records that describe a backend. They hold source text, so pytest can use them without the framework."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_devcompat.device import Device
from pytest_devcompat.matrix.known_defects import KnownDefect, load_defects
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.record import Attributes

_NOTHING = re.compile("(?!)")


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
    name: str
    """Also the framework's import name."""
    distribution: str
    """Its name for pip."""
    bindings: Sequence[Binding]
    environment: Callable[[Device, str], Mapping[str, str]] = lambda device, version: {}
    """Variables that a worker needs, given its device and the framework's version."""
    hide_accelerators: Mapping[str, str] = field(default_factory=dict)
    """Variables that keep a CPU worker off the cards."""
    relevant_variables: re.Pattern[str] = _NOTHING
    """Names of the variables that can change a result, and are recorded."""
    fallback_log: re.Pattern[str] = _NOTHING
    """Matches the log of a CPU fallback. The last group that takes part holds the kernel's name."""
    helper_kernels: frozenset[str] = frozenset()
    """Kernels that the framework runs around an op, whose fallback says nothing of the op."""
    fallback_detection: Callable[[Device, str, str], str] = lambda device, mode, version: "unknown"
    """How a fallback shows, by device, mode and version. It starts with "unknown" where there is no way to know."""
    precision_switch: Callable[[Device], str] = lambda device: ""
    """Where a float32 op may be computed at a lower precision, and how to turn that off."""
    one_device_per_process: bool = False
    detach: str = ""
    """The expression for an input, `{}`, that takes no gradient; empty if tensors carry that themselves."""
    modes: Sequence[str] = ("eager", "graph")
    model_class: tuple[str, str] = ("", "")
    """For amp and deploy: the base class of a model, and the method that computes."""
    compiled_amp_levels: Sequence[str] = ()
    """Levels that cost as much as a compile, and so get as few cases."""
    deploy_remedy: str = ""
    """In words, what `exported(..., remedied=True)` changes. It is tried as a workaround."""
    has_second_order: bool = False
    other_names: Mapping[str, str] = field(default_factory=dict)
    """For tracing: the ops of the APIs that no binding names, by their last name in small letters, without `_`."""
    dtype_names: Mapping[str, str] = field(default_factory=dict)
    """For tracing: the dtypes that the framework's module has under another name."""
    layer_setup: str = ""
    """For tracing: statements that give `layer` the tensors in `given`, and leave its parameters in `own`, by name.

    `{training}` and `{casts}` stand for its mode, and for the dtype that it casts to or None.
    """
    autocast: str = ""
    """For tracing: the context manager for mixed precision, with `{level}` and `{dtype}`."""
    home: Path | None = None
    """The folder with `calls.py` and `runtime.py`, for a backend from outside this package."""
    more_defects: Sequence[Path] = ()
    """Files of known defects, beside those in the folder's `known_defects/`."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Its own words for refusing valid input: a pattern for each `unsupported-` kind. They come before the table's."""
    every_card: Callable[[str, Sequence[int]], Mapping[str, str]] = lambda kind, indices: {}
    """Variables that let one worker reach several cards, in the place of those of `environment`."""
    aliases: Sequence[str] = ()
    """What else users call it, in small letters."""
    is_often_a_helper: bool = False
    """Repos of other frameworks import it too, for data or as an oracle, so the fixtures prefer those."""
    import_after: Sequence[str] = ()
    """Frameworks that cannot be imported once this one has been."""
    launcher_since: str = "0.1"
    """The first release that has the launcher of `ranks.py`."""
    nightly: Sequence[str] = ()
    """The releases that the nightly run watches beside the newest, oldest first."""
    also_needs: Callable[[str], Sequence[str]] = lambda version: ()
    """What a release needs from pip without declaring it."""
    permute: str = "{}.transpose({})"
    """The expression for an input with its axes in the order of a tuple; a view, where there are views."""
    why_no_mode: Callable[[Device, str, str], str] = lambda device, mode, version: ""
    """For one of `modes` that a device or a release lacks."""
    amp_levels: Sequence[str] = ("O1", "O2")
    placing: str = ""
    """For tracing: the context manager that puts new tensors on the device, where opening it does not."""
    noise: re.Pattern[str] = _NOTHING
    """What is cut from its errors: stacks, and names that change from case to case."""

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
