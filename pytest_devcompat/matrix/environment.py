"""What differs between the environments of two targets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_devcompat.matrix.records import Target


@dataclass(frozen=True)
class Difference:
    """One fact about the environment, such as the driver's version. A side that lacks the fact has None."""

    name: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if isinstance(self.before, list) and isinstance(self.after, list):
            added = [f"+{item}" for item in self.after if item not in self.before]
            removed = [f"-{item}" for item in self.before if item not in self.after]
            return f"{self.name}: {' '.join(added + removed)}"
        return f"{self.name}: {_shown(self.before)} -> {_shown(self.after)}"


def differences(before: Target, after: Target) -> list[Difference]:
    old = _facts(before)
    new = _facts(after)
    names = old | new
    return [Difference(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)]


def environment_changes(before: Target, after: Target) -> list[str]:
    """Each difference in words, such as "cann: 8.0 -> 8.1"."""
    return [str(difference) for difference in differences(before, after)]


def _facts(target: Target) -> dict[str, Any]:
    return {
        target.framework: target.version,
        "Python": target.python,
        "NumPy": target.numpy,
        "card": target.device_name,
        "emulated": target.emulated,
        **target.toolkit,
        **target.host,
        **target.flags,
    }


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)
