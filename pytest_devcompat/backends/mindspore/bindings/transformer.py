"""Attention, the other steps of a transformer, experts and quantization in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import (
    ASCEND_ROTARY_LIMITS,
    NO_ADDITIVE_MASK,
    NPU,
    additive_mask,
    loop_over_experts,
    multiple_of,
    residual_rms_norm,
    rotation,
    score_scale,
    statements,
)
from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


# Attention


def attention(attrs: Attributes) -> str:
    arguments = ["x", "key", "value", f"{attrs.heads}"]
    # MindSpore documents that an element is left out where the mask is true. The mask must have a row for each query.
    if attrs.masking == "padding":
        arguments.append(f"attn_mask=ops.tile(ops.logical_not(allowed), (1, 1, {attrs.queries}, 1))")
    elif attrs.masking != "none":
        arguments.append("attn_mask=ops.logical_not(allowed)")
    arguments += [f"scalar_value={score_scale(attrs)}", "input_layout='BNSD'"]
    return call("ops.flash_attention_score", arguments)


def incremental_attention(attrs: Attributes) -> str:
    """The one query is the last token, so it sees every key. `inner_precise=0` asks for the precise kernel."""
    arguments = ["x", "[key]", "[value]", f"num_heads={attrs.heads}", f"num_key_value_heads={attrs.key_heads}"]
    arguments += [f"scale_value={score_scale(attrs)}", "input_layout='BNSD'", "inner_precise=0"]
    return call("ops.incre_flash_attention", arguments)


def multi_head_attention(attrs: Attributes) -> Code:
    setup = [
        f"layer = nn.MultiheadAttention({attrs.width}, {attrs.heads}, batch_first=True, dtype=x.dtype)",
        "layer.in_proj_weight = ms.Parameter(in_weight, 'layer.in_proj_weight')",
        "layer.in_proj_bias = ms.Parameter(in_bias, 'layer.in_proj_bias')",
        "layer.out_proj.weight = ms.Parameter(out_weight, 'layer.out_proj.weight')",
        "layer.out_proj.bias = ms.Parameter(out_bias, 'layer.out_proj.bias')",
    ]
    mask = "ops.logical_not(allowed)" if attrs.causal else "None"
    return Code(f"return layer(x, memory, memory, attn_mask={mask}, need_weights=False)[0]", "\n".join(setup))


def masked_softmax(attrs: Attributes) -> str:
    return f"ops.softmax(x * {attrs.scale} + {additive_mask(attrs)}, -1)"


table.bind("scaled_dot_product_attention", attention, "ops.flash_attention_score", limits=NO_ADDITIVE_MASK)
table.bind(
    "scaled_dot_product_attention",
    incremental_attention,
    "ops.incre_flash_attention",
    suffix="incremental",
    limits={"masking": "cached", "new_tokens": 1, "head_width": multiple_of(16)},
    devices=NPU,
)
table.bind("multi_head_attention", multi_head_attention, "nn.MultiheadAttention")
table.bind("masked_softmax", masked_softmax, "ops.softmax")
table.bind(
    "kv_cache_update",
    statements("cache = x.copy()", "cache[sequences, positions] = update", "return cache"),
    "x.__setitem__",
)


# The other steps of a transformer


def fused_rotary_embedding(attrs: Attributes) -> str:
    return f"ops.rotary_position_embedding(x, cos, sin, {int(attrs.interleaved)})"


table.bind("rotary_embedding", rotation("ops.cat", "ops.stack", "ops.chunk(x, 2, -1)"), "ops.mul")
table.bind(
    "rotary_embedding",
    fused_rotary_embedding,
    "ops.rotary_position_embedding",
    suffix="fused",
    limits=ASCEND_ROTARY_LIMITS,
    devices=NPU,
)
table.bind("swiglu", statements("gate, up = ops.chunk(x, 2, -1)", "return ops.silu(gate) * up"), "ops.silu")
table.bind("swiglu", "ops.swiglu(x)", suffix="fused", devices=NPU)
table.bind(
    "geglu", statements("gate, up = ops.chunk(x, 2, -1)", "return ops.gelu(gate, {approximate!r}) * up"), "ops.gelu"
)
table.bind("linear_gelu", "ops.gelu(ops.dense(x, weight, bias), {approximate!r})")
table.bind("add_rms_norm", residual_rms_norm("ops", "ms.float32"), "ops.rsqrt")
table.bind(
    "add_rms_norm",
    statements("normalised, _, total = ops.add_rms_norm(x, residual, weight, {eps})", "return normalised, total"),
    "ops.add_rms_norm",
    suffix="fused",
    devices=NPU,
)
table.bind(
    "add_layer_norm",
    statements(
        "total = x + residual",
        "return ops.LayerNorm({last_axis}, {last_axis}, {eps})(total, weight, bias)[0], total",
    ),
    "ops.LayerNorm",
)
table.bind(
    "add_layer_norm",
    statements(
        "normalised, _, _, total = ops.add_layer_norm(x, residual, weight, bias, {eps}, True)",
        "return normalised, total",
    ),
    "ops.add_layer_norm",
    suffix="fused",
    devices=NPU,
)
table.bind(
    "top_p_filter",
    statements(
        "logits, order = ops.sort(x, descending=True)",
        "probabilities = ops.softmax(logits, -1)",
        "before = ops.cumsum(probabilities, -1) - probabilities",
        "is_in_tail = ops.tensor_scatter_elements(before, order, before, 1) >= {p}",
        "return ops.masked_fill(x, is_in_tail, float('-inf'))",
    ),
    "ops.sort",
)


# Experts


def moe_routing(attrs: Attributes) -> Code:
    weights = "weights / ops.sum(weights, -1, True)" if attrs.renormalise else "weights"
    return Code(f"weights, chosen = ops.topk(ops.softmax(x, -1), {attrs.k})\nreturn {weights}, chosen")


def moe_permute(attrs: Attributes) -> Code:
    """MindSpore does not promise that its sort is stable, so each copy's position is made a part of its key."""
    copies = attrs.tokens * attrs.k
    lines = [
        f"order = ops.argsort(chosen.reshape(-1) * {copies} + ops.arange({copies}, dtype=ms.int32))",
        f"return ops.index_select(x, 0, order // {attrs.k}), ops.argsort(order)",
    ]
    return Code("\n".join(lines))


