"""Elementwise ops, activations, reductions and products in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.alike("ops.@(x)", "abs neg square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p erf logit")
table.alike("ops.@(x)", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
table.alike("ops.@(x)", "floor ceil trunc round sign isnan isinf isfinite logical_not trace", bitwise_not="invert")
table.bind("to", lambda a: f"ops.cast(x, ms.{a.target.replace('bool', 'bool_')})", "ops.cast")
table.each(clamp="ops.clamp(x, {low}, {high})", nan_to_num="ops.nan_to_num(x, {nan}, {posinf}, {neginf})")

table.alike("ops.@(x)", "relu relu6 selu silu mish softsign sigmoid logsigmoid hardsigmoid hardswish tanhshrink")
table.alike("ops.@(x, {alpha})", "elu celu")
table.alike("ops.@(x, {threshold})", "hardshrink softshrink")
table.each(
    gelu="ops.gelu(x, {approximate!r})",
    leaky_relu="ops.leaky_relu(x, {slope})",
    softplus="ops.softplus(x, beta={beta})",
    hardtanh="ops.hardtanh(x, {low}, {high})",
    threshold="ops.threshold(x, {threshold}, {value})",
    prelu="ops.prelu(x, weight)",
    glu="ops.glu(x, {axis})",
)

table.alike("ops.@(x, {y})", "add sub mul div pow")
table.alike("ops.@(x, y)", "floor_divide remainder maximum minimum atan2 logaddexp matmul bmm mv outer")
table.alike("ops.@(x, y)", "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
table.alike("ops.@(x, y)", "ne le gt ge", eq="equal", lt="less", dot="inner")
table.each(
    isclose="ops.isclose(x, y, {rtol}, {atol}, {equal_nan})",
    where="ops.where(condition, x, y)",
    lerp="ops.lerp(x, y, weight)",
)

table.alike("ops.@(x, {axis}, {keepdim})", "sum mean nansum prod amax amin argmax argmin all any logsumexp")
table.alike("ops.@(x, {axis}, {correction}, {keepdim})", "var std")
table.alike("ops.@(x, {axis})", "cumsum cumprod cummax cummin logcumsumexp")
table.each(
    count_nonzero="ops.count_nonzero(x, {axes}, {keepdim})",
    vector_norm="ops.vector_norm(x, float({order!r}), {axis}, {keepdim})",
    median="ops.median(x, {axis}, {keepdim})[0]",
    diff="ops.diff(x, {n}, {axis})",
    addmm="ops.addmm(z, x, y, beta={beta}, alpha={alpha})",
    linear="ops.dense(x, weight, {bias})",
    einsum="ops.einsum({equation!r}, {operands})",
    tensordot="ops.tensor_dot(x, y, {axes})",
    cross="ops.cross(x, y, {axis})",
)


def dense_layer(a: Attributes) -> Code:
    names = ["weight", *["bias"] * bool(a.bias)]
    setup = f"layer = nn.Dense(1, 1, has_bias={bool(a.bias)})\n"
    setup += "".join(f"layer.{name} = ms.Parameter({name}, 'layer.{name}')\n" for name in names)
    return Code("return layer(x)", setup, {name: f"layer.{name}" for name in names})


def attention(a: Attributes) -> str:
    # Documented: a true element of the mask is left out.
    mask = ", attn_mask=ops.logical_not(allowed)" * (a.masking != "none")
    return (
        f"ops.flash_attention_score(x, key, value, {a.heads}{mask}, scalar_value={a.width**-0.5}, input_layout='BNSD')"
    )


table.bind(
    "linear",
    dense_layer,
    "nn.Dense",
    suffix="layer",
    limits={"rows": ("mk", "bmk", "bcmk"), "empty": False, "strided": False},
)
table.bind("scaled_dot_product_attention", attention, "ops.flash_attention_score")
