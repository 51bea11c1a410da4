"""The MindSpore backend's record."""

from __future__ import annotations

import re

from pytest_devcompat.backends.capabilities import Devices, Fallbacks, ModeDetails, Releases, Syntax, Tracing
from pytest_devcompat.backends.mindspore.bindings import (
    cross_entropy,
    indexing,
    layers,
    math,
    mint,
    models,
    parameters,
    pooling,
    training,
)
from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.device import Device
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.ops.record import MODES

OTHER_NAMES = {
    **{f"reduce{name}": name for name in ("sum", "mean", "prod", "all", "any")},
    **{
        f"{name}{rank}d": op for rank in (1, 2, 3) for name, op in (("batchnorm", "batch_norm"), ("constantpad", "pad"))
    },
    **dict.fromkeys(("resizebilinear", "resizebilinearv2", "resizenearestneighbor", "upsample"), "interpolate"),
    **{"reducemax": "amax", "reducemin": "amin", "max": "amax", "min": "amin", "biasadd": "add", "realdiv": "div"},
    **{"transpose": "permute", "batchmatmul": "bmm", "expanddims": "unsqueeze", "stridedslice": "slice"},
    **{"hswish": "hardswish", "hsigmoid": "hardsigmoid", "select": "where", "clipbyvalue": "clamp", "clip": "clamp"},
    **{
        "avgpool": "avg_pool2d",
        "maxpool": "max_pool2d",
        "momentum": "sgd",
        "mixedprecisioncast": "to",
        "reversev2": "flip",
        "gather": "index_select",
        "gatherd": "gather",
    },
}
LAYER_SETUP = """\
layer.set_train({training})
if {casts!r}:
    layer.to_float(getattr(ms, {casts!r}))
own = dict(layer.parameters_and_names())
for name, value in given.items():
    own[name].set_dtype(value.dtype)
    own[name].set_data(value)"""


def environment(device: Device, version: str) -> dict[str, str]:
    if not device.is_accelerator:
        return {}
    # A fallback is logged at INFO level, by the module that selects kernels.
    return {"DEVICE_ID": str(device.index), "MS_SUBMODULE_LOG_v": "{DEVICE:1}", "GLOG_logtostderr": "1"}


def fallback_detection(device: Device, mode: str, version: str) -> str:
    if mode == "eager":
        return "unknown: MindSpore should refuse an eager op that has no kernel, and gives no way to check where it ran"
    if device.kind == "npu" and release_of(version) >= release_of("2.10"):
        return "from the kernel selection log"
    return "unknown: only the Ascend backend of 2.10 and later is known to log a fallback"


def precision_switch(device: Device) -> str:
    if device.kind == "gpu":
        return "TF32; see conv_allow_tf32 and matmul_allow_tf32 in mindspore.device_context.gpu.op_precision"
    if device.kind == "npu":
        return "float16 or HF32; see precision_mode and conv_allow_hf32 in mindspore.device_context.ascend.op_precision"
    return ""


BACKEND = Backend(
    name="mindspore",
    distribution="mindspore",
    bindings=(
        Binding("cold_start", "mindspore.Tensor.__add__", lambda a: f"x + {a.scalar}"),
        *pooling.BINDINGS,
        *cross_entropy.BINDINGS,
        *parameters.BINDINGS,
        *indexing.BINDINGS,
        *layers.BINDINGS,
        *math.BINDINGS,
        *mint.BINDINGS,
        *models.BINDINGS,
        *training.BINDINGS,
    ),
    modes=MODES,
    devices=Devices(
        environment=environment,
        hide_accelerators={"CUDA_VISIBLE_DEVICES": ""},
        relevant_variables=re.compile(r"MS_(DEV|ENABLE|DISABLE|ALLOC|JIT|FORMAT|ASCEND)\w*"),
        one_per_process=True,
        precision_switch=precision_switch,
    ),
    fallbacks=Fallbacks(
        log=re.compile(r"Try to use backoff CPU kernel, node: ?(?:\S*/)?([A-Za-z0-9]+)"),
        helper_kernels=frozenset({"Cast", "FillV2", "OnesLike", "StopGradient", "ZerosLike"}),
        detection=fallback_detection,
    ),
    mode_details=ModeDetails(compiled_amp_levels=("O1",), has_second_order=True),
    syntax=Syntax(detach="ops.stop_gradient({})", model_base="nn.Cell", model_method="construct"),
    tracing=Tracing(other_names=OTHER_NAMES, dtype_names={"bool": "bool_"}, layer_setup=LAYER_SETUP),
    releases=Releases(nightly=("2.7.0", "2.8.0", "2.9.0", "2.10.0"), launcher_since="2.3"),
)
