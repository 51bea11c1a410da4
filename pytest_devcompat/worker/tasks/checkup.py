"""The doctor's steps."""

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


def locate(server: Server, framework: str) -> dict[str, Any]:
    """Without importing it."""
    spec = importlib.util.find_spec(framework)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    needs = []
    for folder in folders:
        for path in glob.glob(
            os.path.join(glob.escape(os.path.dirname(folder)), framework + "*.dist-info", "METADATA")
        ):
            with open(path, encoding="utf-8", errors="replace") as metadata:
                needs += re.findall(r"(?mi)^Requires-Dist: numpy *\(?([<>=!~][^;)\n]*)\)? *$", metadata.read())
    return {"python": platform.python_version(), "folders": folders, "numpy_needed": ",".join(needs)}


def import_module(server: Server, name: str) -> dict[str, Any]:
    return {"version": str(getattr(importlib.import_module(name), "__version__", ""))}


def submodules(server: Server) -> dict[str, Any]:
    return {"names": list(workloads_of(server).SUBMODULES)}


def first_op(server: Server) -> dict[str, Any]:
    calls = server.calls
    result = calls.tensor([1.0, 2.0], "float32") + 1
    calls.synchronize()
    return {"values": calls.to_numpy(result).tolist()}


def convolve(server: Server, x: Any, weight: Any, upstream: Any) -> dict[str, Any]:
    """Forward alone if there is no `upstream`."""
    calls, op = server.calls, workloads_of(server).convolution
    inputs = [calls.tensor(values, "float32", True) for values in (x, weight)]
    results = [op(*inputs)]
    if upstream:
        results = calls.backward(op, inputs, results, [0, 1], [calls.tensor(upstream, "float32")], False)
    calls.synchronize()
    return {"values": [calls.to_numpy(result).tolist() for result in results]}
