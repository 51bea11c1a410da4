"""Attention, the other steps of a transformer, experts and quantization in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import (
    GPU,
    INFERENCE_ONLY,
    additive_mask,
    loop_over_experts,
    multiple_of,
    residual_rms_norm,
    rotation,
    statements,
)
from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

# Paddle wants the steps before the heads, and the case has the heads first.
SWAP_HEADS_AND_STEPS = ".transpose([0, 2, 1, 3])"
BY_STEP = [name + SWAP_HEADS_AND_STEPS for name in ("x", "key", "value")]
MASK_ARGUMENTS = {
    "none": [],
    "causal": ["is_causal=True"],
    "mask": ["attn_mask=allowed[None, None]"],
    "cached": ["attn_mask=allowed[None, None]"],
    "padding": ["attn_mask=allowed"],
    "additive": ["attn_mask=bias"],
}


# Attention


def attention(attrs: Attributes) -> str:
    arguments = [*BY_STEP, *MASK_ARGUMENTS[attrs.masking]]
    if attrs.scale:
        arguments.append(f"scale={attrs.scale}")
    return call("F.scaled_dot_product_attention", arguments) + SWAP_HEADS_AND_STEPS


def flash_attention(attrs: Attributes) -> str:
    arguments = [*BY_STEP, f"causal={attrs.masking == 'causal'}"]
    return call("F.flash_attention.flash_attention", arguments) + "[0]" + SWAP_HEADS_AND_STEPS


def multi_head_attention(attrs: Attributes) -> Code:
    # The layer has no argument for the dtype of its parameters.
    setup = [
        "paddle.set_default_dtype(dtype_of(x))",
        "try:",
        f"    layer = nn.MultiHeadAttention({attrs.width}, {attrs.heads})",
        "finally:",
        '    paddle.set_default_dtype("float32")',
    ]
    for part, projection in enumerate(("q_proj", "k_proj", "v_proj")):
        rows = f"{part * attrs.width}:{(part + 1) * attrs.width}"
        setup.append(f"paddle.assign(in_weight[{rows}].t(), layer.{projection}.weight)")
        setup.append(f"paddle.assign(in_bias[{rows}], layer.{projection}.bias)")
    setup.append("paddle.assign(out_weight.t(), layer.out_proj.weight)")
    setup.append("paddle.assign(out_bias, layer.out_proj.bias)")
    mask = "allowed" if attrs.causal else "None"
    return Code(f"return layer(x, memory, memory, {mask})", "\n".join(setup))


def scores_and_mask(attrs: Attributes) -> tuple[str, str]:
    return f"x * {attrs.scale}", additive_mask(attrs)


table.bind("scaled_dot_product_attention", attention, "F.scaled_dot_product_attention")
table.bind(
    "scaled_dot_product_attention",
    flash_attention,
    "F.flash_attention.flash_attention",
    suffix="flash",
    limits={"masking": ("none", "causal"), "head_width": multiple_of(8)},
)
table.bind("multi_head_attention", multi_head_attention, "nn.MultiHeadAttention")
table.bind("masked_softmax", lambda attrs: "F.softmax({} + {}, -1)".format(*scores_and_mask(attrs)), "F.softmax")
table.bind(
    "masked_softmax",
    lambda attrs: "paddle.incubate.softmax_mask_fuse({}, {})".format(*scores_and_mask(attrs)),
    "paddle.incubate.softmax_mask_fuse",
    suffix="fused",
    limits={"queries": multiple_of(32), "keys": lambda keys, chosen: 32 <= keys < 8192 and keys % 32 == 0},
)
table.bind(
    "kv_cache_update",
    statements("cache = x.clone()", "cache[sequences, positions] = update", "return cache"),
    "x.__setitem__",
)

# The other steps of a transformer

table.bind("rotary_embedding", rotation("paddle.concat", "paddle.stack", "x.chunk(2, -1)"), "x.__mul__")
# Paddle documents that its "neox" style pairs neighbours, which is the opposite of what the name means elsewhere.
table.bind(
    "rotary_embedding",
    "paddle.incubate.nn.functional.fused_rotary_position_embedding("
    "x, sin=sin, cos=cos, use_neox_rotary_style={interleaved})[0]",
    suffix="fused",
    devices=GPU,
)
table.bind("swiglu", statements("gate, up = x.chunk(2, -1)", "return F.silu(gate) * up"), "F.silu")
table.bind("swiglu", "paddle.incubate.nn.functional.swiglu(x)", suffix="fused")
table.bind(
    "geglu", statements("gate, up = x.chunk(2, -1)", "return F.gelu(gate, {approximate!r} == 'tanh') * up"), "F.gelu"
)
table.bind("linear_gelu", "F.gelu(F.linear(x, weight.t(), bias), {approximate!r} == 'tanh')")
# cuBLASLt has only the approximation, and the values that it keeps for the gradient must be aligned.
table.bind(
    "linear_gelu",
    "paddle.incubate.nn.functional.fused_linear_activation(x, weight.t(), bias, activation='gelu')",
    suffix="fused",
    limits={"approximate": "tanh", "columns": multiple_of(8)},
    devices=GPU,
)
table.bind("add_rms_norm", residual_rms_norm("paddle", "paddle.float32"), "paddle.rsqrt")
# On the CPU, this kernel and that of `fused_layer_norm` end the process unless the processor has AVX-512.
table.bind(
    "add_rms_norm",
    "paddle.incubate.nn.functional.fused_rms_norm(x, weight, None, {eps}, {last_axis}, residual=residual)[:2]",
    suffix="fused",
    limits=INFERENCE_ONLY,
    devices=GPU,
)
table.bind(
    "add_layer_norm",
    statements("total = x + residual", "return F.layer_norm(total, [{hidden}], weight, bias, {eps}), total"),
    "F.layer_norm",
)
# The kernel reads its weight and bias as float32, whatever the dtype of `x` is.
table.bind(
    "add_layer_norm",
    "paddle.incubate.nn.functional.fused_layer_norm("
    "x, weight.astype('float32'), bias.astype('float32'), {eps}, begin_norm_axis={last_axis}, residual=residual)[:2]",
    suffix="fused",
    limits=INFERENCE_ONLY,
    devices=GPU,
)
table.bind(
    "top_p_filter",
    statements(
        "order = paddle.argsort(x, descending=True)",
        "probabilities = F.softmax(paddle.take_along_axis(x, order, 1), -1)",
        "before = paddle.cumsum(probabilities, -1) - probabilities",
        "is_in_tail = paddle.put_along_axis(before, order, before, 1) >= {p}",
        "return paddle.where(is_in_tail, paddle.full_like(x, float('-inf')), x)",
    ),
    "paddle.argsort",
)


# Experts


def moe_routing(attrs: Attributes) -> Code:
    weights = "weights / weights.sum(-1, keepdim=True)" if attrs.renormalise else "weights"
    return Code(f"weights, chosen = paddle.topk(F.softmax(x, -1), {attrs.k})\nreturn {weights}, chosen")


table.bind("moe_routing", moe_routing, "paddle.topk")
table.bind(
    "moe_permute",
    statements(
        "order = paddle.argsort(chosen.flatten(), stable=True)",
        "return paddle.index_select(x, order // {k}), paddle.argsort(order)",
    ),
    "paddle.index_select",
)
table.bind(
    "moe_unpermute", "(paddle.index_select(x, places).reshape([{tokens}, {k}, -1]) * weights.unsqueeze(-1)).sum(1)"
)
table.bind("grouped_mm", loop_over_experts("paddle.concat", "paddle.matmul"), "paddle.matmul")


# Quantization


def _zero_point(attrs: Attributes) -> str:
    """Paddle does not add integers to floats."""
    return "zero_point.astype('float32')" if attrs.per_channel else str(attrs.zero_point)


def quantize(attrs: Attributes) -> str:
    return f"paddle.clip(paddle.round(x / {attrs.scale}) + {_zero_point(attrs)}, -128, 127).astype('int8')"


def dequantize(attrs: Attributes) -> str:
    return f"(x.astype('float32') - {_zero_point(attrs)}) * {attrs.scale}"


def fake_quantize(attrs: Attributes) -> Code:
    lines = [
        f"levels = paddle.clip(x / {attrs.scale} + {_zero_point(attrs)}, -128, 127)",
        "levels = levels + (paddle.round(levels) - levels).detach()",
        f"return (levels - {_zero_point(attrs)}) * {attrs.scale}",
    ]
    return Code("\n".join(lines))


table.bind("int_mm", "paddle.matmul(x, y)")
table.bind(
    "quantized_linear",
    statements(
        "sums = paddle.matmul(x, weight, transpose_y=True).astype('float32')",
        "return (sums * token_scale.unsqueeze(-1) * weight_scale).astype(bias.dtype) + bias",
    ),
    "paddle.matmul",
)
table.bind("weight_only_linear", "F.linear(x, weight.astype(x.dtype).t() * scale, bias)")
# Only `weight_quantize` knows the layout that the card wants. It finds the same levels again, with a scale of 1.
table.bind(
    "weight_only_linear",
    statements(
        "packed, _ = paddle.nn.quant.weight_quantize(weight.astype(x.dtype).t())",
        "return paddle.nn.quant.weight_only_linear(x, packed, bias, scale)",
    ),
    "paddle.nn.quant.weight_only_linear",
    suffix="fused",
    limits={"inner": multiple_of(64), "outer": multiple_of(64)},
    devices=GPU,
)
table.bind("quantize", quantize, "paddle.round")
table.bind("dequantize", dequantize, "x.__mul__")
table.bind("fake_quantize", fake_quantize, "paddle.round")
