"""The `backend` fixture: a framework in pytest's own process, for a user's tests."""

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
        self.name = name
        self.device = device
        self._calls = calls

    @classmethod
    def of(cls, name: str, device: Device) -> InProcessBackend:
        return cls(name, device, registry.load(name).module("calls"))

    def tensor(self, values: Any, dtype: Any = None, trainable: bool = False) -> Any:
        """A tensor on the device. An array keeps its dtype, and Python floats become float32."""
        array = np.asarray(values)
        if dtype is None:
            are_python_floats = array.dtype == "float64" and not isinstance(values, np.ndarray)
            dtype = "float32" if are_python_floats else array.dtype
        # A string is kept as it is, because NumPy does not know "bfloat16".
        dtype_name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        if dtype_name in FORMATS:
            array = FORMATS[dtype_name].round(array)
        return self._calls.tensor(array, dtype_name, trainable)

    def numpy(self, tensor: Any) -> Any:
        """A copy on the host. bfloat16 comes back as float32."""
        return self._calls.to_numpy(tensor)

    def __repr__(self) -> str:
        return f"<{self.name} on {self.device}>"


@contextlib.contextmanager
def using_device(framework: str, device: Device, config: pytest.Config) -> Iterator[None]:
    """Imports the framework, and makes the device its default until the block ends."""
    backend = registry.load(framework)
    # Some frameworks can share a process only if they are imported in a certain order.
    for earlier in backend.imports.after:
        if earlier in frameworks_here(config):
            # If that one cannot be imported, its own tests will report it.
            with contextlib.suppress(Exception):
                importlib.import_module(earlier)
    calls = backend.module("calls")
    with backend.module("runtime").using(device.kind, device.index):
        # Some installs fail only at the first op of a process. That should not be put down to this test's code.
        calls.warm_up()
        yield
