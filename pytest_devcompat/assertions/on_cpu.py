"""Makes a model's pass on the CPU: here, or in a process of its own where a framework keeps one device for good."""

from __future__ import annotations

import copy
import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from pytest_devcompat.assertions.framework import Framework
from pytest_devcompat.assertions.passes import Pass, Recorder


def pass_on_cpu(framework: Framework, model: Any, inputs: Sequence[Any], backward: bool) -> Pass:
    if not framework.backend.one_device_per_process:
        return _here(framework, model, inputs, backward)
    # Both pickles are ours, and lie in a folder that only this user can open.
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "order").write_bytes(_pickled(framework, model, (model, inputs, backward)))
        variables = {
            **framework.backend.hide_accelerators,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        command = [sys.executable, "-m", __name__, framework.backend.name, folder]
        run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
        if not (Path(folder) / "pass").exists():
            raise RuntimeError(f"the model could not be run on the CPU:\n{run.stderr[-3000:]}")
        return pickle.loads((Path(folder) / "pass").read_bytes())


def _here(framework: Framework, model: Any, inputs: Sequence[Any], backward: bool) -> Pass:
    with framework.backend.module("runtime").using("cpu", None):
        framework.calls.warm_up()
        model = copy.deepcopy(model)
        framework.layers.move(model)
        return Recorder(framework, model).run(inputs, backward)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, framework: Framework) -> None:
        super().__init__(stream)
        self._framework = framework

    def reducer_override(self, value: object) -> Any:
        remake = self._framework.layers.remaker(value)
        return (remake, ()) if remake else super().reducer_override(value)


def _pickled(framework: Framework, model: Any, order: object) -> bytes:
    """A class from a test file travels whole, since only pytest can import that."""
    names = {type(layer).__module__ for _, layer in framework.layers.named_layers(model)} & sys.modules.keys()
    of_tests = [sys.modules[name] for name in names if "pytest" in type(sys.modules[name].__loader__).__module__]
    for module in of_tests:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(stream := io.BytesIO(), framework).dump(order)
        return stream.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"the model has to be sent to a process that runs it on the CPU, and: {error}") from None
    finally:
        for module in of_tests:
            cloudpickle.unregister_pickle_by_value(module)


def _serve(name: str, folder: Path) -> None:
    framework = Framework(name)
    framework.calls.open_device("cpu", None)
    found = _here(framework, *pickle.loads((folder / "order").read_bytes()))
    (folder / "pass").write_bytes(pickle.dumps(found))
    os._exit(0)  # a framework's own shutdown can take seconds


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))
