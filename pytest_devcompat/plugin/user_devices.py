"""The devices and frameworks that a user's own tests run on."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import sys
from dataclasses import asdict, dataclass, field, replace

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, Device
from pytest_devcompat.doctor.failed_run import diagnosed
from pytest_devcompat.engine.discovery.card_choice import take_inventory
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.plugin.activation import as_usage_error
from pytest_devcompat.plugin.reading import settings_of

HANDED_DOWN = "DEVCOMPAT_DEVICES"
"""For a test's own process, to which its parent's card would look busy."""

_DEVICES = pytest.StashKey["UserDevices"]()


@dataclass
class UserDevices:
    cpu: bool = True
    cards: dict[str, list[int]] = field(default_factory=dict)
    """For each selected accelerator, as it was asked for, the cards that may serve it."""
    kinds: dict[str, list[str]] = field(default_factory=dict)
    """Of the accelerators that each framework sees."""
    turn: int = 0
    """xdist's workers take the free cards in turn."""

    @property
    def selected(self) -> list[Device]:
        return [CPU] * self.cpu + list(map(Device.parse, self.cards))

    def usable_by(self, framework: str) -> list[Device]:
        return [d for d in self.selected if not d.is_accelerator or d.kind in self.kinds.get(framework, ())]

    def card_for(self, device: Device) -> Device:
        """A bare kind becomes one of its free cards."""
        if not device.is_accelerator:
            return device
        indices = self.cards[str(device)]
        return Device(device.kind, indices[self.turn % len(indices)])

    def peers_of(self, card: Device) -> list[Device]:
        alike = (indices for name, indices in self.cards.items() if Device.parse(name).kind == card.kind)
        return list(dict.fromkeys([card, *(Device(card.kind, index) for indices in alike for index in indices)]))

    def as_text(self) -> str:
        return json.dumps(asdict(self))


def devices_of(config: pytest.Config) -> UserDevices:
    if _DEVICES not in config.stash:
        handed_down = os.environ.pop(HANDED_DOWN, "")
        with as_usage_error():
            config.stash[_DEVICES] = UserDevices(**json.loads(handed_down)) if handed_down else _find(config)
    return config.stash[_DEVICES]


def frameworks_here(config: pytest.Config) -> list[str]:
    """Those named; else those that the tests have imported, since a second one may clash; else all installed."""
    with as_usage_error():
        named = list(settings_of(config).frameworks)
    found = [name for name in registry.NAMES if name in sys.modules] or _installed()
    return named or [name for name in found if not registry.load(name).imports.is_often_a_helper] or found


def _find(config: pytest.Config) -> UserDevices:
    """In other processes: importing a framework here is the tests' own choice."""
    settings = replace(settings_of(config), pythons=())
    cards_named = any(device.is_accelerator for device in settings.devices)
    if not cards_named and ((settings.devices and not settings.every_device) or not _installed()):
        return UserDevices()
    with contextlib.closing(Launchers()) as launchers, diagnosed(launchers, settings):
        inventory = take_inventory(launchers, settings, import_for_cpu=False)
    cards = [(str(device), indices) for device, indices in inventory.cards.items() if indices]
    return UserDevices(
        cpu=inventory.cpu,
        cards=dict(cards if settings.devices or settings.every_device else cards[:1]),
        kinds={install.framework: [card["kind"] for card in install.cards] for install in inventory.installs},
        turn=int(getattr(config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw")),
    )


def _installed() -> list[str]:
    return [name for name in registry.NAMES if name in sys.modules or importlib.util.find_spec(name)]
