"""Framework defects that are already traced, and whether a finding is one of them."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from pytest_devcompat.toml_data import read_toml


@dataclass(frozen=True, eq=False)
class KnownDefect:
    id: str
    summary: str
    evidence: str
    """Why the fault is the framework's: what its docs say, and what a second implementation does."""
    apis: Sequence[str]
    """Globs."""
    verdicts: Sequence[str]
    symptom: str
    """A regular expression that the finding's message must contain."""
    when: Mapping[str, Any] = field(default_factory=dict)
    """Tests on the case's choices and facts, and on dtype, mode and phase: a value, a list, or {min, max}."""
    since: str = ""
    fixed_in: str = ""
    needs_history: bool = False
    intermittent: bool = False
    """It comes and goes on the same input."""
    rare: bool = False
    """Only some of the cases inside its condition show it, or only some CPUs."""

    def affects(self, version: str) -> bool:
        release = release_of(version)
        return (not self.since or release >= release_of(self.since)) and (
            not self.fixed_in or release < release_of(self.fixed_in)
        )

    def covers(self, api: str, values: Mapping[str, Any]) -> bool:
        """Whether the defect may show in this case. The phase is tested only if `values` has one."""
        tests = ((name, test) for name, test in self.when.items() if name != "phase" or name in values)
        return all(_holds(test, values.get(name)) for name, test in tests) and self.concerns(api)

    def may_cover(self, values: Mapping[str, Any]) -> bool:
        """Whether some case with these values lies inside its condition."""
        return all(_holds(test, values[name]) for name, test in self.when.items() if name in values)

    def concerns(self, api: str) -> bool:
        return bool(self._api_pattern.match(api))

    @cached_property
    def _api_pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.apis)))

    def explains(self, verdict: str, message: str) -> bool:
        return verdict in self.verdicts and bool(re.search(self.symptom, message))


def _holds(test: Any, value: Any) -> bool:
    if isinstance(test, dict):
        return value is not None and test.get("min", value) <= value <= test.get("max", value)
    return value in test if isinstance(test, list) else value == test


@cache
def release_of(version: str) -> Version:
    """Builds from source, which Paddle numbers 0.0.0, count as newer than every release."""
    try:
        release = Version(Version(version).base_version)
    except InvalidVersion:
        release = Version("0")
    return release if any(release.release) else Version("9999")


@cache
def load_defects(path: Path) -> tuple[KnownDefect, ...]:
    return tuple(KnownDefect(id=name, **entry) for name, entry in read_toml(path).items())
