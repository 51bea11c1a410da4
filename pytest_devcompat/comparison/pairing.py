"""Which earlier target a target is compared with, and what differs between their environments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.records import Target

MACHINE_HASH_LENGTH = 8

Targets = Mapping[str, Target]


def family_of(target: Target) -> tuple[str, str]:
    return target.framework, kind_of(target)


def counterpart(target_id: str, target: Target, earlier: Targets) -> str | None:
    """The most alike of those with its framework and kind of device. Failing its version, the last before it."""

    def likeness(other_id: str) -> tuple[Any, ...]:
        other = earlier[other_id]
        release = release_of(other.version)
        not_later = release <= release_of(target.version)
        same_machine = machine_of(other_id, other) == machine_of(target_id, target)
        return (
            other.emulated == target.emulated,
            other_id == target_id,
            target.machine is not None and other_id[:MACHINE_HASH_LENGTH] == target_id[:MACHINE_HASH_LENGTH],
            target.machine is not None and same_machine,
            other.version == target.version,
            not_later,
            release if not_later else -releases.index(release),
            same_machine,
            other.level == target.level,
            other.device == target.device,
        )

    candidates = [other_id for other_id, other in earlier.items() if family_of(other) == family_of(target)]
    releases = sorted(release_of(earlier[other_id].version) for other_id in candidates)
    return max(candidates, key=likeness, default=None)


def is_other_release(target: Target, earlier: Targets, later: Targets) -> bool:
    """Whether an earlier target is merely one of several releases, of which the later matrix needs only one."""

    def versions(targets: Targets) -> set[str]:
        return {other.version for other in targets.values() if family_of(other) == family_of(target)}

    return len(versions(earlier)) > 1 and len(versions(later)) == 1 and target.version not in versions(later)


def environment_changes(before: Target, after: Target) -> list[str]:
    old, new = dict(_facts(before)), dict(_facts(after))
    return [_in_words(name, old.get(name), new.get(name)) for name in {**old, **new} if old.get(name) != new.get(name)]


def _facts(target: Target) -> Iterator[tuple[str, Any]]:
    yield target.framework, target.version
    yield from (("Python", target.python), ("NumPy", target.numpy))
    yield from (("card", target.device_name), ("emulated", target.emulated))
    yield from (*target.toolkit.items(), *target.host.items(), *target.flags.items())


def _in_words(name: str, old: Any, new: Any) -> str:
    if isinstance(old, list) and isinstance(new, list):
        items = [*(f"+{item}" for item in new if item not in old), *(f"-{item}" for item in old if item not in new)]
        return f"{name}: {' '.join(items)}"
    return f"{name}: {'unset' if old is None else old} -> {'unset' if new is None else new}"
