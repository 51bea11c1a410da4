"""Elementwise ops, activations, reductions and products in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["abs", "neg", "square", "sqrt", "rsqrt", "reciprocal", "exp"], "paddle.{name}(x)")
table.bind_all(["expm1", "log", "log2", "log10", "log1p", "erf", "logit"], "paddle.{name}(x)")
table.bind_all(["sin", "cos", "tan", "asin", "acos", "atan"], "paddle.{name}(x)")
table.bind_all(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], "paddle.{name}(x)")
table.bind_all(["floor", "ceil", "trunc", "sign", "isnan"], "paddle.{name}(x)")
table.bind_all(["isinf", "isfinite", "logical_not", "bitwise_not", "trace"], "paddle.{name}(x)")
# The documented result for a half is away from zero in some releases, and even in others.
table.bind("round", "paddle.round(x)", conventions={"rounds_halves_to_even": False})
table.bind_each(
    clamp="paddle.clip(x, {low}, {high})",
    nan_to_num="paddle.nan_to_num(x, {nan}, {posinf}, {neginf})",
    to="paddle.cast(x, {target!r})",
)

table.bind_all(["relu", "relu6", "selu", "silu", "mish"], "F.{name}(x)")
table.bind_all(["softsign", "sigmoid", "hardswish", "tanhshrink"], "F.{name}(x)")
table.bind("logsigmoid", "F.log_sigmoid(x)")
table.bind_all(["elu", "celu"], "F.{name}(x, {alpha})")
table.bind_all(["hardshrink", "softshrink"], "F.{name}(x, {threshold})")
table.bind("gelu", lambda attrs: f"F.gelu(x, approximate={attrs.approximate == 'tanh'})", "F.gelu")
table.bind_each(
    leaky_relu="F.leaky_relu(x, {slope})",
    softplus="F.softplus(x, beta={beta})",
    hardsigmoid="F.hardsigmoid(x, slope=1 / 6)",
    hardtanh="F.hardtanh(x, {low}, {high})",
    prelu="F.prelu(x, weight)",
    glu="F.glu(x, {axis})",
)


def threshold(attrs: Attributes) -> str:
    if attrs.value:  # Older releases have no argument for the value, and use 0.
        return f"F.thresholded_relu(x, {attrs.threshold}, value={attrs.value})"
    return f"F.thresholded_relu(x, {attrs.threshold})"


table.bind("threshold", threshold, "F.thresholded_relu")

table.bind("add", "x + {y}", "x.__add__")
table.bind("sub", "x - {y}", "x.__sub__")
table.bind("mul", "x * {y}", "x.__mul__")
table.bind("div", "x / {y}", "x.__truediv__")
table.bind("pow", "x ** {y}", "x.__pow__")
for op, function in {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "pow"}.items():
    table.bind(op, f"paddle.{function}(x, y)", suffix="function", limits={"operand": "tensor"})
table.bind_all(["floor_divide", "remainder", "maximum", "minimum", "atan2", "logaddexp"], "paddle.{name}(x, y)")
table.bind_all(["matmul", "bmm", "mv", "dot", "outer"], "paddle.{name}(x, y)")
table.bind_all(["logical_and", "logical_or", "logical_xor"], "paddle.{name}(x, y)")
table.bind_all(["bitwise_and", "bitwise_or", "bitwise_xor"], "paddle.{name}(x, y)")
table.bind_each(
    eq="paddle.equal(x, y)", ne="paddle.not_equal(x, y)", lt="paddle.less_than(x, y)", le="paddle.less_equal(x, y)"
)
table.bind_each(gt="paddle.greater_than(x, y)", ge="paddle.greater_equal(x, y)")
table.bind_each(
    isclose="paddle.isclose(x, y, {rtol}, {atol}, {equal_nan})",
    where="paddle.where(condition, x, y)",
    lerp="paddle.lerp(x, y, weight)",
)

table.bind_all(["sum", "mean", "nansum", "prod"], "paddle.{name}(x, axis={axis}, keepdim={keepdim})")
table.bind_all(["argmax", "argmin", "all", "any"], "paddle.{name}(x, axis={axis}, keepdim={keepdim})")
table.bind_all(["count_nonzero", "logsumexp"], "paddle.{name}(x, axis={axis}, keepdim={keepdim})")
table.bind_each(
    amax="paddle.max(x, axis={axis}, keepdim={keepdim})", amin="paddle.min(x, axis={axis}, keepdim={keepdim})"
)
table.bind_all(["var", "std"], "paddle.{name}(x, axis={axis}, unbiased=bool({correction}), keepdim={keepdim})")
table.bind_all(["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"], "paddle.{name}(x, {axis})")
table.bind_each(
    vector_norm="paddle.linalg.vector_norm(x, float({order!r}), {axis}, {keepdim})",
    median="paddle.median(x, {axis}, {keepdim}, mode='min')[0]",
    diff="paddle.diff(x, {n}, {axis})",
    addmm="paddle.addmm(z, x, y, beta=float({beta}), alpha=float({alpha}))",
    linear="F.linear(x, weight.t(), {bias})",
    einsum="paddle.einsum({equation!r}, {operands})",
    tensordot="paddle.tensordot(x, y, {axes})",
    cross="paddle.cross(x, y, {axis})",
)
