"""The fixtures' short names. They give way to those of any other plugin, whichever was loaded first."""

from __future__ import annotations

import types
from typing import Any

import pytest


@pytest.fixture(scope="module")
def device(devcompat_device: Any) -> Any:
    """The device that the test runs on, with `kind` and `index`."""
    return devcompat_device


@pytest.fixture(scope="module")
def backend(devcompat_backend: Any) -> Any:
    """The framework in this process, set to the test's device."""
    return devcompat_backend


@pytest.fixture(scope="module")
def rng(devcompat_rng: Any) -> Any:
    """A NumPy generator that starts anew in each test, and alike on every device."""
    return devcompat_rng


def offer(plugins: pytest.PytestPluginManager) -> None:
    """pytest prefers the later of two fixtures, so only the plugins that are already there need looking at."""
    taken = {name for plugin in plugins.get_plugins() for name in _fixture_names(plugin)}
    holder = types.ModuleType(__name__)
    fixtures = {"device": device, "backend": backend, "rng": rng}
    vars(holder).update((name, fixture) for name, fixture in fixtures.items() if name not in taken)
    plugins.register(holder, "devcompat-short-names")


def _fixture_names(plugin: object) -> list[str]:
    if getattr(plugin, "__name__", "").startswith("_pytest."):
        return []
    names = []
    for attribute, value in {**vars(type(plugin)), **getattr(plugin, "__dict__", {})}.items():
        if type(value) is types.FunctionType:  # before pytest 8.4, a fixture is a function with a mark
            names += [mark.name or attribute] if (mark := vars(value).get("_pytestfixturefunction")) else []
        elif type(value) is type(device):
            names.append(value.name)
    return names
