"""The table of error families in `signatures.toml`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from pytest_devcompat.lazy import lazy
from pytest_devcompat.toml_data import read_toml

ANY_KIND = "*"
_DEVICE_HINTS = {
    "npu": re.compile(r"ascend|npu\b|\bacl|hcc[lp]|cann\b|aic(ore|pu)|\bE[A-Z0-9]\d{4}\b", re.IGNORECASE),
    "gpu": re.compile(r"gpu|cuda|cudnn|cublas|nccl|nvidia", re.IGNORECASE),
}


class Context(IntEnum):
    """How sure it is that a text reports an error. Each names a list of patterns, and admits those before it."""

    anywhere = 0
    """Even in a line marked as a warning or as information."""
    plain = 1
    in_errors = 2
    in_probes = 3
    """Raised by input that is known to be valid."""


@dataclass(eq=False)
class Signature:
    name: str
    kind: str
    cause: str
    step: str
    probe: str
    patterns: Mapping[Context, Sequence[str]]
    effect_of: Sequence[str] = ()
    """Kinds of error that bring this one about, even where the log has them later."""
    only_warns: bool = False

    def matches(self, text: str, context: Context) -> bool:
        return any(pattern.search(text) for needed, pattern in self._compiled if needed <= context)

    def command_for(self, text: str) -> str:
        """With the kind of device that the text speaks of."""
        kind = next((kind for kind, hint in _DEVICE_HINTS.items() if hint.search(text)), None)
        return self.probe.format(device=f" --device={kind}" if kind else "")

    @lazy
    def _compiled(self) -> list[tuple[Context, re.Pattern[str]]]:
        return [(context, _any_of(patterns)) for context, patterns in self.patterns.items()]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


@cache
def _table() -> dict[str, Any]:
    return read_toml(Path(__file__).with_name("signatures.toml"))


@cache
def signatures() -> list[Signature]:
    def read(entry: dict[str, Any]) -> Signature:
        patterns = {context: entry[context.name] for context in Context if context.name in entry}
        fields = {key: value for key, value in entry.items() if key not in Context.__members__}
        return Signature(**{"probe": _table()["kinds"][entry["kind"]], **fields}, patterns=patterns)

    return list(map(read, _table()["signature"]))


@cache
def unknown() -> Signature:
    step = "Read the lines around it. If the machine may be at fault, the command below tells."
    return Signature("unknown", "other", "Unknown: no signature matches it.", step, _table()["kinds"]["other"], {})


@cache
def line_pattern(name: str) -> re.Pattern[str]:
    """One of the table's `lines`."""
    return _any_of(_table()["lines"][name])


def signature_of(text: str, context: Context) -> Signature | None:
    return next((signature for signature in signatures() if signature.matches(text, context)), None)
