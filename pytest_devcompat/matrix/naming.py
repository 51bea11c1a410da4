"""What a report calls a target, and the order in which it lists them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.records import Target


def kind_of(target: Target) -> str:
    return target.device.partition(":")[0]


def machine_of(target_id: str, target: Target) -> str:
    """Its name in a fleet or a merge, or else the hash that starts its ID."""
    return target.machine or target_id.partition(f"-{target.framework}-")[0]


def plain_name(target: Target) -> str:
    return f"{target.framework} {target.version} on {'emulated ' * target.emulated}{target.device}"


def names_of(targets: Mapping[str, Target]) -> dict[str, str]:
    """By ID, in the order of a report. Each is unique, and names the machine where there are several."""

    def place(target_id: str) -> tuple[object, ...]:
        target = targets[target_id]
        kind, machine = kind_of(target), machine_of(target_id, target)
        card = target.device.partition(":")[2].zfill(4)
        return target.framework, kind != "cpu", kind, release_of(target.version), len(machine), machine, card

    machines = {target_id: machine_of(target_id, targets[target_id]) for target_id in sorted(targets, key=place)}
    several = len(set(machines.values())) > 1
    names, uses = {}, Counter[str]()
    for target_id, machine in machines.items():
        name = plain_name(targets[target_id]) + f" at {machine}" * several
        uses[name] += 1
        names[target_id] = name + f" ({uses[name]})" * (uses[name] > 1)
    return names
