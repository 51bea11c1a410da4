"""Finds the devices and the frameworks that a user's own tests run on."""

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
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.grouping import unique
from pytest_devcompat.plugin.activation import as_usage_error
from pytest_devcompat.plugin.reading import settings_of

PARENTS_DEVICES_VARIABLE = "DEVCOMPAT_DEVICES"
"""A test's own process gets the devices from its parent. If it looked for itself, the parent's card would be busy."""

_DEVICES = pytest.StashKey["UserDevices"]()


@dataclass
class UserDevices:
    cpu: bool = True
    cards: dict[str, list[int]] = field(default_factory=dict)
    """For each selected accelerator, the indices of the cards that can serve it, as in `{"npu": [1, 2]}`."""
    kinds_by_framework: dict[str, list[str]] = field(default_factory=dict)
    """The kinds of accelerator that each framework sees."""
    worker_index: int = 0
    """The number of this xdist worker. The workers take the free cards in turn."""

    @property
    def selected(self) -> list[Device]:
        accelerators = [Device.parse(name) for name in self.cards]
        return [CPU, *accelerators] if self.cpu else accelerators

    def usable_by(self, framework: str) -> list[Device]:
        kinds = self.kinds_by_framework.get(framework, [])
        return [device for device in self.selected if not device.is_accelerator or device.kind in kinds]

    def card_for(self, device: Device) -> Device:
        """Turns a bare kind, such as `npu`, into one of its free cards."""
        if not device.is_accelerator:
            return device
        indices = self.cards[str(device)]
        return Device(device.kind, indices[self.worker_index % len(indices)])

    def peers_of(self, card: Device) -> list[Device]:
        """The card itself, and then the other selected cards of its kind."""
        peers = [card]
        for name, indices in self.cards.items():
            if Device.parse(name).kind == card.kind:
                peers += [Device(card.kind, index) for index in indices]
        return unique(peers)

    def as_json(self) -> str:
        return json.dumps(asdict(self))


def devices_of(config: pytest.Config) -> UserDevices:
    """It looks for the devices at the first call only."""
    if _DEVICES not in config.stash:
        from_parent = os.environ.pop(PARENTS_DEVICES_VARIABLE, None)
        if from_parent:
            config.stash[_DEVICES] = UserDevices(**json.loads(from_parent))
        else:
            with as_usage_error():
                config.stash[_DEVICES] = _find_devices(config)
    return config.stash[_DEVICES]


def frameworks_here(config: pytest.Config) -> list[str]:
    """The frameworks that the `backend` fixture runs with."""
    with as_usage_error():
        named = list(settings_of(config).frameworks)
    if named:
        return named
    # If the tests have imported a framework, no other is added, since two can clash in one process.
    imported = [name for name in registry.NAMES if name in sys.modules]
    candidates = imported or _installed_frameworks()
    # A Paddle project may use PyTorch only to load data, for example.
    main_ones = [name for name in candidates if not registry.load(name).imports.is_often_a_helper]
    return main_ones or candidates


def _find_devices(config: pytest.Config) -> UserDevices:
    """The frameworks are asked in other processes, because only the tests may decide to import one in this process."""
    settings = replace(settings_of(config), pythons=())
    if not _must_look_for_cards(settings):
        return UserDevices()
    with contextlib.closing(Launchers()) as launchers, diagnosed(launchers, settings):
        inventory = take_inventory(launchers, settings, import_for_cpu=False)

    devices = UserDevices(cpu=inventory.cpu, worker_index=_worker_index(config))
    takes_first_accelerator_only = not settings.devices and not settings.every_device
    for request, indices in inventory.cards.items():
        if indices:
            devices.cards[str(request)] = indices
            if takes_first_accelerator_only:
                break
    for install in inventory.installs:
        devices.kinds_by_framework[install.framework] = [card.kind for card in install.cards]
    return devices


def _must_look_for_cards(settings: Settings) -> bool:
    if any(device.is_accelerator for device in settings.devices):
        return True
    is_only_cpu_named = bool(settings.devices) and not settings.every_device
    return not is_only_cpu_named and bool(_installed_frameworks())


def _worker_index(config: pytest.Config) -> int:
    """xdist names its workers gw0, gw1 and so on."""
    worker_id = getattr(config, "workerinput", {}).get("workerid", "gw0")
    return int(worker_id.removeprefix("gw"))


def _installed_frameworks() -> list[str]:
    return [name for name in registry.NAMES if name in sys.modules or importlib.util.find_spec(name)]
