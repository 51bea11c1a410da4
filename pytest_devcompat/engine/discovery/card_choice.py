"""Turns the devices that were asked for into the cards that each framework will use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_devcompat.device import CPU, Device, reject_misspelt
from pytest_devcompat.engine.discovery.installs import Install, find_installs, inspect_installs
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.errors import SetupError
from pytest_devcompat.system.cards import Survey, survey, visibility_hint


@dataclass
class Inventory:
    installs: list[Install]
    cpu: bool
    cards: dict[Device, list[int]] = field(default_factory=dict)
    """For each request, the cards that may serve it, in order."""
    surveys: dict[str, Survey] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """The run goes on without what these name, and ends red."""
    notes: list[str] = field(default_factory=list)

    def installs_with(self, device: Device) -> list[Install]:
        return [i for i in self.installs if any(card["index"] == device.index for card in i.cards_of(device.kind))]


def take_inventory(launchers: Launchers, settings: Settings, import_for_cpu: bool = True) -> Inventory:
    """Raises SetupError for a device that was asked for and is absent."""
    everything = settings.every_device or not settings.devices
    named = [device for device in settings.devices if device.is_accelerator]
    installs = find_installs(launchers, settings.pythons, settings.frameworks)
    inventory = Inventory(installs, cpu=everything or CPU in settings.devices)
    kinds = [device.kind for device in named] if everything or named else None
    inspect_installs(launchers, installs, inventory.cpu and import_for_cpu, kinds)
    for install in installs:
        if trouble := install.cpu_trouble or install.card_trouble:
            if not install.description and (settings.frameworks or not any(i.description for i in installs)):
                raise SetupError(trouble)
            inventory.problems.append(trouble + " It loads with its cards hidden." * bool(install.description))
    found = tuple(dict.fromkeys(card["kind"] for install in installs for card in install.cards))
    for device in named:
        reject_misspelt(device, found)
        _require(inventory, device, every_framework=bool(settings.frameworks))
    unnamed = [Device(kind) for kind in found if everything and all(device.kind != kind for device in named)]
    for device in named + unnamed:
        _choose(inventory, device, required=device in named)
    return inventory


def _require(inventory: Inventory, device: Device, every_framework: bool) -> None:
    lacking = {str(i): reason for i in inventory.installs if (reason := _why_lacking(i, device))}
    reasons = " ".join(f"{name}: {reason.rstrip('.')}." for name, reason in lacking.items())
    if lacking and (every_framework or all(_why_lacking(install, device) for install in inventory.installs)):
        raise SetupError(f"there is no device {device}. {reasons}{visibility_hint(device.kind)}")
    if lacking:
        inventory.notes.append(f"not probed on {device}: {reasons}")


def _why_lacking(install: Install, device: Device) -> str:
    indices = [card["index"] for card in install.cards_of(device.kind)]
    if not indices:
        return install.card_trouble or install.why_absent[device.kind]
    if device.index is not None and device.index not in indices:
        return f"it sees only {_listed(device.kind, indices)}. Name one of those, or plain {device.kind}"
    return ""


def _choose(inventory: Inventory, device: Device, required: bool) -> None:
    usage = inventory.surveys[device.kind] = inventory.surveys.get(device.kind) or survey(device.kind)
    if device.index is not None:
        inventory.cards[device] = [device.index]
        if busy := usage.card(device.index).busy:
            inventory.notes.append(f"{device} is busy ({busy}), and is probed because it was named")
        return
    indices = sorted({card["index"] for install in inventory.installs for card in install.cards_of(device.kind)})
    in_use = [f"{device.kind}:{i} ({usage.card(i).busy})" for i in indices if usage.card(i).busy]
    inventory.cards[device] = [index for index in indices if not usage.card(index).busy]
    if required and not inventory.cards[device]:
        advice = f"Wait, or name one, as in --device={device.kind}:{indices[0]}, to probe it all the same."
        raise SetupError(f"every {device.kind} is busy: {', '.join(in_use)}. {advice}")
    if in_use:
        inventory.notes.append(f"left alone, being busy: {', '.join(in_use)}")


def _listed(kind: str, indices: Sequence[int]) -> str:
    return ", ".join(f"{kind}:{index}" for index in indices)
