"""tensorflow.math.minimum, float32, graph mode, forward, on cpu: wrong.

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

SEEN = 'output[2, 0, 0] is 2, expected nan (1 of 12 elements are off)'


def case():
    x = tensor(np.reshape([-inf, -3.0, nan, -2.0, 3.0, 1.0, -3.0, inf, 2.0, 1.0, inf, 2.0], (3, 2, 2)), 'float32')
    y = tensor(np.reshape([-2.0, -inf, 0.0, -4.0, -inf, 1.0, -2.0, 1.0, nan, -inf, -4.0, -1.0], (3, 2, 2)), 'float32')
    op = make_op(x, y)
    run = compiled(op)
    results = run(x, y)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    synchronize()
    return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]


EXPECTED = {
    'output': {'values': [-inf, -inf, nan, -4.0, -inf, 1.0, -3.0, 1.0, nan, -inf, -4.0, -1.0], 'tolerance': [0.0,
    0.0, 0.0, 9.5367431640625e-07, 0.0, 2.384185791015625e-07, 7.152557373046875e-07,
    2.384185791015625e-07, 0.0, 0.0, 9.5367431640625e-07, 2.384185791015625e-07], 'shape': (3,
    2, 2), 'dtypes': ('float32',), 'device': 'cpu', 'largest': 3.4028234663852886e+38,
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
    environment = {'CUDA_VISIBLE_DEVICES': '-1',
     'MKL_NUM_THREADS': '1',
     'OMP_NUM_THREADS': '1',
     'OPENBLAS_NUM_THREADS': '1'}
    sys.exit(supervise(environment, 120, '', []))


import contextlib
import importlib
import os
from typing import Any

import numpy as np
import tensorflow
import tensorflow.compat.v2 as tf

HAS_SESSIONS = tensorflow.__version__.startswith("1.")
STATE: dict[str, Any] = {"kind": "cpu", "place": "/CPU:0", "scope": None}


def scope_name(kind: str, index: int | None) -> str:
    """Ascend's adapters take whole graphs that are placed on the CPU."""
    return f"/GPU:{index}" if kind == "gpu" else "/CPU:0"


def open_device(kind: str, index: int | None) -> None:
    STATE.update(kind=kind, place=scope_name(kind, index))
    if HAS_SESSIONS:  # only to hold the values between sessions
        tf.compat.v1.enable_eager_execution()
        tf.compat.v1.enable_v2_tensorshape()
    # With soft placement an op that has no kernel would run on the CPU and pass.
    tf.config.set_soft_device_placement(False)
    if kind == "npu":
        os.environ["ASCEND_DEVICE_ID"] = str(index)
        adapter = importlib.import_module("npu_bridge.npu_init" if HAS_SESSIONS else "npu_device")
        STATE["scope"] = None if HAS_SESSIONS else adapter.open(index).as_default()
    else:
        STATE["scope"] = tf.device(STATE["place"])
        STATE["scope"].__enter__()


def log_fallbacks() -> None:
    """There are none on a GPU, and Ascend's adapters have no log of them."""


def warm_up() -> None:
    with contextlib.suppress(Exception):  # the cold_start cell reports it
        to_numpy(tensor([1.0], "float32") + 1)


def tensor(array: Any, dtype: str, trainable: bool = False) -> Any:
    # On the host, so that no cast kernel of the device is involved.
    return tf.constant(np.array(array).astype(tf.as_dtype(dtype).as_numpy_dtype))


def compiled(function: Any) -> Any:
    if HAS_SESSIONS:
        return lambda *inputs: in_session(function, inputs)
    return tf.function(function, autograph=False)


def in_session(function: Any, inputs: Any) -> Any:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
    if STATE["kind"] == "npu":
        rewriting = config.graph_options.rewrite_options
        rewriting.custom_optimizers.add(name="NpuOptimizer").parameter_map["use_off_line"].b = True
        rewriting.remapping = rewriting.OFF  # the adapter has none of the fused ops
    values = [value.numpy() for value in inputs]
    with tf.Graph().as_default(), tf.device(STATE["place"]):
        places = [tf.compat.v1.placeholder(value.dtype, value.shape) for value in inputs]
        outputs = function(*places)
        with tf.compat.v1.Session(config=config) as session:
            results = session.run(outputs, dict(zip(places, values)))
    return tf.nest.map_structure(tf.constant, results)


def backward(op: Any, inputs: Any, outputs: Any, trainable: Any, upstream: Any, graph: bool) -> list[Any]:
    def gradients(*values: Any) -> list[Any]:
        leaves = [values[position] for position in trainable]
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            results = tf.nest.flatten(op(*values[: len(inputs)]))
        found = tape.gradient(results[: len(upstream)], leaves, list(values[len(inputs) :]))
        if any(gradient is None for gradient in found):
            raise LookupError("No gradient defined for an input: GradientTape gives None")
        return [tf.convert_to_tensor(gradient) for gradient in found]

    return list((compiled(gradients) if graph else gradients)(*inputs, *upstream))


def synchronize() -> None:
    """Reading a result waits for it, and raises its error."""


def to_numpy(value: Any) -> Any:
    return np.array(value.numpy(), "float32" if value.dtype == tf.bfloat16 else None)


def dtype_of(value: Any) -> str:
    return str(value.dtype.name)


def device_of(value: Any) -> str | None:
    """A session returns arrays, and a tensor that an adapter holds does not tell where it was computed."""
    if HAS_SESSIONS or STATE["kind"] == "npu":
        return None
    place = tf.DeviceSpec.from_string(value.device)
    return f"gpu:{place.device_index}" if place.device_type == "GPU" else "cpu"


def make_op(x, y):
    def op(x, y):
        return tf.math.minimum(x, y)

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
