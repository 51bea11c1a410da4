"""Collects a user's own tests once for each selected device, and for each framework if they take `backend`."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import CPU, Device
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin import (
    DEVICE_FIXTURE,
    DEVICE_MARKERS,
    DEVICES,
    FRAMEWORK_FIXTURE,
    ISOLATED,
    NEEDS,
)
from pytest_devcompat.plugin.activation import SUITE_RUN, as_usage_error
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.plugin.user_devices import devices_of, frameworks_here


def parametrize(metafunc: pytest.Metafunc) -> None:
    test = metafunc.definition
    for name in _fixtures_implied_by_markers(test):
        if name not in metafunc.fixturenames:
            metafunc.fixturenames.append(name)
    if DEVICE_FIXTURE not in metafunc.fixturenames:
        return

    kinds = _marked_kinds(test)
    devices = [device for device in devices_of(test.config).selected if not kinds or device.kind in kinds]
    if FRAMEWORK_FIXTURE in metafunc.fixturenames:
        names = [DEVICE_FIXTURE, FRAMEWORK_FIXTURE]
        parameters = _for_each_framework(test, devices)
    else:
        names = [DEVICE_FIXTURE]
        parameters = [pytest.param(device, id=str(device), marks=_marks_for_count(test, device)) for device in devices]
    if not parameters:
        # One skipped test takes their place, so that the user sees why the test did not run.
        no_values = [None for _ in names]
        parameters = [pytest.param(*no_values, id=kinds[0], marks=_skip_for_want_of(kinds))]
    metafunc.parametrize(names, parameters, indirect=True, scope="module")


def parameters_of(item: pytest.Item) -> dict[str, Any]:
    """A device that only a marker asks for is found here, and not among the item's fixtures."""
    if not hasattr(item, "callspec"):
        return {}
    return item.callspec.params


def review(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Applies the device markers to every test if the repo opts in, and refuses a --device that no test would use."""
    config = session.config
    if config.pluginmanager.has_plugin(SUITE_RUN):
        return
    for item in items:
        kinds = _opted_in_kinds(item)
        if kinds and not any(device.kind in kinds for device in devices_of(config).selected):
            item.add_marker(_skip_for_want_of(kinds))
    # After an error in collection, the test that would use the device may just be missing.
    if config.getoption("devcompat_device") and not session.testsfailed:
        _refuse_unused_devices(session, items)


def _refuse_unused_devices(session: pytest.Session, items: list[pytest.Item]) -> None:
    if not any(_uses_a_device(item) for item in items):
        _refuse(session, "no test here takes the device or backend fixture. For the built-in probes, add --devcompat.")
        return
    for device in settings_of(session.config).devices:
        if device.is_accelerator and not any(_may_run_on(item, device.kind) for item in items):
            _refuse(session, f"no test here would run on {device.kind}. Check their marks and frameworks.")


def _uses_a_device(item: pytest.Item) -> bool:
    return bool(DEVICE_FIXTURE in parameters_of(item) or item.get_closest_marker(ISOLATED) or _opted_in_kinds(item))


def _may_run_on(item: pytest.Item, kind: str) -> bool:
    parameters = parameters_of(item)
    if DEVICE_FIXTURE not in parameters:
        return kind in _opted_in_kinds(item) or item.get_closest_marker(ISOLATED) is not None
    device = parameters[DEVICE_FIXTURE]
    if device is None or device.kind != kind:
        return False
    framework = parameters.get(FRAMEWORK_FIXTURE)
    return framework is None or device in devices_of(item.config).usable_by(framework)


def _refuse(session: pytest.Session, reason: str) -> None:
    message = f"devcompat: {reason}"
    if not hasattr(session.config, "workerinput"):
        raise pytest.UsageError(message)
    # On an xdist worker an exception would show as a crash of the worker.
    session.shouldfail = message


def _fixtures_implied_by_markers(test: pytest.Item) -> list[str]:
    if test.get_closest_marker(NEEDS):
        return [DEVICE_FIXTURE, FRAMEWORK_FIXTURE]
    if test.get_closest_marker(DEVICES):
        return [DEVICE_FIXTURE]
    return []


def _for_each_framework(test: pytest.Item, devices: list[Device]) -> list[Any]:
    frameworks = frameworks_here(test.config)
    if not frameworks:
        with as_usage_error():
            raise SetupError(f"the backend fixture needs a framework. Install {' or '.join(registry.NAMES)}.")
    parameters = []
    for framework in frameworks:
        for device in devices:
            marks = _marks_for_count(test, device) + _marks_for_framework(test, framework, device)
            parameters.append(pytest.param(device, framework, id=f"{framework}-{device}", marks=marks))
    return parameters


def _marks_for_framework(test: pytest.Item, framework: str, device: Device) -> list[pytest.MarkDecorator]:
    usable = devices_of(test.config).usable_by(framework)
    if device not in usable:
        return [pytest.mark.skip(reason=f"{framework} has no {device}")]
    if not registry.load(framework).devices.one_per_process:
        return []
    # Such a framework cannot change its device. pytest's own process gets the first card, and each test on another
    # device gets a process of its own.
    cards = [other for other in usable if other.is_accelerator]
    device_of_this_process = cards[0] if cards else CPU
    if device == device_of_this_process:
        return []
    return [getattr(pytest.mark, ISOLATED)]


def _marks_for_count(test: pytest.Item, device: Device) -> list[pytest.MarkDecorator]:
    """Skips a test that is marked to need more devices than there are."""
    mark = test.get_closest_marker(DEVICES)
    if mark is None:
        return []
    needed = _count_in(mark, test)
    devices = devices_of(test.config)
    found = len(devices.peers_of(devices.card_for(device)))
    if found >= needed:
        return []
    return [pytest.mark.skip(reason=f"needs {needed} devices, and {device.kind} has {found}")]


def _count_in(mark: pytest.Mark, test: pytest.Item) -> int:
    arguments = [*mark.args, *mark.kwargs.values()]
    if len(arguments) != 1 or type(arguments[0]) is not int or arguments[0] < 1:
        pytest.fail(f"{test.name}: {DEVICES} takes one count of 1 or more, as in {DEVICES}(2)", pytrace=False)
    return arguments[0]


def _skip_for_want_of(kinds: list[str]) -> pytest.MarkDecorator:
    return pytest.mark.skip(reason=f"needs {' or '.join(kinds)}, and none is selected")


def _marked_kinds(test: pytest.Item) -> list[str]:
    """A test with several of these markers runs on any of the kinds."""
    return [kind for kind in DEVICE_MARKERS if test.get_closest_marker(kind)]


def _opted_in_kinds(test: pytest.Item) -> list[str]:
    """The marked kinds, if the repo has asked us to apply the markers to tests that do not take a device too."""
    return _marked_kinds(test) if test.config.getini("devcompat_markers") else []
