"""What happens around each of a user's tests: its own process, its needs, its device and its seed."""

from __future__ import annotations

import contextlib
from collections.abc import Generator

import pytest

from pytest_devcompat.plugin import (
    DEVICE_FIXTURE,
    FRAMEWORK_FIXTURE,
    ISOLATED,
    NEEDS,
    RNG_FIXTURE,
    in_process,
    own_process,
    seeding,
)
from pytest_devcompat.plugin.user_devices import devices_of
from pytest_devcompat.plugin.user_tests import parameters_of


class UserTests:
    def __init__(self) -> None:
        self._until_teardown = contextlib.ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Returning True tells pytest that the test has been run."""
        if own_process.is_child() or not item.get_closest_marker(ISOLATED) or item.get_closest_marker("skip"):
            return None
        own_process.run(item, nextitem)
        return True

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """pytest calls this after it has applied the skip markers, and before it sets up the fixtures."""
        parameters = parameters_of(item)
        framework = parameters.get(FRAMEWORK_FIXTURE)
        if framework:
            device = devices_of(item.config).card_for(parameters[DEVICE_FIXTURE])
            if item.get_closest_marker(NEEDS):
                from pytest_devcompat.plugin import needs_marker

                needs_marker.skip_unless_met(item, framework, device)
            self._until_teardown.enter_context(in_process.using_device(framework, device, item.config))
        if _takes_rng(item):
            seeding.reseed(item, "setup")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not _takes_rng(item):
            return (yield)
        # A module's fixture draws numbers only in the first test that runs. So the test's body gets a new seed, which
        # makes its numbers independent of which other tests were selected.
        seeding.reseed(item)
        with seeding.reseeding_each_example(item):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._until_teardown:
            return (yield)


def _takes_rng(item: pytest.Item) -> bool:
    return RNG_FIXTURE in getattr(item, "fixturenames", ())
