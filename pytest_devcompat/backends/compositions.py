"""What the bindings of composed and of fused ops share.

Where a framework has no API for an op, its main binding is the composition that models write. Such a binding gives as
its API a step that is an op of the catalogue too, so that a traced call of that step is still taken for the step.
"""

from __future__ import annotations

from collections.abc import Callable

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import fill_in
from pytest_devcompat.ops.choices import PinTest
from pytest_devcompat.ops.definitions.attention import MASKINGS
from pytest_devcompat.ops.record import Attributes

NPU = ("npu",)
GPU = ("gpu",)
INFERENCE_ONLY = {"purpose": "inference"}
"""The limits of a fused kernel that has no gradient."""
NO_ADDITIVE_MASK = {"masking": tuple(kind for kind in MASKINGS if kind != "additive")}
"""Ascend's attention takes a bias, but torch_npu and MindSpore disagree on whether it is scaled with the scores."""
ASCEND_ROTARY_LIMITS = {
    "batch": lambda batch, chosen: batch < 1000,
    "heads": lambda heads, chosen: heads * chosen["batch"] < 1000,
}


def statements(*templates: str, definitions: str = "") -> Callable[[Attributes], Code]:
    """Returns the source of a binding that has a template for each statement. The last one is a `return`."""
    body = "\n".join(templates)
    return lambda attrs: Code(fill_in(body, attrs), definitions=definitions)


def multiple_of(factor: int) -> PinTest:
    return lambda value, chosen: value % factor == 0


def score_scale(attrs: Attributes) -> float:
    """Returns the scale of attention, for an API whose default is 1."""
    return attrs.scale or attrs.width**-0.5


def rotation(concatenate: str, stack: str, split: str) -> Callable[[Attributes], Code]:
    """Returns the source of a rotary embedding. `split` is an expression for the two halves of the last axis of `x`."""

    def source(attrs: Attributes) -> Code:
        if attrs.interleaved:
            turning = f"turned = {stack}([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)"
        else:
            turning = f"first, second = {split}\nturned = {concatenate}([-second, first], -1)"
        return Code(f"{turning}\nreturn x * cos + turned * sin")

    return source


def residual_rms_norm(module: str, float32: str) -> Callable[[Attributes], Code]:
    """Returns the source of `add_rms_norm`. Models normalise in float32, because float16 would overflow."""

    def source(attrs: Attributes) -> Code:
        widened = "total" if attrs.dtype == "float64" else f"total.astype({float32})"
        lines = [
            "total = x + residual",
            f"wide = {widened}",
            f"normalised = wide * {module}.rsqrt({module}.mean(wide * wide, -1, True) + {attrs.eps})",
            "return normalised.astype(total.dtype) * weight, total",
        ]
        return Code("\n".join(lines))

    return source


def loop_over_experts(concatenate: str, matmul: str) -> Callable[[Attributes], str]:
    """Returns the source of a grouped product that has a plain product for each expert."""

    def source(attrs: Attributes) -> str:
        products = [f"{matmul}(x[{start}:{end}], weight[{expert}])" for expert, start, end in attrs.groups]
        return f"{concatenate}([{', '.join(products)}])"

    return source


def box_decoding(concatenate: str, exp: str) -> Callable[[Attributes], Code]:
    """Returns the source that decodes boxes whose edges are not inclusive."""
    return statements(
        "sides = anchors[:, 2:] - anchors[:, :2]",
        "centres = anchors[:, :2] + 0.5 * sides + x[:, :2] * {shift_variance} * sides",
        f"half_sides = 0.5 * {exp}(x[:, 2:] * {{size_variance}}) * sides",
        f"return {concatenate}([centres - half_sides, centres + half_sides], -1)",
    )


def additive_mask(attrs: Attributes) -> str:
    """It must outweigh any score, and fit float16 where that may be used."""
    size = "1e4" if attrs.dtype == "float16" or attrs.mode == "amp" else "1e30"
    return f"(allowed.astype(x.dtype) - 1) * {size}"
