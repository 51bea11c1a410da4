"""torch.nn.functional.avg_pool3d, float32, eager mode, forward, on cpu: error.

Written by pytest-devcompat. Exits with 1 while the defect is there, 0 once it is gone, and 2 if it cannot run.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from math import inf, nan

import numpy as np

SEEN = 'RuntimeError: input image (T: 2 H: 2 W: 1) smaller than kernel size (kT: 2 kH: 2 kW: 2)'


def case():
    x = tensor(np.reshape([1.0, -4.0, -1.0, -1.0], (1, 1, 2, 2, 1)), 'float32', trainable=True)
    op = make_op(x)
    results = op(x)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    synchronize()
    return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]


EXPECTED = {
    'output': {'values': [-1.25, -1.25], 'tolerance': [2.117172430601843e-06, 2.117172430601843e-06],
    'shape': (1, 1, 1, 1, 2), 'dtypes': ('float32',), 'device': 'cpu', 'largest': 3.4028234663852886e+38,
    'nan': False},
}


def supervise(environment: dict[str, str], seconds: float, fallback_log: str, kernels: list[str]) -> int:
    """Runs the case in a child, which may die or hang, and in a folder of its own, which it may litter."""
    with tempfile.TemporaryDirectory() as folder, open(os.path.join(folder, "log"), "w+b") as log:
        command = [sys.executable, "-u", os.path.abspath(__file__), "--child", folder]
        child = subprocess.Popen(command, env={**os.environ, **environment}, stderr=log)
        status, waited = None, 0.0
        while status is None and waited < seconds:
            try:
                status = child.wait(0.1)
            except subprocess.TimeoutExpired:
                waited += 0.1 * os.path.exists(os.path.join(folder, "started"))
        child.kill()
        child.wait()
        started = os.path.exists(os.path.join(folder, "started"))
        log.seek(0)
        output = log.read().decode(errors="replace")
    logged = re.finditer(fallback_log, output) if kernels else ()
    fallbacks = [match[0] for match in logged if set(match.groups()) & set(kernels)]
    if not started:
        print(output[-3000:], "The framework or the device did not start, so nothing was tested.", sep="\n")
        return 2
    if status not in (0, 10):
        ending = f"no answer within {seconds:g} s" if status is None else f"the process died with status {status}"
        print(output[-1500:], "observed: " + ending, "expected: the call returns", sep="\n")
    elif fallbacks:
        print("observed: " + fallbacks[0], "expected: the kernel runs on the device", sep="\n")
    present = status != 0 or bool(fallbacks)
    print("The defect is there." if present else "The defect did not show.")
    return int(present)


if "--child" not in sys.argv:
    environment = {'CUDA_VISIBLE_DEVICES': '',
     'MKL_NUM_THREADS': '1',
     'OMP_NUM_THREADS': '1',
     'OPENBLAS_NUM_THREADS': '1'}
    sys.exit(supervise(environment, 120, '', []))


import contextlib
import importlib
import os
import sys
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

# PyTorch's own default device would put a hook before every op, which most jobs do not have.
STATE: dict[str, Any] = {"place": torch.device("cpu"), "watching": False, "profile": None}


def place() -> Any:
    return STATE["place"]


def device_named(kind: str, index: int | None) -> Any:
    if kind == "npu" and not hasattr(torch, "npu"):
        importlib.import_module("torch_npu")  # newer releases load it by themselves
    return torch.device("cuda" if kind == "gpu" else kind, index)


def open_device(kind: str, index: int | None) -> None:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # a pool of compilers costs more than one tiny graph
    STATE["place"] = device_named(kind, index)
    if index is not None:
        getattr(torch, place().type).set_device(index)


def log_fallbacks() -> None:
    STATE["watching"] = True


def tell_fallbacks() -> None:
    """torch_npu warns once for each op. The profiler shows every fallback, by the copy that it starts with."""
    if not STATE["watching"] or place().type in ("cpu", "cuda"):
        return
    if STATE["profile"]:
        STATE["profile"].__exit__(None, None, None)
        callers = (event.cpu_parent for event in STATE["profile"].function_events if event.name == "aten::_to_cpu")
        for name in sorted({caller.name for caller in callers if caller}):
            print(f"The operator '{name}' did fall back to run on the CPU", file=sys.stderr, flush=True)
    STATE["profile"] = torch.autograd.profiler.profile().__enter__()


def warm_up() -> None:
    with contextlib.suppress(Exception):  # the cold_start cell reports it
        (tensor([1.0], "float32") + 1).cpu()


def tensor(array: Any, dtype: str, trainable: bool = False) -> Any:
    # On the host, so that no cast kernel of the device is involved.
    on_host = torch.from_numpy(np.array(array, "float32" if dtype == "bfloat16" else dtype, order="C"))
    made = on_host.to(getattr(torch, dtype)).to(place()).requires_grad_(trainable)
    tell_fallbacks()  # those of a case that raised must not count for the next
    return made


def compiled(function: Any) -> Any:
    # Without fullgraph, what cannot be compiled would run eagerly and pass.
    return torch.compile(function, fullgraph=True)


def backward(op: Any, inputs: Any, outputs: Any, trainable: Any, upstream: Any, graph: bool) -> list[Any]:
    leaves = [getattr(op, "parameters", {}).get(position, inputs[position]) for position in trainable]
    return list(torch.autograd.grad(outputs[: len(upstream)], leaves, upstream))


def synchronize() -> None:
    if place().type != "cpu":
        getattr(torch, place().type).synchronize()
    tell_fallbacks()


def to_numpy(value: Any) -> Any:
    on_host = value.detach().cpu()
    return (on_host.float() if value.dtype == torch.bfloat16 else on_host).resolve_neg().numpy().copy()


def dtype_of(value: Any) -> str:
    return str(value.dtype).rpartition(".")[2]


def device_of(value: Any) -> str | None:
    return str(value.device).replace("cuda", "gpu")


def make_op(x):
    def op(x):
        return F.avg_pool3d(x, (2, 2, 2), (1, 1, 1), (0, 0, 1), False, False)

    return op


def mismatches(observed: Any, expected: Any, tolerance: Any, largest: float, may_be_nan: bool) -> Any:
    """Where the result is off. An infinite tolerance admits anything, and `largest` is where the dtype overflows."""
    with np.errstate(all="ignore"):
        right = (np.abs(observed - expected) <= tolerance) | np.isinf(tolerance)
        right |= (observed == expected) | (np.isnan(observed) & (np.isnan(expected) | may_be_nan))
        right |= np.isinf(observed) & np.isfinite(expected) & (np.sign(observed) * expected + tolerance > largest)
    return ~right


def statistics(sample: Any) -> Any:
    """Of the results of two calls of a random op: 65 quantiles, the mean, and two correlations."""
    flat = sample.astype("float64").ravel()
    quantiles = np.sort(flat)[np.linspace(0, flat.size - 1, 65).round().astype(int)]
    with np.errstate(all="ignore"):
        scores = (flat - flat.mean()) / flat.std()
    first, second = np.split(scores, 2)
    return np.append(quantiles, [flat.mean(), (scores[1:] * scores[:-1]).mean(), (first * second).mean()])


def has_dtype(observed: str, allowed: Any) -> bool:
    return observed in allowed or ("integer" in allowed and "int" in observed)


def is_off(name: str, observed: Any, dtype: str, place: str | None, expected: dict[str, Any]) -> bool:
    """Prints a result beside its reference."""
    values = np.array(expected["values"], "float64").reshape(expected["shape"])
    tolerance = np.array(expected["tolerance"], "float64").reshape(expected["shape"])
    if observed.shape == expected.get("sample_shape"):
        name, observed = f"quantiles, mean and correlations of {name}", statistics(observed)
    off = observed.shape != values.shape or not has_dtype(dtype, expected["dtypes"])
    off = off or bool(place and expected["device"] and place != expected["device"])
    off = off or mismatches(observed.astype("float64"), values, tolerance, expected["largest"], expected["nan"]).any()
    print(f"{name}: {'OFF' if off else 'right'}")
    print(f"observed: {dtype} {observed.shape} {place or ''}\n{observed}")
    print(f"expected: {' or '.join(expected['dtypes'])} {values.shape} {expected['device'] or ''}\n{values}")
    return bool(off)


def main():
    os.chdir(sys.argv[2])
    open_device('cpu', None)
    warm_up()
    open("started", "w").close()
    try:
        if sum(is_off(name, *result, EXPECTED[name]) for name, result in zip(EXPECTED, case())):
            return True
    except Exception as error:
        print(f"observed: {type(error).__name__}: {error}")
        print("expected: a result")
        return True
    return False


# The framework's own shutdown is skipped: it can take long, and fail for reasons of its own.
os._exit(10 if main() else 0)
