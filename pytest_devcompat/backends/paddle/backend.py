"""The Paddle backend's record."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_devcompat.backends.call_forms import CallForms
from pytest_devcompat.backends.capabilities import Devices, Fallbacks, Imports, ModeDetails, Releases, Syntax, Tracing
from pytest_devcompat.backends.model_code import model_bindings
from pytest_devcompat.backends.paddle import bindings
from pytest_devcompat.backends.paddle.naming import MODULES, PROGRAMS
from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.backends.table import bindings_in
from pytest_devcompat.device import Device
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.ops.record import MODES

EAGER_FALLBACK = r"missing \w+ kernel: (\w+).*fallback(?:ing)? to CPU"
GRAPH_FALLBACK = r"op name pd_op\.(\w+)\n(?:(?!.*op name ).*\n)*?.*must be on CPU when need fallback"
HELPER_KERNELS = [
    "assign",
    "cast",
    "contiguous",
    "fill",
    "full",
    "full_int_array",
    "full_like",
    "full_with_tensor",
    "gaussian",
    "uniform",
    "reshape",
    "shape",
    "shape64",
    "squeeze",
    "transpose",
    "unsqueeze",
]


def environment(device: Device, version: str) -> dict[str, str]:
    if not device.is_accelerator:
        return {}
    variables = {
        f"FLAGS_selected_{device.kind}s": str(device.index),
        # Paddle's NPU image picks an allocator that would otherwise take 92% of the card at once.
        "FLAGS_initial_gpu_memory_in_mb": os.environ.get("FLAGS_initial_gpu_memory_in_mb", "256"),  # noqa: SIM112
        "FLAGS_reallocate_gpu_memory_in_mb": os.environ.get("FLAGS_reallocate_gpu_memory_in_mb", "256"),  # noqa: SIM112
        "GLOG_minloglevel": "0",
        "GLOG_logtostderr": "1",
    }
    if release_of(version) < release_of("3.3"):
        # Later releases can raise the level for just the source files that log fallbacks.
        variables["GLOG_v"] = "3"
    return variables


def every_card(kind: str, indices: Sequence[int]) -> dict[str, str]:
    return {f"FLAGS_selected_{kind}s": ",".join(map(str, indices))}


def also_needs(version: str) -> list[str]:
    if release_of(version) < release_of("3"):
        return ["setuptools", "numpy<2"]
    return ["setuptools"]


def fallback_detection(device: Device, mode: str, version: str) -> str:
    if mode == "graph" and release_of(version) < release_of("3.3"):
        return "unknown: before 3.3 a fallback in a graph is seen only if it leaves the result in host memory"
    return "from the kernel selection log; host code inside a device kernel is not seen"


def precision_switch(device: Device) -> str:
    if device.kind == "gpu":
        return "TF32; set NVIDIA_TF32_OVERRIDE=0 to turn it off"
    if device.kind == "npu":
        return "float16 or HF32 units; Paddle's NPU plugin has no switch for them"
    return ""


BACKEND = Backend(
    name="paddle",
    distribution="paddlepaddle",
    bindings=(
        Binding("cold_start", "paddle.Tensor.__add__", lambda attrs: f"x + {attrs.scalar}"),
        *bindings_in(bindings),
        *model_bindings(PROGRAMS, "paddle.nn.Layer"),
    ),
    modes=MODES,
    refusals={
        "unsupported-dtype": r"does not have 'paddle\.\w+' op registered",
        "unsupported-attribute": r"y must be scalar type, but received"
        r"|bitwise_\w+\(\): argument '[xy]' \(position \d\) must be Tensor, but got int"
        r"|Expected the stride of last dimension of input\(X\) to be 1",
    },
    devices=Devices(
        environment=environment,
        every_card=every_card,
        hide_accelerators={"CUSTOM_DEVICE_ROOT": "", "CUDA_VISIBLE_DEVICES": ""},
        relevant_variables=re.compile(r"FLAGS_\w+|CUSTOM_DEVICE_BLACK_LIST"),
        precision_switch=precision_switch,
    ),
    fallbacks=Fallbacks(
        log=re.compile(f"{EAGER_FALLBACK}|{GRAPH_FALLBACK}"),
        helper_kernels=frozenset(HELPER_KERNELS),
        detection=fallback_detection,
    ),
    mode_details=ModeDetails(deploy_remedy="turn oneDNN off with config.disable_mkldnn()", has_second_order=True),
    call_forms=CallForms(Path(__file__).with_name("call_forms.toml"), modules=MODULES),
    syntax=Syntax(
        expand="{}.expand({})",
        clone="{}.clone()",
        on_host="{}.cpu()",
        accumulates=True,
        model_base="nn.Layer",
        model_method="forward",
    ),
    tracing=Tracing(
        other_names={
            "batchnorm": "batch_norm",
            "syncbatchnorm": "batch_norm",
            "upsample": "interpolate",
            "sgd": "sgd",
            "max": "amax",
            "min": "amin",
        },
        autocast="paddle.amp.auto_cast(level={level!r}, dtype={dtype!r})",
    ),
    releases=Releases(nightly=("2.6.2", "3.0.0", "3.1.1", "3.2.2", "3.3.1"), also_needs=also_needs),
    # MindSpore misses a oneDNN symbol if it is imported after Paddle.
    imports=Imports(after=("mindspore",)),
)
