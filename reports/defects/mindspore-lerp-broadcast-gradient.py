"""mindspore.ops.lerp, float32, eager mode, backward, on cpu: error.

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

SEEN = 'ValueError: The accumulate of x_shape must be equal to out_shape, but got x_shape: [const vector]{2, 1, 1}, and out_shape: [const vector]{1, 1, 1}'


def case():
    x = tensor(np.reshape([2.0], (1, 1, 1)), 'float32', trainable=True)
    y = tensor(np.reshape([1.0, -2.0], (2, 1, 1)), 'float32', trainable=True)
    weight = tensor(np.reshape([0.0625], (1, 1, 1)), 'float32', trainable=True)
    op = make_op(x, y, weight)
    results = op(x, y, weight)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    upstream = [tensor(np.reshape([1.0, 3.0], (2, 1, 1)), dtype_of(results[0]))]
    results = backward(op, [x, y, weight], results, [0, 1, 2], upstream, False)
    synchronize()
    return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]


EXPECTED = {
    'gradient of x': {'values': [3.75], 'tolerance': [3.039836883544922e-06], 'shape': (1, 1, 1), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of y': {'values': [0.0625, 0.1875], 'tolerance': [4.470348358154297e-08, 1.341104507446289e-07],
    'shape': (2, 1, 1), 'dtypes': ('float32',), 'device': 'cpu', 'largest': 3.4028234663852886e+38,
    'nan': False},
    'gradient of weight': {'values': [-13.0], 'tolerance': [1.5974044799804688e-05], 'shape': (1, 1, 1), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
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
import os
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn, ops

TARGETS = {"cpu": "CPU", "gpu": "GPU", "npu": "Ascend"}
# Ascend would otherwise reserve nearly the whole card.
MEMORY_CAPS = {"gpu": "1GB", "npu": "2GB"}


def select_device(kind: str, index: int | None) -> None:
    if hasattr(ms, "set_device"):
        ms.set_device(TARGETS[kind], index)
    else:
        ms.set_context(device_target=TARGETS[kind], **({} if index is None else {"device_id": index}))


def open_device(kind: str, index: int | None) -> None:
    select_device(kind, index)
    # Blocking launches make an error surface in the op that caused it, not in the next one.
    if hasattr(ms, "set_device"):
        ms.runtime.launch_blocking()
        if kind == "cpu":
            ms.device_context.cpu.op_tuning.threads_num(1)  # its pool spins, and makes tiny ops ten times slower
        else:
            ms.runtime.set_memory(init_size="0.5GB", increase_size="0.5GB", max_size=MEMORY_CAPS[kind])
    else:
        cap = {} if kind == "cpu" else {"max_device_memory": MEMORY_CAPS[kind]}
        ms.set_context(mode=ms.PYNATIVE_MODE, pynative_synchronize=True, **cap)


def log_fallbacks() -> None:
    """MindSpore reads its log levels from the environment alone."""


def warm_up() -> None:
    with contextlib.suppress(Exception):  # the cold_start cell reports it
        (ms.Tensor([1.0]) + 1).asnumpy()


def tensor(array: Any, dtype: str, trainable: bool = False) -> Any:
    if dtype == "bfloat16":
        return ms.Tensor(np.asarray(array, "float32"), ms.bfloat16)
    return ms.Tensor(np.asarray(array, dtype))


def compiled(function: Any) -> Any:
    return ms.jit(function)


def backward(op: Any, inputs: Any, outputs: Any, trainable: Any, upstream: Any, graph: bool) -> list[Any]:
    upstream = [*upstream, *(tensor(np.zeros(rest.shape), dtype_of(rest)) for rest in outputs[len(upstream) :])]
    seed, function = upstream[0] if len(upstream) == 1 else tuple(upstream), compiled(op) if graph else op
    parameters = getattr(op, "parameters", {})
    if not parameters:
        found = ops.GradOperation(get_all=True, sens_param=True)(function)(*inputs, seed)
        return [found[position] for position in trainable]
    gradient = ops.GradOperation(get_all=True, get_by_list=True, sens_param=True)
    of_inputs, of_parameters = gradient(function, ms.ParameterTuple(parameters.values()))(*inputs, seed)
    found = {**dict(enumerate(of_inputs)), **dict(zip(parameters, of_parameters))}
    return [found[position] for position in trainable]


def synchronize() -> None:
    # Older releases have no such call; there, copying the result to the host waits for it.
    if hasattr(ms, "set_device") and ms.get_context("device_target") != "CPU":
        ms.runtime.synchronize()


def to_numpy(value: Any) -> Any:
    return np.array((value.float() if dtype_of(value) == "bfloat16" else value).asnumpy())


def dtype_of(value: Any) -> str:
    return str(value.dtype).lower()


def device_of(value: Any) -> str | None:
    """Unknown: MindSpore moves data as its kernels need it, so a tensor's place does not tell where an op ran."""
    return None


def make_op(x, y, weight):
    def op(x, y, weight):
        return ops.lerp(x, y, weight)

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
