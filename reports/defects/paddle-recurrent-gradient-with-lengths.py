"""paddle.nn.GRU, float32, eager mode, backward, on cpu: wrong.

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

SEEN = 'gradient of weight_hh_l0_reverse[0, 0] is 0.00881624781, expected 0.0309217314 (3 of 3 elements are off)'


def case():
    x = tensor(np.reshape([1.0, 3.0, 2.0, -1.0, 1.0, -1.0, 2.0, -4.0, 3.0, -3.0, 1.0, -3.0], (3, 2, 2)), 'float32', trainable=True)
    hidden = tensor(np.reshape([-0.5, 0.5, 0.5, -1.0], (2, 2, 1)), 'float32', trainable=True)
    weight_ih_l0 = tensor(np.reshape([-0.0625, 0.25, 0.125, -0.125, 0.25, 0.0], (3, 2)), 'float32', trainable=True)
    weight_hh_l0 = tensor(np.reshape([0.0, -0.125, -0.25], (3, 1)), 'float32', trainable=True)
    bias_ih_l0 = tensor(np.reshape([-0.125, 0.1875, -0.0625], (3,)), 'float32', trainable=True)
    bias_hh_l0 = tensor(np.reshape([0.0, 0.0625, -0.0625], (3,)), 'float32', trainable=True)
    weight_ih_l0_reverse = tensor(np.reshape([0.125, -0.1875, -0.1875, 0.125, -0.25, -0.1875], (3, 2)), 'float32', trainable=True)
    weight_hh_l0_reverse = tensor(np.reshape([0.0, 0.0625, -0.1875], (3, 1)), 'float32', trainable=True)
    bias_ih_l0_reverse = tensor(np.reshape([0.0, 0.0625, -0.1875], (3,)), 'float32', trainable=True)
    bias_hh_l0_reverse = tensor(np.reshape([0.25, 0.0625, 0.0], (3,)), 'float32', trainable=True)
    lengths = tensor(np.reshape([3, 1], (2,)), 'int32')
    op = make_op(x, hidden, weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l0_reverse, weight_hh_l0_reverse, bias_ih_l0_reverse, bias_hh_l0_reverse, lengths)
    results = op(x, hidden, weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l0_reverse, weight_hh_l0_reverse, bias_ih_l0_reverse, bias_hh_l0_reverse, lengths)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    upstream = [tensor(np.reshape([3.0, 1.0, -2.0, 2.0, -1.0, 1.0, 1.0, -2.0, -3.0, -2.0, -1.0, 3.0], (3, 2, 2)), dtype_of(results[0])), tensor(np.reshape([1.0, 3.0, -2.0, -3.0], (2, 2, 1)), dtype_of(results[1]))]
    results = backward(op, [x, hidden, weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l0_reverse, weight_hh_l0_reverse, bias_ih_l0_reverse, bias_hh_l0_reverse, lengths], results, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], upstream, False)
    synchronize()
    return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]


EXPECTED = {
    'gradient of x': {'values': [0.21110699329542654, 0.053933843486988944, 0.1856832440328099, 0.11473983966361766,
    -0.258218382656286, -0.06318843485234038, 0.0, 0.0, 0.27104621339765056, 0.1162567465418948,
    0.0, 0.0], 'tolerance': [6.508592709726262e-06, 1.4947235422356568e-06, 3.854646669853706e-06,
    1.4665879262397077e-06, 5.854295225332524e-06, 1.581810752489634e-06, 0.0, 0.0, 5.186148101224721e-06,
    2.921063456420378e-06, 0.0, 0.0], 'shape': (3, 2, 2), 'dtypes': ('float32',), 'device': 'cpu',
    'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of hidden': {'values': [0.7044149837463669, 0.6026920081831714, -0.4489930291861401, -0.3167115802571614],
    'tolerance': [1.1339410429415276e-05, 5.261676748095704e-06, 4.84528045366468e-06,
    2.736232772847047e-06], 'shape': (2, 2, 1), 'dtypes': ('float32',), 'device': 'cpu',
    'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of weight_ih_l0': {'values': [-0.001452922471515199, 0.027735990074127716, 0.7077768778139253, -1.7684506665331836,
    -0.6146172526762557, 3.721839096935085], 'tolerance': [1.8713482386202535e-06, 2.1451565171766334e-06,
    2.383934871712408e-05, 3.143327579492931e-05, 6.910769786093016e-05, 9.856968635132568e-05],
    'shape': (3, 2), 'dtypes': ('float32',), 'device': 'cpu', 'largest': 3.4028234663852886e+38,
    'nan': False},
    'gradient of weight_hh_l0': {'values': [-0.012953917264511705, 0.11917371487873352, -0.10703606165089], 'tolerance': [4.5649642146979733e-07,
    4.345832787142796e-06, 1.0187966808637437e-05], 'shape': (3, 1), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of bias_ih_l0': {'values': [0.005125557869342093, 0.19026292238657558, -0.22970958742985426], 'tolerance': [1.149521446967129e-06,
    1.3211317517738758e-05, 4.7870826376948595e-05], 'shape': (3,), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of bias_hh_l0': {'values': [0.0051255578693420924, 0.1902629223865756, 0.12341959275545755], 'tolerance': [1.1418891337401146e-06,
    1.2543304922790942e-05, 2.3824507294520065e-05], 'shape': (3,), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of weight_ih_l0_reverse': {'values': [0.007629309883085418, -0.03603386234284185, -0.9106350670206815, 0.5066141320298002,
    -4.123149583535208, 2.861832322688974], 'tolerance': [1.7790076256123337e-06, 1.5503709956663218e-06,
    1.8811643544527184e-05, 2.2399776764612328e-05, 4.666988328045216e-05, 4.701164655460998e-05],
    'shape': (3, 2), 'dtypes': ('float32',), 'device': 'cpu', 'largest': 3.4028234663852886e+38,
    'nan': False},
    'gradient of weight_hh_l0_reverse': {'values': [0.030921731441309594, -0.30984013909534536, -0.04761209519380161], 'tolerance': [5.223245610730453e-07,
    4.646341954074873e-06, 9.13111455277532e-06], 'shape': (3, 1), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of bias_ih_l0_reverse': {'values': [-0.005027510790287078, -0.33828791335643515, -1.523129608360123], 'tolerance': [7.821373266593152e-07,
    8.79226941695627e-06, 2.1541344317785624e-05], 'shape': (3,), 'dtypes': ('float32',),
    'device': 'cpu', 'largest': 3.4028234663852886e+38, 'nan': False},
    'gradient of bias_hh_l0_reverse': {'values': [-0.005027510790287078, -0.33828791335643515, -1.085507247639296], 'tolerance': [7.515116118294886e-07,
    8.16805352705371e-06, 1.5918263819003297e-05], 'shape': (3,), 'dtypes': ('float32',),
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
     'CUSTOM_DEVICE_ROOT': '',
     'MKL_NUM_THREADS': '1',
     'OMP_NUM_THREADS': '1',
     'OPENBLAS_NUM_THREADS': '1'}
    sys.exit(supervise(environment, 120, '', []))


import contextlib
import os
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn


def open_device(kind: str, index: int | None) -> None:
    # Paddle's handler allocates, so after heap corruption it hangs where the process should die.
    paddle.disable_signal_handler()
    # By name: building a Place for an absent device ends the process on 2.6.
    paddle.set_device(kind if index is None else f"{kind}:{index}")


def log_fallbacks() -> None:
    if hasattr(paddle.base.core, "set_vlog_level"):  # older releases need GLOG_v=3 in the environment
        paddle.base.core.set_vlog_level({"kernel_factory": 3, "pd_op_to_kernel_pass": 8})


def warm_up() -> None:
    with contextlib.suppress(Exception):  # the cold_start cell reports it
        (paddle.to_tensor([1.0]) + 1).numpy()


def tensor(array: Any, dtype: str, trainable: bool = False) -> Any:
    # Straight from NumPy, so that no cast or fill kernel is involved. Paddle reads uint16 as bfloat16.
    if dtype == "bfloat16":
        array = np.asarray(np.asarray(array, "float32").view("uint32") >> 16, "uint16")
    else:
        array = np.asarray(array, dtype)
    return paddle.to_tensor(array, stop_gradient=not trainable)


def compiled(function: Any) -> Any:
    return paddle.jit.to_static(function, full_graph=True)


def backward(op: Any, inputs: Any, outputs: Any, trainable: Any, upstream: Any, graph: bool) -> list[Any]:
    leaves = [getattr(op, "parameters", {}).get(position, inputs[position]) for position in trainable]
    gradients = paddle.grad(outputs[: len(upstream)], leaves, upstream)
    if any(gradient is None for gradient in gradients):
        raise RuntimeError("paddle.grad returned None in place of a gradient")
    return gradients


def synchronize() -> None:
    if paddle.get_device() != "cpu":
        paddle.device.synchronize()


def to_numpy(value: Any) -> Any:
    array = np.array(value.numpy())
    return np.asarray(array.astype("uint32") << 16, "uint32").view("float32") if array.dtype == "uint16" else array


def dtype_of(value: Any) -> str:
    return str(value.dtype).rpartition(".")[2].lower()


def device_of(value: Any) -> str | None:
    return str(value.place)[len("Place(") : -1]


def make_op(x, hidden, weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l0_reverse, weight_hh_l0_reverse, bias_ih_l0_reverse, bias_hh_l0_reverse, lengths):
    paddle.set_default_dtype(dtype_of(x))
    try:
        layer = nn.GRU(2, 1, 1, direction='bidirect', time_major=True)
    finally:
        paddle.set_default_dtype("float32")
    paddle.assign(weight_ih_l0.detach(), layer.weight_ih_l0)
    paddle.assign(weight_hh_l0.detach(), layer.weight_hh_l0)
    paddle.assign(bias_ih_l0.detach(), layer.bias_ih_l0)
    paddle.assign(bias_hh_l0.detach(), layer.bias_hh_l0)
    paddle.assign(weight_ih_l0_reverse.detach(), layer.weight_ih_l0_reverse)
    paddle.assign(weight_hh_l0_reverse.detach(), layer.weight_hh_l0_reverse)
    paddle.assign(bias_ih_l0_reverse.detach(), layer.bias_ih_l0_reverse)
    paddle.assign(bias_hh_l0_reverse.detach(), layer.bias_hh_l0_reverse)

    def op(x, hidden, weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, weight_ih_l0_reverse, weight_hh_l0_reverse, bias_ih_l0_reverse, bias_hh_l0_reverse, lengths):
        outputs, last = layer(x, hidden, lengths)
        return outputs, last

    op.parameters = {2: layer.weight_ih_l0, 3: layer.weight_hh_l0, 4: layer.bias_ih_l0, 5: layer.bias_hh_l0, 6: layer.weight_ih_l0_reverse, 7: layer.weight_hh_l0_reverse, 8: layer.bias_ih_l0_reverse, 9: layer.bias_hh_l0_reverse}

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