table.bind("moe_routing", moe_routing, "ops.softmax")
table.bind("moe_permute", moe_permute, "ops.index_select")
table.bind("moe_permute", "ops.moe_token_permute(x, chosen)", suffix="fused", devices=NPU)
table.bind(
    "moe_unpermute", "(ops.index_select(x, 0, places).reshape({tokens}, {k}, -1) * weights.expand_dims(-1)).sum(1)"
)
table.bind("moe_unpermute", "ops.moe_token_unpermute(x, places, weights)", suffix="fused", devices=NPU)
table.bind("grouped_mm", loop_over_experts("ops.cat", "ops.matmul"), "ops.matmul")

# Quantization

table.bind("weight_only_linear", "ops.dense(x, weight.astype(x.dtype) * scale.expand_dims(-1), bias)")
table.bind("quantize", "ops.clamp(ops.round(x / {scale}) + {zero_point}, -128, 127).astype(ms.int8)", "ops.round")
table.bind("dequantize", "ops.mul(x.astype(ms.float32) - {zero_point}, {scale})")
table.bind(
    "fake_quantize",
    statements(
        "levels = ops.clamp(x / {scale} + {zero_point}, -128, 127)",
        "levels = levels + ops.stop_gradient(ops.round(levels) - levels)",
        "return (levels - {zero_point}) * {scale}",
    ),
    "ops.round",
)
