"""Reads a traced call's arguments as the catalogue's choices. The frameworks mostly agree on the names."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.ops.common import AXES
from pytest_devcompat.ops.record import Op
from pytest_devcompat.worker.tracing.values import parts_of

_SAME_MEANING = {
    **{
        name: (name,)
        for name in ("ceil_mode", "align_corners", "reduction", "batch_first", "bidirectional", "centered")
    },
    "keepdim": ("keepdim", "keep_dims", "keepdims"),
    "axis": ("axis", "dim"),
    "descending": ("descending", "largest"),
    "nesterov": ("nesterov", "use_nesterov"),
    "layers": ("num_layers",),
    "return_indices": ("return_indices", "return_mask"),
}


class Reading:
    def __init__(self, need: Need, op: Op) -> None:
        self.need, self.op = need, op
        self.shape = need.tensors[0].tensor if need.tensors else []

    def get(self, *names: str, default: Any = None) -> Any:
        value = next((v for name in names if (v := self.need.attributes.get(name)) is not None), default)
        return value["tuple"] if isinstance(value, dict) and "tuple" in value else value

    def is_given(self, name: str) -> bool:
        return isinstance(self.get(name), dict) or name in self.need.parameters

    @property
    def channels_last(self) -> bool:
        return str(self.get("data_format", "data_layout", default="")).upper().endswith("C")

    def by_axis(self, choice: str, value: Any) -> dict[str, Any]:
        axes = AXES[int(self.op.name[-2])]
        values = value if isinstance(value, list) else [value]
        # MindSpore's primitives also count the batch and the channels.
        values = values * len(axes) if len(values) == 1 else values[-len(axes) :]
        return {f"{choice}_{axis}": size for axis, size in zip(axes, values, strict=False)}


def choices_of(need: Need, op: Op) -> list[dict[str, Any]]:
    """One set, or one for each use where the catalogue judges those apart. Sizes of the input are left free."""
    call = Reading(need, op)
    choices = {choice: call.get(*names) for choice, names in _SAME_MEANING.items()}
    choices |= {"rank": len(call.shape), "spatial_axes": len(call.shape) - 2}
    choices["layout"] = "channels_last" if call.channels_last else "channels_first"
    if op.name == "dropout":
        uses = ["training", *["gradient"] * need.backward] if _is_training(call) else ["inference"]
        return [{"use": use} for use in uses]
    reader = next((read for start, read in _READERS.items() if re.match(start, op.name)), _SUITES.get(op.suite))
    with contextlib.suppress(TypeError, IndexError, ValueError, ZeroDivisionError):  # a tensor where a number is usual
        choices |= reader(call) if reader else {}
    return [{name: value for name, value in choices.items() if isinstance(value, str | int | float)}]


def facts_of(need: Need) -> dict[str, bool]:
    """What known defects turn on, and no choice tells."""
    sizes = [size for tensor in need.results for size in tensor.tensor[1:]]
    return {"one_output_pixel": 1 in sizes, "no_elements": any(0 in t.tensor for t in (*need.tensors, *need.results))}


def _is_training(call: Reading) -> bool:
    return bool(call.get("training", "is_training", default=call.need.training))


def _padding(call: Reading) -> dict[str, Any]:
    padding, rank = call.get("padding", "pad", default=0), int(call.op.name[-2])
    mode = str(padding if isinstance(padding, str) else call.get("pad_mode", default="pad")).lower()
    if mode == "same" or (mode == "valid" and call.op.suite == "convolution" and "transpose" not in call.op.name):
        return {"padding": mode}
    if isinstance(padding, list) and len(padding) == 2 * rank:
        padding = padding[::2]
    return {"padding": "explicit", **call.by_axis("padding", 0 if mode == "valid" else padding)}


def _pooling(call: Reading) -> dict[str, Any]:
    kernel, padding = call.get("kernel_size"), _padding(call)
    choices = call.by_axis("kernel", kernel) | call.by_axis("stride", call.get("stride", "strides", default=kernel))
    choices |= call.by_axis("dilation", call.get("dilation", default=1)) | padding
    if padding["padding"] == "explicit":
        choices["count_include_pad"] = call.get("count_include_pad", default=not call.get("exclusive", default=True))
    return choices | {"divisor_override": call.get("divisor_override", default=0)}


def _adaptive_pooling(call: Reading) -> dict[str, Any]:
    choices = call.by_axis("output", call.get("output_size"))
    # Whether the windows are even is what kernels turn on, so a small input keeps its size.
    sizes = call.by_axis("size", call.shape[1:-1] if call.channels_last else call.shape[2:])
    outputs = list(choices.values())
    return choices | {name: min(size, 2 * n + size % n) for (name, size), n in zip(sizes.items(), outputs, strict=True)}


def _convolution(call: Reading) -> dict[str, Any]:
    groups, channels = call.get("groups", "group", default=1), call.shape[-1 if call.channels_last else 1]
    choices = {"grouping": "none" if groups == 1 else "depthwise" if groups == channels else "grouped"}
    return {
        **choices,
        **call.by_axis("kernel", call.get("kernel_size") or call.need.tensors[1].tensor[2:]),
        **call.by_axis("stride", call.get("stride", default=1)),
        **call.by_axis("dilation", call.get("dilation", default=1)),
        **call.by_axis("output_padding", call.get("output_padding", default=0)),
        **_padding(call),
        "bias": call.is_given("bias"),
    }


def _batch_norm(call: Reading) -> dict[str, Any]:
    frozen = call.get("use_global_stats") or call.get("use_batch_statistics") is False or call.get("is_test")
    affine = call.need.init is not None or call.is_given("weight")
    return {"use": "training" if _is_training(call) and not frozen else "inference", "affine": affine}


def _interpolate(call: Reading) -> dict[str, Any]:
    how = str(call.get("mode", default=call.need.api)).lower()
    how = next((name for name in ("linear", "bicubic", "area") if name in how), "nearest")
    factor = call.get("scale_factor", default=0)
    return {"how": how, "scale_factor": float(factor[0] if isinstance(factor, list) else factor) or 0}


def _cross_entropy(call: Reading) -> dict[str, Any]:
    labels, ignored = call.need.tensors[1], call.get("ignore_index", default=-100)
    is_last = len(call.shape) > 2 and call.get("axis") in (-1, len(call.shape) - 1)
    choices: dict[str, Any] = {"layout": "channels_last" if is_last else "channels_first"}
    choices |= {"weighted": call.is_given("weight"), "label_smoothing": 0.125 if call.get("label_smoothing") else 0.0}
    if "float" in labels.dtype:
        return choices | {"labels": "dense"}
    ignoring = {"ignored": "some", "ignore_index": ignored} if ignored in labels.apart else {"ignored": "none"}
    return choices | ignoring | {"labels": "sparse", "label_dtype": labels.dtype}


def _recurrent(call: Reading) -> dict[str, Any]:
    choices = {"initial_state": any(map(call.is_given, ("initial_states", "hx"))) or isinstance(call.get("hx"), list)}
    choices["initial_state"] |= isinstance(call.get("initial_states"), list)
    choices["lengths"] = any(map(call.is_given, ("sequence_length", "seq_length")))
    if call.get("direction"):
        choices |= {"bidirectional": call.get("direction") != "forward", "batch_first": not call.get("time_major")}
    return choices


def _reduction(call: Reading) -> dict[str, Any]:
    axes = call.get("axis", "dim", default=call.need.args[1] if call.need.args[1:] else None)
    axes = axes.get("tuple") if isinstance(axes, dict) else axes
    axes = [axes] if isinstance(axes, int) else axes or []
    return {"axes": ("all", "one", "several")[min(len(axes), 2)], "axis": axes[0] if axes else None}


def _elementwise(call: Reading) -> dict[str, Any]:
    shapes = [tensor.tensor for tensor in call.need.tensors]
    if len(shapes) < 2:
        return {"operand": "scalar"}
    return {"operand": "tensor", "rank": max(map(len, shapes)), "broadcast": "none" if shapes[0] == shapes[1] else None}


def _slice(call: Reading) -> dict[str, Any]:
    steps = [part["slice"][2] or 1 for part in parts_of(call.need.args, "slice")]
    return {"step": next((step for step in steps if step != 1), 1)}


def _optimizer(call: Reading) -> dict[str, Any]:
    return {"momentum": 0.5 * bool(call.get("momentum")), "weight_decay": 0.0625 * bool(call.get("weight_decay"))}


_READERS: dict[str, Callable[[Reading], dict[str, Any]]] = {
    "adaptive_": _adaptive_pooling,
    "avg_pool": _pooling,
    "max_pool": _pooling,
    "conv": _convolution,
    "batch_norm": _batch_norm,
    "(group|layer|instance)_norm": lambda call: {"affine": call.is_given("weight") or call.is_given("gamma")},
    "slice": _slice,
    "interpolate": _interpolate,
    "cross_entropy": _cross_entropy,
    "nll_loss": _cross_entropy,
    "grid_sample": lambda call: {"how": call.get("mode"), "padding": call.get("padding_mode")},
    "pad": lambda call: {"how": str(call.get("mode", default="constant")).lower()},
    "gelu": lambda call: {"approximate": "tanh" if call.get("approximate") in (True, "tanh") else "none"},
    "linear": lambda call: {"bias": call.is_given("bias")},
    "embedding": lambda call: {"has_padding": call.get("padding_idx") is not None},
    "to$": lambda call: {"target": call.need.results[0].dtype},
}
"""By a pattern for the start of the op's name."""
_SUITES = {"recurrent": _recurrent, "reductions": _reduction, "elementwise": _elementwise, "optimizers": _optimizer}
