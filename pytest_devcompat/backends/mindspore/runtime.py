"""MindSpore's devices and versions."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import mindspore as ms
import numpy as np
from mindspore._c_expression import MSContext

from pytest_devcompat.backends.mindspore.calls import TARGETS, select_device, synchronize


def describe() -> dict[str, Any]:
    return {"version": ms.__version__, "toolkit": {}, "flags": {}}


def _count(kind: str) -> int | None:
    """None where the release can use the kind but cannot count its cards."""
    if hasattr(ms, "device_context"):
        context = getattr(ms.device_context, TARGETS[kind].lower())
        return int(context.device_count()) if context.is_available() else 0
    if hasattr(ms, "hal"):
        return int(ms.hal.device_count(TARGETS[kind])) if ms.hal.is_available(TARGETS[kind]) else 0
    try:
        ms.set_context(device_target=TARGETS[kind])
    except (RuntimeError, ValueError):
        return 0
    return None


def accelerators() -> list[dict[str, Any]]:
    cards: list[dict[str, Any]] = []
    for kind in ("gpu", "npu"):
        with contextlib.suppress(RuntimeError):  # the library loaded but the driver did not answer; why_absent tells
            count = _count(kind)
            cards += [{"kind": kind, "index": index} for index in range(1 if count is None else count)]
    return cards


def why_absent(kind: str) -> str:
    if kind not in TARGETS:
        return f"MindSpore does not run on {kind}"
    try:
        _count(kind)
    except RuntimeError as error:
        return f"MindSpore cannot count the cards: {str(error).strip().splitlines()[0]}. Check the driver"
    step = "Install CANN and source its set_env.sh" if kind == "npu" else "Its wheels need CUDA 11.1 or 11.6, and cuDNN"
    load_errors = getattr(MSContext.get_instance(), "load_plugin_error", str)().splitlines()
    causes = [line.rpartition("Error: ")[2] for line in load_errors if TARGETS[kind].lower() in line.lower()]
    return f"MindSpore's {TARGETS[kind]} backend found no card" + (f" ({causes[0]})" if causes else "") + f". {step}"


@contextlib.contextmanager
def using(kind: str, index: int | None) -> Iterator[None]:
    select_device(kind, index)
    yield


def touch_device(megabytes: int) -> None:
    sent = np.zeros(megabytes << 18, "float32")
    sent[::1024] = 1
    # A tensor reaches the device only when a kernel needs it.
    negated = ms.ops.neg(ms.Tensor(sent))
    synchronize()
    if not np.array_equal(negated.asnumpy(), -sent):
        raise RuntimeError("data copied to the device and back has changed")
