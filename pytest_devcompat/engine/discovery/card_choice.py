"""Turns the devices that were asked for into the cards that may be used."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_devcompat.device import CPU, Device, reject_misspelt
from pytest_devcompat.engine.discovery.installs import Install, find_installs, inspect_installs
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.grouping import unique
from pytest_devcompat.system.cards import Survey, survey, visibility_hint


@dataclass
class Inventory:
    installs: list[Install]
    cpu: bool
    """True if the CPU is probed."""
    cards: dict[Device, list[int]] = field(default_factory=dict)
    """For each device as it was asked for, such as npu or npu:1, the indices of the cards that may serve it."""
    surveys: dict[str, Survey] = field(default_factory=dict)
    """What the vendor's tool says, by kind of card."""
    problems: list[str] = field(default_factory=list)
    """The run goes on without what these name, and ends red."""
    notes: list[str] = field(default_factory=list)


def take_inventory(launchers: Launchers, settings: Settings, import_for_cpu: bool = True) -> Inventory:
    """Raises SetupError for a device that was asked for and is absent."""
    wants_everything = settings.every_device or not settings.devices
    named = [device for device in settings.devices if device.is_accelerator]
    named_kinds = [device.kind for device in named]
    installs = find_installs(launchers, settings.pythons, settings.frameworks)
    inventory = Inventory(installs, cpu=wants_everything or CPU in settings.devices)
    wants_cards = wants_everything or bool(named)
    inspect_installs(launchers, installs, inventory.cpu and import_for_cpu, named_kinds if wants_cards else None)
    _report_failed_imports(inventory, are_named=bool(settings.frameworks))

    found_kinds = unique(card.kind for install in installs for card in install.cards)
    for device in named:
        reject_misspelt(device, tuple(found_kinds))
        _require(inventory, device, in_every_framework=bool(settings.frameworks))
    for device in named:
        _choose(inventory, device, is_required=True)
    for kind in found_kinds:
        if wants_everything and kind not in named_kinds:
            _choose(inventory, Device(kind), is_required=False)
    return inventory


def _report_failed_imports(inventory: Inventory, are_named: bool) -> None:
    """A framework that does not load stops the run only if it was named, or if no other one loads."""
    any_loads = any(install.description for install in inventory.installs)
    for install in inventory.installs:
        trouble = install.cpu_trouble or install.card_trouble
        if not trouble:
            continue
        if install.description:
            trouble += " It loads with its cards hidden."
        elif are_named or not any_loads:
            raise SetupError(trouble)
        inventory.problems.append(trouble)


def _require(inventory: Inventory, device: Device, in_every_framework: bool) -> None:
    sentences = []
    for install in inventory.installs:
        reason = _why_lacking(install, device)
        if reason:
            sentences.append(f"{install}: {reason.rstrip('.')}.")
    if not sentences:
        return
    reasons = " ".join(unique(sentences))
    if in_every_framework or len(sentences) == len(inventory.installs):
        raise SetupError(f"there is no device {device}. {reasons}{visibility_hint(device.kind)}")
    inventory.notes.append(f"not probed on {device}: {reasons}")


def _why_lacking(install: Install, device: Device) -> str:
    """Returns "" if the installation sees the device."""
    indices = install.indices_of(device.kind)
    if not indices:
        return install.card_trouble or install.why_absent[device.kind]
    if device.index is not None and device.index not in indices:
        seen = ", ".join(f"{device.kind}:{index}" for index in indices)
        return f"it sees only {seen}. Name one of those, or plain {device.kind}"
    return ""


def _choose(inventory: Inventory, device: Device, is_required: bool) -> None:
    if device.kind not in inventory.surveys:
        inventory.surveys[device.kind] = survey(device.kind)
    usage = inventory.surveys[device.kind]

    if device.index is not None:
        inventory.cards[device] = [device.index]
        busy = usage.card(device.index).busy
        if busy:
            inventory.notes.append(f"{device} is busy ({busy}), and is probed because it was named")
        return

    indices = sorted({index for install in inventory.installs for index in install.indices_of(device.kind)})
    free = [index for index in indices if not usage.card(index).busy]
    in_use = ", ".join(f"{device.kind}:{index} ({usage.card(index).busy})" for index in indices if index not in free)
    if is_required and not free:
        advice = f"Wait, or name one, as in --device={device.kind}:{indices[0]}, to probe it all the same."
        raise SetupError(f"every {device.kind} is busy: {in_use}. {advice}")
    inventory.cards[device] = free
    if in_use:
        inventory.notes.append(f"left alone, being busy: {in_use}")
