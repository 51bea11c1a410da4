"""The steps that the doctor runs beside the framework."""

from __future__ import annotations

import glob
import importlib
import importlib.util
import os
import platform
import re
from typing import TYPE_CHECKING, Any

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server

_NUMPY_REQUIREMENT = re.compile(r"(?mi)^Requires-Dist: numpy *\(?([<>=!~][^;)\n]*)\)? *$")
"""It leaves out a requirement with a condition, such as `numpy>=2; python_version >= "3.12"`."""


def locate(server: Server, framework: str) -> dict[str, Any]:
    """Finds the framework without importing it, since the import may be what fails."""
    spec = importlib.util.find_spec(framework)
    folders = list(spec.submodule_search_locations or []) if spec else []
    requirements = []
    for folder in folders:
        requirements += _numpy_requirements(os.path.dirname(folder), framework)
    return {"python": platform.python_version(), "folders": folders, "numpy_requirement": ",".join(requirements)}


def _numpy_requirements(site_packages: str, framework: str) -> list[str]:
    """It reads the files itself, because Python 3.7 has no importlib.metadata."""
    requirements = []
    for path in glob.glob(os.path.join(glob.escape(site_packages), framework + "*.dist-info", "METADATA")):
        with open(path, encoding="utf-8", errors="replace") as metadata:
            requirements += _NUMPY_REQUIREMENT.findall(metadata.read())
    return requirements


def import_module(server: Server, name: str) -> dict[str, Any]:
    module = importlib.import_module(name)
    return {"version": str(getattr(module, "__version__", ""))}


def submodules(server: Server) -> dict[str, Any]:
    return {"names": list(workloads_of(server).SUBMODULES)}


def first_op(server: Server) -> dict[str, Any]:
    result = server.calls.tensor([1.0, 2.0], "float32") + 1
    return {"values": _to_list(server, result)}


def convolve(server: Server, x: list[Any], weight: list[Any]) -> dict[str, Any]:
    inputs = [_trainable(server, x), _trainable(server, weight)]
    output = workloads_of(server).convolution(*inputs)
    return {"output": _to_list(server, output)}


def convolution_gradients(server: Server, x: list[Any], weight: list[Any], upstream: list[Any]) -> dict[str, Any]:
    convolution = workloads_of(server).convolution
    inputs = [_trainable(server, x), _trainable(server, weight)]
    outputs = [convolution(*inputs)]
    upstreams = [server.calls.tensor(upstream, "float32")]
    x_gradient, weight_gradient = server.calls.backward(convolution, inputs, outputs, [0, 1], upstreams, False)
    return {"x": _to_list(server, x_gradient), "weight": _to_list(server, weight_gradient)}


def _trainable(server: Server, values: list[Any]) -> Any:
    return server.calls.tensor(values, "float32", True)


def _to_list(server: Server, tensor: Any) -> list[Any]:
    server.calls.synchronize()
    return server.calls.to_numpy(tensor).tolist()
