"""The framework in pytest's own process, for a user's tests."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import Device
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.plugin.user_devices import frameworks_here


class InProcessBackend:
    def __init__(self, name: str, device: Device, calls: ModuleType) -> None:
        self.name, self.device, self._calls = name, device, calls

    @classmethod
    def of(cls, name: str, device: Device) -> InProcessBackend:
        return cls(name, device, registry.load(name).module("calls"))

    def tensor(self, values: Any, dtype: Any = None, trainable: bool = False) -> Any:
        """A tensor on the device. An array keeps its dtype, and Python floats become float32."""
        array = np.asarray(values)
        if dtype is None:
            dtype = "float32" if array.dtype == "float64" and not isinstance(values, np.ndarray) else array.dtype
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        return self._calls.tensor(FORMATS[name].round(array) if name in FORMATS else array, name, trainable)

    def numpy(self, tensor: Any) -> Any:
        """A copy on the host; bfloat16 comes back as float32."""
        return self._calls.to_numpy(tensor)

    def __repr__(self) -> str:
        return f"<{self.name} on {self.device}>"


@contextlib.contextmanager
def opened(name: str, device: Device, config: pytest.Config) -> Iterator[InProcessBackend]:
    for earlier in registry.load(name).imports.after:
        if earlier in frameworks_here(config):
            with contextlib.suppress(Exception):  # its own tests will report it
                importlib.import_module(earlier)
    calls, runtime = map(registry.load(name).module, ("calls", "runtime"))
    with runtime.using(device.kind, device.index):
        calls.warm_up()  # a fault of the very first op is not this test's
        yield InProcessBackend(name, device, calls)
