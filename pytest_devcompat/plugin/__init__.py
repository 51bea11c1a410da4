"""The hooks and fixtures that every pytest run loads.

A project that does not use the plugin should not be slowed down by it, so the rest is imported only when it is needed.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections import abc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_devcompat.plugin import options, short_names

if TYPE_CHECKING:
    from numpy.random import Generator

    from pytest_devcompat.device import Device
    from pytest_devcompat.plugin.in_process import InProcessBackend

DEVICE_MARKERS = ("cpu", "gpu", "npu")
NEEDS = "devcompat_needs"
DEVICES = "devcompat_devices"
ISOLATED = "devcompat_isolated"
MARKERS = {
    NEEDS: "(op, dtype, mode, backward, **attributes): skip unless a probe shows that the op works on the device",
    DEVICES: "(count): skip unless so many cards of the test's kind are selected",
    ISOLATED: ": run the test in a process of its own",
}
"""Each marker's name, with the rest of its line in `pytest --markers`."""

DEVICE_FIXTURE = "_devcompat_device"
FRAMEWORK_FIXTURE = "_devcompat_framework"
RNG_FIXTURE = "devcompat_rng"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add_options(parser)
    short_names.offer(pluginmanager)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> abc.Generator[None, Any, Any]:
    """`--device` is added only after the conftests have been loaded, because one of them may add its own."""
    result = yield
    options.claim_short_device_option(parser, args)
    return result


def pytest_configure(config: pytest.Config) -> None:
    for kind in DEVICE_MARKERS:
        config.addinivalue_line("markers", f"{kind}: run a test that takes `device` or `backend` on {kind} only")
    for name, text in MARKERS.items():
        config.addinivalue_line("markers", name + text)
    may_name_the_suites = any("suites" in argument for argument in config.args)
    if options.any_given(config) or may_name_the_suites:
        from pytest_devcompat.plugin import activation

        activation.configure(config)


def probe_when_collected(config: pytest.Config, suites: Path) -> None:
    """The conftest of a checkout calls this, so that its copy of the suites runs like the installed one."""
    from pytest_devcompat.plugin import activation

    activation.start_if_collected(config, suites)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if DEVICE_FIXTURE in metafunc.fixturenames or _is_marked(metafunc.definition):
        from pytest_devcompat.plugin import user_tests

        user_tests.parametrize(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getini("devcompat_markers") or config.getoption("devcompat_device"):
        from pytest_devcompat.plugin import user_tests

        user_tests.review(session, items)


def pytest_collection_finish(session: pytest.Session) -> None:
    if any(_is_marked(item) or _takes_our_fixtures(item) for item in session.items):
        from pytest_devcompat.plugin import running

        session.config.pluginmanager.register(running.UserTests())


def _is_marked(node: pytest.Item) -> bool:
    return any(mark.name in MARKERS for mark in node.iter_markers())


def _takes_our_fixtures(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    return DEVICE_FIXTURE in names or RNG_FIXTURE in names


# Tests are parametrized on these private names, so that a repo's own `device` or `backend` is left alone.
# All have module scope, so that `@given` and a repo's module fixtures can take them. What must happen for each
# test happens in `running.py`.
@pytest.fixture(scope="module")
def _devcompat_device(request: pytest.FixtureRequest) -> Device:
    from pytest_devcompat.plugin.user_devices import devices_of

    return devices_of(request.config).card_for(request.param)


@pytest.fixture(scope="module")
def _devcompat_framework(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def devcompat_device(_devcompat_device: Device) -> Device:
    """The device that the test runs on, with `kind` and `index`."""
    return _devcompat_device


@pytest.fixture(scope="module")
def devcompat_devices(request: pytest.FixtureRequest, _devcompat_device: Device) -> list[Device]:
    """The test's device, and then the other selected cards of its kind."""
    from pytest_devcompat.plugin.user_devices import devices_of

    return devices_of(request.config).peers_of(_devcompat_device)


@pytest.fixture(scope="module")
def devcompat_backend(_devcompat_device: Device, _devcompat_framework: str) -> InProcessBackend:
    """The framework in this process, set to the test's device."""
    from pytest_devcompat.plugin.in_process import InProcessBackend

    return InProcessBackend.of(_devcompat_framework, _devcompat_device)


@pytest.fixture(scope="module")
def devcompat_rng(request: pytest.FixtureRequest) -> Generator:
    """A NumPy generator that starts anew in each test, and alike on every device."""
    from pytest_devcompat.plugin.seeding import generator_of

    return generator_of(request.config)
