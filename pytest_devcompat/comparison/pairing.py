"""Chooses the earlier target with which a target is compared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.records import Target

MACHINE_HASH_LENGTH = 8
"""A target's ID starts with a hash of its machine."""

Targets = Mapping[str, Target]
"""By ID."""


class Family(NamedTuple):
    """Only targets of one family are compared with each other."""

    framework: str
    device_kind: str


class _Likeness(NamedTuple):
    """How well an earlier target suits. Tuples compare field by field, so the most important field comes first."""

    same_emulation: bool
    same_id: bool
    same_hash_in_a_fleet: bool
    same_name_in_a_fleet: bool
    same_version: bool
    is_not_a_later_release: bool
    nearness_of_release: int
    same_machine: bool
    same_level: bool
    same_device: bool


def family_of(target: Target) -> Family:
    return Family(target.framework, kind_of(target))


def counterpart(target_id: str, target: Target, earlier: Targets) -> str | None:
    """The ID of the most alike earlier target of its family. If none has its version, the last release before it."""
    candidates = _same_family(target, earlier)
    own_release = release_of(target.version)
    releases = sorted({own_release} | {release_of(other.version) for other in candidates.values()})
    is_in_a_fleet = target.machine is not None

    def likeness(other_id: str) -> _Likeness:
        other = candidates[other_id]
        release = release_of(other.version)
        same_hash = other_id[:MACHINE_HASH_LENGTH] == target_id[:MACHINE_HASH_LENGTH]
        same_machine = machine_of(other_id, other) == machine_of(target_id, target)
        return _Likeness(
            same_emulation=other.emulated == target.emulated,
            same_id=other_id == target_id,
            same_hash_in_a_fleet=is_in_a_fleet and same_hash,
            same_name_in_a_fleet=is_in_a_fleet and same_machine,
            same_version=other.version == target.version,
            is_not_a_later_release=release <= own_release,
            nearness_of_release=-abs(releases.index(release) - releases.index(own_release)),
            same_machine=same_machine,
            same_level=other.level == target.level,
            same_device=other.device == target.device,
        )

    return max(candidates, key=likeness, default=None)


def is_other_release(target: Target, earlier: Targets, later: Targets) -> bool:
    """True if an earlier target is one of several releases, and the later matrix has just one other release.

    For example, a run with Paddle 3.3.1 that is compared with a matrix of five releases has not lost four targets.
    """
    earlier_versions = {other.version for other in _same_family(target, earlier).values()}
    later_versions = {other.version for other in _same_family(target, later).values()}
    return len(earlier_versions) > 1 and len(later_versions) == 1 and target.version not in later_versions


def _same_family(target: Target, targets: Targets) -> Targets:
    return {other_id: other for other_id, other in targets.items() if family_of(other) == family_of(target)}
