"""Runs one case, forward and then backward."""

from __future__ import annotations

import itertools
import os
import sys
import time
import traceback
import types
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence

if TYPE_CHECKING:
    from pytest_devcompat.worker.protocol import Calls

_numbers = itertools.count()
_PREFIX = "devcompat_case_"


def describe_error(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    in_binding = bool(frames) and os.path.basename(frames[-1].filename).startswith(_PREFIX)
    ours = (in_binding and isinstance(error, NameError)) or (
        isinstance(error, SyntaxError) and _PREFIX in str(error.filename)
    )
    return {"error": f"{type(error).__name__}: {error}"[:20000], "ours": ours}


def _load(calls: Calls, source: str, on_disk: bool) -> Callable[..., Any]:
    """Graph compilers read a function's file and module, and cache by both, so each case gets its own."""
    name = f"{_PREFIX}{os.getpid()}_{next(_numbers)}"
    module = types.ModuleType(name)
    vars(module).update({key: value for key, value in vars(calls).items() if not key.startswith("__")})
    module.__file__ = os.path.abspath(name + ".py")
    if on_disk:
        with open(module.__file__, "w", encoding="utf-8") as file:
            file.write(source)
        sys.modules[name] = module
    exec(compile(source, module.__file__, "exec"), vars(module))
    return module.make_op


def _read_back(calls: Calls, values: Sequence[Any]) -> tuple[dict[str, Any], list[Any]]:
    calls.synchronize()
    header = {"dtypes": [calls.dtype_of(v) for v in values], "devices": [calls.device_of(v) for v in values]}
    return header, [calls.to_numpy(value) for value in values]


def _log_size() -> int:
    return os.fstat(2).st_size


def run_case(calls: Calls, request: dict[str, Any], arrays: list[Any]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Yields a reply for each phase as it ends, so that a crash is blamed on the right one. `last` marks the end."""
    dtypes, trainable = request["dtypes"], request["trainable"]

    def forward(trainable: Sequence[int]) -> tuple[Callable[..., Any], list[Any], list[Any], int]:
        inputs = [calls.tensor(arrays[i], dtype, i in trainable) for i, dtype in enumerate(dtypes)]
        log_start = _log_size()
        op = _load(calls, request["source"], request["mode"] != "eager")(*inputs)
        result = (calls.compiled(op) if request["compile"] else op)(*inputs)
        return op, inputs, list(result) if isinstance(result, (list, tuple)) else [result], log_start

    started, backward_error = time.perf_counter(), None
    try:
        try:
            op, inputs, outputs, log_start = forward(trainable)
        except Exception as error:
            if not (request["compile"] and trainable):
                raise
            # A compiler may build the backward graph along with the forward one.
            op, inputs, outputs, log_start = forward(())
            backward_error = describe_error(error)
        header, results = _read_back(calls, outputs)
    except Exception as error:
        yield {**describe_error(error), "last": True}, []
        return
    # An upstream gradient of the wrong shape could make backward fail through no fault of its own.
    last = not trainable or [list(result.shape) for result in results] != request["shapes"]
    yield {**header, "log": [log_start, _log_size()], "seconds": time.perf_counter() - started, "last": last}, results
    if last:
        return
    if backward_error:
        yield {**backward_error, "last": True}, []
        return
    started = time.perf_counter()
    try:
        upstream = [calls.tensor(array, header["dtypes"][i]) for i, array in enumerate(arrays[len(dtypes) :])]
        log_start = _log_size()
        header, results = _read_back(
            calls, calls.backward(op, inputs, outputs, trainable, upstream, request["compile"])
        )
    except Exception as error:
        yield {**describe_error(error), "last": True}, []
        return
    yield {**header, "log": [log_start, _log_size()], "seconds": time.perf_counter() - started, "last": True}, results
