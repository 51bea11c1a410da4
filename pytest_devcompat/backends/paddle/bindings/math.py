"""Elementwise ops, activations, reductions and products in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.alike("paddle.@(x)", "abs neg square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p erf logit")
table.alike("paddle.@(x)", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh")
table.alike("paddle.@(x)", "floor ceil trunc sign isnan isinf isfinite logical_not bitwise_not trace")
# The documented result for a half is away from zero in some releases, and even in others.
table.bind("round", "paddle.round(x)", conventions={"rounds_halves_to_even": False})
table.each(
    clamp="paddle.clip(x, {low}, {high})",
    nan_to_num="paddle.nan_to_num(x, {nan}, {posinf}, {neginf})",
    to="paddle.cast(x, {target!r})",
)

table.alike("F.@(x)", "relu relu6 selu silu mish softsign sigmoid hardswish tanhshrink", logsigmoid="log_sigmoid")
table.alike("F.@(x, {alpha})", "elu celu")
table.alike("F.@(x, {threshold})", "hardshrink softshrink")
table.bind("gelu", lambda a: f"F.gelu(x, approximate={a.approximate == 'tanh'})", "F.gelu")
table.each(
    leaky_relu="F.leaky_relu(x, {slope})",
    softplus="F.softplus(x, beta={beta})",
    hardsigmoid="F.hardsigmoid(x, slope=1 / 6)",
    hardtanh="F.hardtanh(x, {low}, {high})",
    prelu="F.prelu(x, weight)",
    glu="F.glu(x, {axis})",
)
table.bind(
    "threshold",
    lambda a: f"F.thresholded_relu(x, {a.threshold}{f', value={a.value}' * bool(a.value)})",
    "F.thresholded_relu",
)

for op, symbol in {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}.items():
    table.bind(op, f"x {symbol} {{y}}", f"x.__{op.replace('div', 'truediv')}__")
table.alike("paddle.@(x, y)", "floor_divide remainder maximum minimum atan2 logaddexp matmul bmm mv dot outer")
table.alike("paddle.@(x, y)", "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor")
table.alike("paddle.@(x, y)", "", eq="equal", ne="not_equal", lt="less_than", le="less_equal")
table.alike("paddle.@(x, y)", "", gt="greater_than", ge="greater_equal")
table.each(
    isclose="paddle.isclose(x, y, {rtol}, {atol}, {equal_nan})",
    where="paddle.where(condition, x, y)",
    lerp="paddle.lerp(x, y, weight)",
)

table.alike("paddle.@(x, axis={axis}, keepdim={keepdim})", "sum mean nansum prod argmax argmin all any")
table.alike("paddle.@(x, axis={axis}, keepdim={keepdim})", "count_nonzero logsumexp", amax="max", amin="min")
table.alike("paddle.@(x, axis={axis}, unbiased=bool({correction}), keepdim={keepdim})", "var std")
table.alike("paddle.@(x, {axis})", "cumsum cumprod cummax cummin logcumsumexp")
table.each(
    vector_norm="paddle.linalg.vector_norm(x, float({order!r}), {axis}, {keepdim})",
    median="paddle.median(x, {axis}, {keepdim}, mode='min')[0]",
    diff="paddle.diff(x, {n}, {axis})",
    addmm="paddle.addmm(z, x, y, beta=float({beta}), alpha=float({alpha}))",
    linear="F.linear(x, weight.t(), {bias})",
    einsum="paddle.einsum({equation!r}, {operands})",
    tensordot="paddle.tensordot(x, y, {axes})",
    cross="paddle.cross(x, y, {axis})",
)


def attention(a: Attributes) -> str:
    by_step = ", ".join(f"{name}.transpose([0, 2, 1, 3])" for name in ("x", "key", "value"))
    masking = {"none": "", "causal": ", is_causal=True", "mask": ", attn_mask=allowed[None, None]"}[a.masking]
    return f"F.scaled_dot_product_attention({by_step}{masking}).transpose([0, 2, 1, 3])"


table.bind("scaled_dot_product_attention", attention, "F.scaled_dot_product_attention")
