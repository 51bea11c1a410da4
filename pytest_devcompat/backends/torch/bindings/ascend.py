"""The fused ops of torch_npu. `docs/fused-ops.md` says what they were written from."""

from __future__ import annotations

from collections.abc import Callable

from pytest_devcompat.backends.compositions import (
    ASCEND_ROTARY_LIMITS,
    INFERENCE_ONLY,
    NO_ADDITIVE_MASK,
    NPU,
    score_scale,
)
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table, fill_in
from pytest_devcompat.ops.choices import Case, Pins
from pytest_devcompat.ops.record import Attributes

table = Table({"torch_npu": "torch_npu"}, suffix="fused")
BINDINGS = table.bindings


def bind_fused(op: str, body: str | Callable[[Attributes], str], api: str = "", limits: Pins | None = None) -> None:
    """`body` is a template for the statements, or a function that returns them."""

    def source(attrs: Attributes) -> Code:
        text = fill_in(body, attrs) if isinstance(body, str) else body(attrs)
        return Code(text, definitions="import torch_npu")

    table.bind(op, source, body if isinstance(body, str) else api, limits=limits, devices=NPU)


def attention(attrs: Attributes) -> str:
    arguments = ["x", "key", "value", f"{attrs.heads}", "'BNSD'", f"scale={score_scale(attrs)}"]
    # A key is left out where the mask is true. The mask must have a row for each query.
    if attrs.masking == "padding":
        arguments.append(f"atten_mask=(~allowed).repeat(1, 1, {attrs.queries}, 1)")
    elif attrs.masking != "none":
        arguments.append("atten_mask=~allowed")
    return f"return {call('torch_npu.npu_fusion_attention', arguments)}[0]"


def rotary_embedding(attrs: Attributes) -> str:
    # Older releases have only the default mode, and no argument for it.
    mode = ", rotary_mode='interleave'" if attrs.interleaved else ""
    return f"return torch_npu.npu_rotary_mul(x, cos, sin{mode})"


def moe_routing(attrs: Attributes) -> str:
    weights = "weights / weights.sum(-1, keepdim=True)" if attrs.renormalise else "weights"
    return f"weights, chosen, _ = torch_npu.npu_moe_gating_top_k_softmax(x, k={attrs.k})\nreturn {weights}, chosen"


def fits_fused_softmax(size: int, chosen: Case) -> bool:
    return size % 32 == 0 and size <= 4096


bind_fused("scaled_dot_product_attention", attention, "torch_npu.npu_fusion_attention", NO_ADDITIVE_MASK)
bind_fused(
    "masked_softmax",
    "return torch_npu.npu_scaled_masked_softmax(x, ~allowed, {scale})",
    limits={"queries": fits_fused_softmax, "keys": fits_fused_softmax},
)
bind_fused("rotary_embedding", rotary_embedding, "torch_npu.npu_rotary_mul", ASCEND_ROTARY_LIMITS)
bind_fused("swiglu", "return torch_npu.npu_swiglu(x)")
bind_fused("rms_norm", "return torch_npu.npu_rms_norm(x, weight, {eps})[0]")
bind_fused(
    "add_rms_norm",
    "normalised, _, total = torch_npu.npu_add_rms_norm(x, residual, weight, {eps})\nreturn normalised, total",
    limits=INFERENCE_ONLY,
)
bind_fused(
    "add_layer_norm",
    "normalised, _, _, total = torch_npu.npu_add_layer_norm(x, residual, weight, bias, {eps}, True)\n"
    "return normalised, total",
)
bind_fused("moe_routing", moe_routing, "torch_npu.npu_moe_gating_top_k_softmax", INFERENCE_ONLY)
bind_fused("moe_permute", "return torch_npu.npu_moe_token_permute(x, chosen)")
bind_fused("moe_unpermute", "return torch_npu.npu_moe_token_unpermute(x, places, weights)")
# These options ask for one result, with groups of rows that are given by their ends.
bind_fused(
    "grouped_mm",
    "return torch_npu.npu_grouped_matmul([x], [weight], group_list=ends.long(), split_item=2, group_type=0)[0]",
    limits=INFERENCE_ONLY,
)
bind_fused(
    "quantized_linear",
    "return torch_npu.npu_quant_matmul(\n"
    "    x, weight.t(), weight_scale, pertoken_scale=token_scale, bias=bias.float(), output_dtype=bias.dtype\n"
    ")",
)
# The dtype that the kernel wants for its bias depends on that of `x`, so the bias is added afterwards.
bind_fused("weight_only_linear", "return torch_npu.npu_weight_quant_batchmatmul(x, weight.t(), scale) + bias")
