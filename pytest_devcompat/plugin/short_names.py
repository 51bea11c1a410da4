"""The fixtures `device`, `backend` and `rng`. If another plugin has a fixture with such a name, that one wins."""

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
    """Registers the fixtures whose names are free.

    Of two fixtures with one name pytest takes the later one. So a plugin that is loaded after this one wins by itself.
    """
    taken = set()
    for plugin in plugins.get_plugins():
        taken.update(_fixture_names(plugin))
    holder = types.ModuleType(__name__)
    for name, fixture in {"device": device, "backend": backend, "rng": rng}.items():
        if name not in taken:
            setattr(holder, name, fixture)
    plugins.register(holder, "devcompat-short-names")


def _fixture_names(plugin: object) -> list[str]:
    is_built_in = getattr(plugin, "__name__", "").startswith("_pytest.")
    if is_built_in:
        return []
    # The attributes are read from the dicts, so that no property of the plugin is evaluated.
    attributes = {**vars(type(plugin)), **getattr(plugin, "__dict__", {})}
    names = []
    for attribute, value in attributes.items():
        if type(value) is types.FunctionType:
            # Before pytest 8.4 a fixture is a plain function with a mark.
            mark = vars(value).get("_pytestfixturefunction")
            if mark:
                names.append(mark.name or attribute)
        elif type(value) is type(device):
            names.append(value.name)
    return names
