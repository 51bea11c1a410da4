"""The hooks that every pytest run pays for. They import the rest only when it is asked for.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_devcompat.plugin import options

if TYPE_CHECKING:
    from pytest_devcompat.device import Device
    from pytest_devcompat.plugin.in_process import InProcessBackend

DEVICE_MARKERS = ("cpu", "gpu", "npu")


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None, Any, Any]:
    result = yield
    options.claim_short_device_option(parser, args)
    return result


def pytest_configure(config: pytest.Config) -> None:
    for kind in DEVICE_MARKERS:
        config.addinivalue_line("markers", f"{kind}: run a test that takes `device` or `backend` on {kind} only")
    if options.any_given(config) or any("suites" in argument for argument in config.args):
        from pytest_devcompat.plugin import activation

        activation.configure(config)


def probe_when_collected(config: pytest.Config, suites: Path) -> None:
    """For the conftest of a checkout: makes its copy of the suites run as the installed one does."""
    from pytest_devcompat.plugin import activation

    activation.start_if_collected(config, suites)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_devcompat_device" in metafunc.fixturenames:
        from pytest_devcompat.plugin import user_tests

        user_tests.parametrize(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getini("devcompat_markers") or config.getoption("devcompat_device"):
        from pytest_devcompat.plugin import user_tests

        user_tests.review(session, items)


# Tests are parametrized on these private names, so that a repo's own `device` or `backend` is left alone.
@pytest.fixture
def _devcompat_device(request: pytest.FixtureRequest) -> Device:
    from pytest_devcompat.plugin import user_tests

    return user_tests.card_for(request.config, request.param)


@pytest.fixture
def _devcompat_framework(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def devcompat_device(_devcompat_device: Device) -> Device:
    """The device that the test runs on, with `kind` and `index`."""
    return _devcompat_device


@pytest.fixture
def devcompat_backend(
    request: pytest.FixtureRequest, _devcompat_device: Device, _devcompat_framework: str
) -> Iterator[InProcessBackend]:
    """The framework in this process, set to the test's device."""
    from pytest_devcompat.plugin import in_process

    with in_process.opened(_devcompat_framework, _devcompat_device, request.config) as backend:
        yield backend


@pytest.fixture
def device(devcompat_device: Device) -> Device:
    """The device that the test runs on, with `kind` and `index`."""
    return devcompat_device


@pytest.fixture
def backend(devcompat_backend: InProcessBackend) -> InProcessBackend:
    """The framework in this process, set to the test's device."""
    return devcompat_backend
