"""What happens around each of a user's tests: its needs, its device, its seed, its own process."""

from __future__ import annotations

import contextlib
from collections.abc import Generator

import pytest

from pytest_devcompat.plugin import ISOLATED, NEEDS, in_process, own_process, seeding
from pytest_devcompat.plugin.user_devices import devices_of
from pytest_devcompat.plugin.user_tests import DEVICE, FRAMEWORK, parameters_of


class UserTests:
    def __init__(self) -> None:
        self._on_device = contextlib.ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if item.get_closest_marker(ISOLATED) and not (own_process.is_child() or item.get_closest_marker("skip")):
            own_process.run(item, nextitem)
            return True
        return None

    # After pytest's own skipping, which comes first, and before the fixtures, since this plugin is registered later.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        parameters = parameters_of(item)
        if parameters.get(FRAMEWORK):
            device = devices_of(item.config).card_for(parameters[DEVICE])
            if item.get_closest_marker(NEEDS):
                from pytest_devcompat.plugin import needs_marker

                needs_marker.skip_unless_met(item, parameters[FRAMEWORK], device)
            self._on_device.enter_context(in_process.opened(parameters[FRAMEWORK], device, item.config))
        if _is_seeded(item):
            seeding.reseed(item, "setup")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with seeding.reseeding_each_example(item) if _is_seeded(item) else contextlib.nullcontext():
            if _is_seeded(item):
                seeding.reseed(item)  # whether a module's fixture drew first depends on which tests were selected
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._on_device:
            return (yield)


def _is_seeded(item: pytest.Item) -> bool:
    return "devcompat_rng" in getattr(item, "fixturenames", ())
