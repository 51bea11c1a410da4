"""Runs a user's own tests once for each selected device."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from dataclasses import replace

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, Device
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin import DEVICE_MARKERS
from pytest_devcompat.plugin.activation import SUITE_RUN, as_usage_error
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.probing.discovery.card_choice import Inventory, take_inventory
from pytest_devcompat.probing.workers.launcher import Launchers

_INVENTORY = pytest.StashKey[Inventory]()


def inventory_of(config: pytest.Config) -> Inventory:
    """Of this interpreter, found in other processes: importing a framework here is the tests' own choice."""
    if _INVENTORY not in config.stash:
        with as_usage_error():
            settings = replace(settings_of(config), pythons=())
            cards_named = any(device.is_accelerator for device in settings.devices)
            if not cards_named and ((settings.devices and not settings.every_device) or not _installed()):
                config.stash[_INVENTORY] = Inventory([], cpu=True)
            else:
                with contextlib.closing(Launchers()) as launchers:
                    config.stash[_INVENTORY] = take_inventory(launchers, settings, import_for_cpu=False)
    return config.stash[_INVENTORY]


def selected_devices(config: pytest.Config) -> list[Device]:
    """With no --device, the CPU and the first accelerator found."""
    inventory, settings = inventory_of(config), settings_of(config)
    cards = [device for device, indices in inventory.cards.items() if indices]
    return [CPU] * inventory.cpu + cards[: None if settings.devices or settings.every_device else 1]


def card_for(config: pytest.Config, device: Device) -> Device:
    """A bare kind becomes its first free card; xdist's workers take the free cards in turn."""
    if not device.is_accelerator:
        return device
    indices = inventory_of(config).cards[device]
    worker = int(getattr(config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw"))
    return Device(device.kind, indices[worker % len(indices)])


def parametrize(metafunc: pytest.Metafunc) -> None:
    config, kinds = metafunc.config, _marked_kinds(metafunc.definition)
    devices = [device for device in selected_devices(config) if not kinds or device.kind in kinds]
    absent = pytest.mark.skip(reason=f"needs {' or '.join(kinds)}, and none is selected")
    if "_devcompat_framework" not in metafunc.fixturenames:
        values = [pytest.param(device, id=str(device)) for device in devices]
        metafunc.parametrize(
            "_devcompat_device", values or [pytest.param(None, marks=absent, id=kinds[0])], indirect=True
        )
        return
    frameworks = frameworks_here(config)
    if not frameworks:
        with as_usage_error():
            raise SetupError(f"the backend fixture needs a framework. Install {' or '.join(registry.NAMES)}.")
    pairs = [
        pytest.param(device, name, id=f"{name}-{device}", marks=_obstacle(config, name, device))
        for name in frameworks
        for device in devices
    ]
    pairs = pairs or [pytest.param(None, None, marks=absent, id=kinds[0])]
    metafunc.parametrize(("_devcompat_device", "_devcompat_framework"), pairs, indirect=True)


def frameworks_here(config: pytest.Config) -> list[str]:
    """Those named; else those that the tests have imported, since a second one may clash; else all installed."""
    with as_usage_error():
        named = list(settings_of(config).frameworks)
    return named or [name for name in registry.NAMES if name in sys.modules] or _installed()


def review(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Applies bare markers where the repo opts in, and refuses a --device that no test would use."""
    config = session.config
    if config.pluginmanager.has_plugin(SUITE_RUN):
        return
    uses_device = any("_devcompat_device" in getattr(item, "fixturenames", ()) for item in items)
    for item in items if config.getini("devcompat_markers") else ():
        if kinds := _marked_kinds(item):
            uses_device = True
            if not any(device.kind in kinds for device in selected_devices(config)):
                item.add_marker(pytest.mark.skip(reason=f"needs {' or '.join(kinds)}, and none is selected"))
    if config.getoption("devcompat_device") and not uses_device and not session.testsfailed:
        message = (
            "devcompat: no test here takes the device or backend fixture. For the built-in probes, add --devcompat."
        )
        if not hasattr(config, "workerinput"):
            raise pytest.UsageError(message)
        session.shouldfail = message


def _obstacle(config: pytest.Config, framework: str, device: Device) -> list[pytest.MarkDecorator]:
    installs = [install for install in inventory_of(config).installs if install.framework == framework]
    usable = [d for d in selected_devices(config) if not d.is_accelerator or any(i.cards_of(d.kind) for i in installs)]
    if device not in usable:
        return [pytest.mark.skip(reason=f"{framework} has no {device}")]
    fixed = next((d for d in usable if d.is_accelerator), CPU)
    if registry.load(framework).one_device_per_process and device != fixed:
        reason = f"{framework} keeps one device for a whole process, here {fixed}; run again with --device={device}"
        return [pytest.mark.skip(reason=reason)]
    return []


def _installed() -> list[str]:
    return [name for name in registry.NAMES if name in sys.modules or importlib.util.find_spec(name)]


def _marked_kinds(node: pytest.Item) -> list[str]:
    """Stacked markers mean any of these."""
    return [kind for kind in DEVICE_MARKERS if node.get_closest_marker(kind)]
