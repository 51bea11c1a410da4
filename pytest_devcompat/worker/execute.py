"""Runs one case, forward and then backward."""

from __future__ import annotations

import functools
import importlib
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
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_binding = bool(files) and os.path.basename(files[-1]).startswith(_PREFIX)
    ours = (in_binding and isinstance(error, NameError)) or (
        isinstance(error, SyntaxError) and _PREFIX in str(error.filename)
    )
    return {"error": f"{type(error).__name__}: {error}"[:20000], "ours": ours}


@functools.lru_cache(maxsize=None)
def _names(calls: Calls, with_modes: bool) -> dict[str, Any]:
    modules = [calls, importlib.import_module(".modes", calls.__package__)] if with_modes else [calls]
    return {key: value for module in modules for key, value in vars(module).items() if not key.startswith("__")}


def _load(calls: Calls, source: str, with_modes: bool, on_disk: bool = False) -> Callable[..., Any]:
    """Graph compilers read a function's file and module, and cache by both, so each case gets its own."""
    name = f"{_PREFIX}{os.getpid()}_{next(_numbers)}"
    module = types.ModuleType(name)
    vars(module).update(_names(calls, with_modes))
    module.__file__ = os.path.abspath(name + ".py")
    if on_disk:
        # MindSpore's mixed precision rewrites the source, and finds names by the file's import statements.
        modules = ((key, value) for key, value in vars(module).items() if isinstance(value, types.ModuleType))
        imports = [f"import {value.__name__} as {key}\n" for key, value in modules]
        with open(module.__file__, "w", encoding="utf-8") as file:
            file.write("".join(imports) + source)
        source = "\n" * len(imports) + source  # not every module can be imported by the name that it bears
        sys.modules[name] = module
    exec(compile(source, module.__file__, "exec"), vars(module))
    return module.make_op


_load_for_eager = functools.lru_cache(maxsize=256)(_load)


def _read_back(calls: Calls, values: Sequence[Any]) -> tuple[dict[str, Any], list[Any]]:
    calls.synchronize()
    header = {"dtypes": [calls.dtype_of(v) for v in values], "devices": [calls.device_of(v) for v in values]}
    return header, [calls.to_numpy(value) for value in values]


def log_size() -> int:
    return os.lseek(2, 0, os.SEEK_END)


def run_case(calls: Calls, request: dict[str, Any], arrays: list[Any]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Yields a reply for each phase as it ends, so that a crash is blamed on the right one. `last` marks the end.

    The arrays are the inputs, those of an earlier call if the request has one, and the upstream gradients.
    """
    dtypes, trainable = request["dtypes"], request["trainable"]
    count = len(dtypes)

    def tensors(start: int, trainable: Sequence[int]) -> list[Any]:
        return [calls.tensor(arrays[start + i], dtype, i in trainable) for i, dtype in enumerate(dtypes)]

    def forward(trainable: Sequence[int]) -> tuple[Callable[..., Any], list[Any], list[Any], int]:
        inputs = tensors(0, trainable)
        log_start = log_size()
        if request["mode"] == "eager":
            op = _load_for_eager(calls, request["source"], request["with_modes"])(*inputs)
        else:
            op = _load(calls, request["source"], request["with_modes"], on_disk=True)(*inputs)
        run = calls.compiled(op) if request["compile"] else op
        if request["earlier_call"]:
            run(*tensors(count, trainable))
        result = run(*inputs)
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
    yield {**header, "log_start": log_start, "seconds": time.perf_counter() - started, "last": last}, results
    if last:
        return
    if backward_error:
        yield {**backward_error, "last": True}, []
        return
    started = time.perf_counter()
    try:
        seeds = arrays[count * (1 + request["earlier_call"]) :]
        upstream = [calls.tensor(array, header["dtypes"][i]) for i, array in enumerate(seeds)]
        log_start = log_size()
        header, results = _read_back(
            calls, calls.backward(op, inputs, outputs, trainable, upstream, request["compile"])
        )
    except Exception as error:
        yield {**describe_error(error), "last": True}, []
        return
    yield {**header, "log_start": log_start, "seconds": time.perf_counter() - started, "last": True}, results
