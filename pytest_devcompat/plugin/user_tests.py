"""Collects a user's own tests once for each selected device."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, Device
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin import DEVICE_MARKERS, DEVICES, ISOLATED, NEEDS
from pytest_devcompat.plugin.activation import SUITE_RUN, as_usage_error
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.plugin.user_devices import devices_of, frameworks_here

DEVICE, FRAMEWORK = "_devcompat_device", "_devcompat_framework"


def parametrize(metafunc: pytest.Metafunc) -> None:
    config, node = metafunc.config, metafunc.definition
    implied = (
        [DEVICE, FRAMEWORK] if node.get_closest_marker(NEEDS) else [DEVICE] * bool(node.get_closest_marker(DEVICES))
    )
    metafunc.fixturenames.extend([name for name in implied if name not in metafunc.fixturenames])
    if DEVICE not in metafunc.fixturenames:
        return
    kinds = _marked_kinds(node)
    devices = [device for device in devices_of(config).selected if not kinds or device.kind in kinds]
    if FRAMEWORK in metafunc.fixturenames:
        names = [DEVICE, FRAMEWORK]
        values = [
            pytest.param(
                device, name, id=f"{name}-{device}", marks=[*_too_few(node, device), *_fit(node, name, device)]
            )
            for name in _frameworks(config)
            for device in devices
        ]
    else:
        names = [DEVICE]
        values = [pytest.param(device, id=str(device), marks=_too_few(node, device)) for device in devices]
    values = values or [pytest.param(*[None] * len(names), marks=_none_selected(kinds), id=kinds[0])]
    metafunc.parametrize(names, values, indirect=True, scope="module")


def parameters_of(item: pytest.Item) -> dict[str, Any]:
    """A device that only a marker asks for is here, and not among the item's fixtures."""
    return getattr(getattr(item, "callspec", None), "params", {})


def review(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Applies bare markers where the repo opts in, and refuses a --device that no test would use."""
    config = session.config
    if config.pluginmanager.has_plugin(SUITE_RUN):
        return
    uses_device = any(DEVICE in parameters_of(item) or item.get_closest_marker(ISOLATED) for item in items)
    for item in items if config.getini("devcompat_markers") else ():
        if kinds := _marked_kinds(item):
            uses_device = True
            if not any(device.kind in kinds for device in devices_of(config).selected):
                item.add_marker(_none_selected(kinds))
    if config.getoption("devcompat_device") and not uses_device and not session.testsfailed:
        message = (
            "devcompat: no test here takes the device or backend fixture. For the built-in probes, add --devcompat."
        )
        _refuse(session, message)
    elif config.getoption("devcompat_device") and not session.testsfailed:
        for kind in {device.kind for device in settings_of(config).devices if device.is_accelerator}:
            if not any(_may_run_on(item, kind) for item in items):
                _refuse(session, f"devcompat: no test here would run on {kind}. Check their marks and frameworks.")


def _may_run_on(item: pytest.Item, kind: str) -> bool:
    parameters = parameters_of(item)
    if DEVICE not in parameters:
        is_marked = item.config.getini("devcompat_markers") and kind in _marked_kinds(item)
        return bool(is_marked or item.get_closest_marker(ISOLATED))
    device, framework = parameters[DEVICE], parameters.get(FRAMEWORK)
    if not device or device.kind != kind:
        return False
    return not framework or device in devices_of(item.config).usable_by(framework)


def _refuse(session: pytest.Session, message: str) -> None:
    if not hasattr(session.config, "workerinput"):
        raise pytest.UsageError(message)
    session.shouldfail = message


def _frameworks(config: pytest.Config) -> list[str]:
    with as_usage_error():
        if not (frameworks := frameworks_here(config)):
            raise SetupError(f"the backend fixture needs a framework. Install {' or '.join(registry.NAMES)}.")
    return frameworks


def _fit(node: pytest.Item, framework: str, device: Device) -> list[pytest.MarkDecorator]:
    """A framework with one device for each process keeps pytest's for its first card."""
    usable = devices_of(node.config).usable_by(framework)
    if device not in usable:
        return [pytest.mark.skip(reason=f"{framework} has no {device}")]
    kept = next((other for other in usable if other.is_accelerator), CPU)
    return [getattr(pytest.mark, ISOLATED)] * (registry.load(framework).devices.one_per_process and device != kept)


def _too_few(node: pytest.Item, device: Device) -> list[pytest.MarkDecorator]:
    if not (mark := node.get_closest_marker(DEVICES)):
        return []
    given = [*mark.args, *mark.kwargs.values()]
    if len(given) != 1 or type(given[0]) is not int or given[0] < 1:
        pytest.fail(f"{node.name}: {DEVICES} takes one count of 1 or more, as in {DEVICES}(2)", pytrace=False)
    devices = devices_of(node.config)
    found = len(devices.peers_of(devices.card_for(device)))
    return [pytest.mark.skip(reason=f"needs {given[0]} devices, and {device.kind} has {found}")] * (found < given[0])


def _none_selected(kinds: list[str]) -> pytest.MarkDecorator:
    return pytest.mark.skip(reason=f"needs {' or '.join(kinds)}, and none is selected")


def _marked_kinds(node: pytest.Item) -> list[str]:
    """Stacked markers mean any of these."""
    return [kind for kind in DEVICE_MARKERS if node.get_closest_marker(kind)]
