"""What a report calls a target, and the order in which it lists them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.records import Cell, Target


def kind_of(target: Target) -> str:
    """Such as "npu" for a target on npu:3."""
    return target.device.partition(":")[0]


def machine_of(target_id: str, target: Target) -> str:
    """The machine's name in a fleet or a merge, or else the hash that starts the target's ID."""
    if target.machine:
        return target.machine
    return target_id.partition(f"-{target.framework}-")[0]


def installation_of(target_id: str, target: Target) -> tuple[str, str, str]:
    """Its machine, framework and version. The targets of one installation differ only in their device."""
    return machine_of(target_id, target), target.framework, target.version


def device_of(target: Target) -> str:
    """An emulated device says nothing about real hardware, so it is always called emulated."""
    return f"emulated {target.device}" if target.emulated else target.device


def computed_by(cell: Cell, targets: Mapping[str, Target]) -> str:
    """The ID of the target whose card computed the cell, or the cell's own if that card is not among the targets."""
    if cell.ran_on:
        own_installation = installation_of(cell.target, targets[cell.target])
        for target_id, target in targets.items():
            if target.device == cell.ran_on and installation_of(target_id, target) == own_installation:
                return target_id
    return cell.target


def plain_name(target: Target) -> str:
    return f"{target.framework} {target.version} on {device_of(target)}"


def names_of(targets: Mapping[str, Target]) -> dict[str, str]:
    """A unique name for each ID, in the order of a report. The machine is named only if there are several."""
    machines = {machine_of(target_id, target) for target_id, target in targets.items()}
    names = {}
    uses: Counter[str] = Counter()
    for target_id in sorted(targets, key=lambda target_id: _sort_key(target_id, targets[target_id])):
        target = targets[target_id]
        name = plain_name(target)
        if len(machines) > 1:
            name += f" at {machine_of(target_id, target)}"
        uses[name] += 1
        if uses[name] > 1:
            name += f" ({uses[name]})"
        names[target_id] = name
    return names


def joint_name(target_ids: Sequence[str], targets: Mapping[str, Target], names: Mapping[str, str]) -> str:
    """One name for several devices of an installation, such as "paddle 3.3.1 on npu:0, npu:1"."""
    first_id, *other_ids = target_ids
    other_devices = [targets[target_id].device for target_id in other_ids]
    return ", ".join([names[first_id], *other_devices])


def _sort_key(target_id: str, target: Target) -> tuple[object, ...]:
    """Within a framework the CPU comes first, and then the oldest release."""
    kind, _, card = target.device.partition(":")
    is_accelerator = kind != "cpu"
    machine = machine_of(target_id, target)
    return target.framework, is_accelerator, kind, release_of(target.version), _natural(machine), _natural(card)


def _natural(name: str) -> tuple[int, str]:
    """Sorts gw2 before gw10."""
    return len(name), name
