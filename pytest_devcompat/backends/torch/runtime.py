"""PyTorch's devices, versions and flags."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from typing import Any, Iterator

import torch

from pytest_devcompat.backends.torch.calls import STATE, device_named, place, synchronize, tensor, to_numpy
from pytest_devcompat.worker.round_trip import check_round_trip

FLAGS = (
    "backends.cuda.matmul.allow_tf32",
    "backends.cudnn.allow_tf32",
    "backends.cudnn.benchmark",
    "backends.mkldnn.enabled",
)


def describe() -> dict[str, Any]:
    flags = {}
    toolkit = {}
    for name in FLAGS:
        with contextlib.suppress(AttributeError, RuntimeError):  # Each release has its own set of flags.
            flags[name] = str(functools.reduce(getattr, name.split("."), torch))
    if torch.version.cuda:
        toolkit["cuda"] = str(torch.version.cuda)
    if "torch_npu" in sys.modules:
        toolkit["torch_npu"] = str(sys.modules["torch_npu"].__version__)
    # What follows the + names the build, and the toolkit tells that.
    return {"version": str(torch.__version__).partition("+")[0], "toolkit": toolkit, "flags": flags}


def accelerators() -> list[dict[str, Any]]:
    cards = []
    kinds = ["gpu", "npu"] if _has_npu_plugin() else ["gpu"]
    for kind in kinds:
        module = getattr(torch, device_named(kind, None).type)
        if not module.is_available():
            continue
        for index in range(module.device_count()):
            name = module.get_device_name(index)
            cards.append({"kind": kind, "index": index, "name": name, "emulated": "emulated" in name})
    return cards


def _has_npu_plugin() -> bool:
    return hasattr(torch, "npu") or bool(importlib.util.find_spec("torch_npu"))


def why_absent(kind: str) -> str:
    if kind == "gpu" and not (torch.version.cuda or torch.version.hip):
        return "this is PyTorch's CPU build. Install its CUDA build in its place"
    if kind == "gpu":
        return "PyTorch has CUDA but sees no card. Check nvidia-smi"
    if kind == "npu" and _has_npu_plugin():
        return "torch_npu sees no card. Check the driver, and access to the device nodes"
    if kind == "npu":
        return "PyTorch has no npu plugin. Install the torch_npu that has its version"
    return "PyTorch is probed on cpu, gpu and npu only. Name one of those"


@contextlib.contextmanager
def using(kind: str, index: int | None) -> Iterator[None]:
    """New tensors and layers are made there, as in the other frameworks."""
    before = place()
    device = device_named(kind, index)
    with contextlib.ExitStack() as stack:
        if index is not None:
            module = getattr(torch, device.type)
            stack.callback(module.set_device, module.current_device())
            module.set_device(index)
        stack.callback(STATE.update, place=before)
        STATE["place"] = stack.enter_context(device)
        yield


def touch_device(megabytes: int) -> None:
    def there_and_back(array: Any) -> Any:
        copy = tensor(array, "float32")
        synchronize()
        return to_numpy(copy)

    check_round_trip(megabytes, there_and_back)
