"""paddle.matmul, int32, eager mode, forward, on cpu: crash.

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

SEEN = 'the process was killed by SIGABRT: free(): invalid pointer'


def case():
    x = tensor(np.reshape([-2.0, 2.0], (1, 1, 2, 1)), 'int32')
    y = tensor(np.reshape([-1.0, -2.0, -2.0, -1.0], (2, 1, 2)), 'int32')
    op = make_op(x, y)
    results = op(x, y)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    synchronize()
    return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]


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


def make_op(x, y):
    def op(x, y):
        return paddle.matmul(x, y)

    return op


def stir_heap() -> None:
    """Allocates and frees blocks of many sizes, so that the allocator reads its own bookkeeping."""
    blocks = [bytearray(size) for size in range(520, 4000, 16)]
    del blocks
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        for block in [libc.malloc(size) for size in range(16, 520, 16) for _ in range(10)]:
            libc.free(block)


def main():
    os.chdir(sys.argv[2])
    open_device('cpu', None)
    warm_up()
    open("started", "w").close()
    try:
        case()
        stir_heap()
        to_numpy(tensor([1.0], 'float32') + 1)
    except Exception as error:
        print(f"observed: {type(error).__name__}: {error}")
        print("expected: a result")
        return True
    return False


# The framework's own shutdown is skipped: it can take long, and fail for reasons of its own.
os._exit(10 if main() else 0)
