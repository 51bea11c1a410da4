"""Attention, the other steps of a transformer, experts and quantization in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import loop_over_experts, rotation, statements
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


# Attention


def attention(attrs: Attributes) -> str:
    arguments = ["x", "key", "value"]
    if attrs.masking == "causal":
        arguments.append("is_causal=True")
    elif attrs.masking == "additive":
        arguments.append("attn_mask=bias")
    elif attrs.masking != "none":
        # Decoding needs a mask too, because the diagonal of `is_causal` starts at the top left.
        arguments.append("attn_mask=allowed")
    if attrs.scale:
        arguments.append(f"scale={attrs.scale}")
    if attrs.heads != attrs.key_heads:
        arguments.append("enable_gqa=True")
    return call("F.scaled_dot_product_attention", arguments)


def multi_head_attention(attrs: Attributes) -> Code:
    setup = [
        f"layer = nn.MultiheadAttention({attrs.width}, {attrs.heads}, batch_first=True)",
        "layer.in_proj_weight = nn.Parameter(in_weight)",
        "layer.in_proj_bias = nn.Parameter(in_bias)",
        "layer.out_proj.weight = nn.Parameter(out_weight)",
        "layer.out_proj.bias = nn.Parameter(out_bias)",
    ]
    mask = "~allowed" if attrs.causal else "None"
    return Code(f"return layer(x, memory, memory, attn_mask={mask}, need_weights=False)[0]", "\n".join(setup))


table.bind("scaled_dot_product_attention", attention, "F.scaled_dot_product_attention")
table.bind("multi_head_attention", multi_head_attention, "nn.MultiheadAttention")
table.bind("masked_softmax", "F.softmax((x * {scale}).masked_fill(~allowed, float('-inf')), -1)")
table.bind(
    "kv_cache_update",
    statements("cache = x.clone()", "cache[sequences, positions] = update", "return cache"),
    "x.__setitem__",
)

# The other steps of a transformer

table.bind("rotary_embedding", rotation("torch.cat", "torch.stack", "x.chunk(2, -1)"), "torch.mul")
table.bind("swiglu", statements("gate, up = x.chunk(2, -1)", "return F.silu(gate) * up"), "F.silu")
table.bind(
    "geglu", statements("gate, up = x.chunk(2, -1)", "return F.gelu(gate, approximate={approximate!r}) * up"), "F.gelu"
)
table.bind("linear_gelu", "F.gelu(F.linear(x, weight, bias), approximate={approximate!r})")
table.bind(
    "add_rms_norm",
    statements("total = x + residual", "return F.rms_norm(total, [{hidden}], weight, {eps}), total"),
    "F.rms_norm",
)
table.bind(
    "add_layer_norm",
    statements("total = x + residual", "return F.layer_norm(total, [{hidden}], weight, bias, {eps}), total"),
    "F.layer_norm",
)
table.bind(
    "top_p_filter",
    statements(
        "logits, order = torch.sort(x, descending=True)",
        "probabilities = F.softmax(logits, -1)",
        "is_in_tail = torch.cumsum(probabilities, -1) - probabilities >= {p}",
        "return x.masked_fill(is_in_tail.scatter(1, order, is_in_tail), float('-inf'))",
    ),
    "torch.sort",
)


# Experts


def moe_routing(attrs: Attributes) -> Code:
    weights = "weights / weights.sum(-1, keepdim=True)" if attrs.renormalise else "weights"
    return Code(f"weights, chosen = torch.topk(F.softmax(x, -1), {attrs.k})\nreturn {weights}, chosen")


table.bind("moe_routing", moe_routing, "torch.topk")
table.bind(
    "moe_permute",
    statements(
        "order = torch.argsort(chosen.flatten(), stable=True)",
        "return torch.index_select(x, 0, order // {k}), torch.argsort(order)",
    ),
    "torch.index_select",
)
table.bind(
    "moe_unpermute", "(torch.index_select(x, 0, places).reshape({tokens}, {k}, -1) * weights.unsqueeze(-1)).sum(1)"
)
table.bind("grouped_mm", "F.grouped_mm(x, weight, offs=ends)")
table.bind("grouped_mm", loop_over_experts("torch.cat", "torch.matmul"), "torch.matmul", suffix="loop")


# Quantization. The int8 products have only private names, and those are what quantization libraries call.


def fake_quantize(attrs: Attributes) -> str:
    if attrs.per_channel:
        return "torch.fake_quantize_per_channel_affine(x, scale, zero_point, 1, -128, 127)"
    return f"torch.fake_quantize_per_tensor_affine(x, {attrs.scale}, {attrs.zero_point}, -128, 127)"


table.bind("int_mm", "torch._int_mm(x, y)")
table.bind(
    "quantized_linear",
    "(torch._int_mm(x, weight.t()) * token_scale.unsqueeze(-1) * weight_scale).to(bias.dtype) + bias",
)
table.bind("weight_only_linear", "F.linear(x, weight.to(x.dtype) * scale.unsqueeze(-1), bias)")
table.bind("weight_only_linear", "torch._weight_int8pack_mm(x, weight, scale) + bias", suffix="fused")
# PyTorch has deprecated its quantized dtypes, so quantization libraries keep levels in plain int8.
table.bind("quantize", "(torch.round(x / {scale}) + {zero_point}).clamp(-128, 127).to(torch.int8)")
table.bind("dequantize", "torch.mul(x.float() - {zero_point}, {scale})")
table.bind("fake_quantize", fake_quantize, "torch.fake_quantize_per_tensor_affine")
