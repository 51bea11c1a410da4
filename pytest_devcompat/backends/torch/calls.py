"""How PyTorch is called."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F  # noqa: F401
from torch import nn  # noqa: F401

# PyTorch's own default device would put a hook before every op, which most jobs do not have.
STATE: dict[str, Any] = {"place": torch.device("cpu"), "watching": False, "profile": None}


def place() -> Any:
    return STATE["place"]


def device_named(kind: str, index: int | None) -> Any:
    if kind == "npu" and not hasattr(torch, "npu"):
        importlib.import_module("torch_npu")  # Newer releases load it by themselves.
    return torch.device("cuda" if kind == "gpu" else kind, index)


def open_device(kind: str, index: int | None) -> None:
    # Starting a pool of compilers takes longer than compiling one tiny graph.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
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
    with contextlib.suppress(Exception):  # The cold_start cell reports a failure here.
        (tensor([1.0], "float32") + 1).cpu()


def tensor(array: Any, dtype: str, trainable: bool = False) -> Any:
    # The dtype is made on the host, so that no cast kernel of the device is involved.
    on_host = torch.from_numpy(np.array(array, "float32" if dtype == "bfloat16" else dtype, order="C"))
    made = on_host.to(getattr(torch, dtype)).to(place()).requires_grad_(trainable)
    tell_fallbacks()  # The fallbacks of a case that raised must not count for the next case.
    return made


def compiled(function: Any) -> Any:
    # Without fullgraph, what cannot be compiled would run eagerly and pass.
    return torch.compile(function, fullgraph=True)


def backward(op: Any, inputs: Any, outputs: Any, trainable: Any, upstream: Any, graph: bool) -> list[Any]:
    leaves = [getattr(op, "parameters", {}).get(position, inputs[position]) for position in trainable]
    # An output that depends only on frozen inputs takes no upstream gradient.
    pairs = [(output, gradient) for output, gradient in zip(outputs, upstream) if output.requires_grad]
    outputs, upstream = zip(*pairs) if pairs else (outputs[: len(upstream)], upstream)
    if getattr(op, "accumulates", False):
        for leaf in leaves:
            leaf.grad = leaf.detach().clone()
        torch.autograd.backward(outputs, upstream)
        return [leaf.grad for leaf in leaves]
    return list(torch.autograd.grad(outputs, leaves, upstream))


def synchronize() -> None:
    if place().type != "cpu":
        getattr(torch, place().type).synchronize()
    tell_fallbacks()


def to_numpy(value: Any) -> Any:
    on_host = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        on_host = on_host.float()
    # Autograd may return zeros that have no memory, which NumPy cannot read. A clone has some.
    return on_host.resolve_conj().resolve_neg().clone().numpy()


def dtype_of(value: Any) -> str:
    return str(value.dtype).rpartition(".")[2]


def device_of(value: Any) -> str | None:
    return str(value.device).replace("cuda", "gpu")
