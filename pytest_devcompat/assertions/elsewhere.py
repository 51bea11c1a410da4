"""Calls a function in a process of its own: for another device, or for native code that may crash."""

from __future__ import annotations

import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from pytest_devcompat.assertions.framework import Framework
from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.process import ending


class FailedElsewhere(RuntimeError):
    """The function raised, or its process died."""


def call_elsewhere(framework: Framework, device: Device, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` takes the framework, and then the arguments."""
    # Both pickles are ours, and lie in a folder that only this user can open.
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "order").write_bytes(_pickled(framework, function, arguments))
        variables = {} if device.is_accelerator else dict(framework.backend.devices.hide_accelerators)
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        command = [sys.executable, "-m", __name__, framework.backend.name, str(device), folder]
        run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
        if not (Path(folder) / "reply").exists():
            print(run.stderr, file=sys.stderr)
            raise FailedElsewhere(f"its process {ending(run.returncode)}")
        error, result = pickle.loads((Path(folder) / "reply").read_bytes())
    if error:
        raise FailedElsewhere(error)
    return result


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, framework: Framework) -> None:
        super().__init__(stream)
        self._framework = framework

    def reducer_override(self, value: object) -> Any:
        remake = self._framework.layers.remaker(value)
        return (remake, ()) if remake else super().reducer_override(value)


def _pickled(framework: Framework, function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """A class from a test file travels whole, since only pytest can import that."""
    models = (value for value in arguments if isinstance(value, framework.layers.LAYER))
    names = {type(layer).__module__ for model in models for _, layer in framework.layers.named_layers(model)}
    modules = (sys.modules[name] for name in names & sys.modules.keys())
    of_tests = [module for module in modules if "pytest" in type(module.__loader__).__module__]
    for module in of_tests:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(stream := io.BytesIO(), framework).dump((function, arguments))
        return stream.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"the model has to be sent to another process, and: {error}") from None
    finally:
        for module in of_tests:
            cloudpickle.unregister_pickle_by_value(module)


def _serve(name: str, device: Device, folder: Path) -> None:
    framework = Framework(name)
    framework.calls.open_device(device.kind, device.index)
    framework.calls.warm_up()
    try:
        function, arguments = pickle.loads((folder / "order").read_bytes())
        reply = "", function(framework, *arguments)
    except Exception as error:
        reply = f"{type(error).__name__}: {error}", None
    (folder / "reply").write_bytes(pickle.dumps(reply))
    os._exit(0)  # a framework's own shutdown can take seconds


if __name__ == "__main__":
    _serve(sys.argv[1], Device.parse(sys.argv[2]), Path(sys.argv[3]))
