"""Elementwise ops, activations, reductions and products in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["abs", "neg", "square", "sqrt", "rsqrt", "reciprocal", "exp"], "ops.{name}(x)")
table.bind_all(["expm1", "log", "log2", "log10", "log1p", "erf", "logit"], "ops.{name}(x)")
table.bind_all(["sin", "cos", "tan", "asin", "acos", "atan"], "ops.{name}(x)")
table.bind_all(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], "ops.{name}(x)")
table.bind_all(["floor", "ceil", "trunc", "round", "sign"], "ops.{name}(x)")
table.bind_all(["isnan", "isinf", "isfinite", "logical_not", "trace"], "ops.{name}(x)")
table.bind("bitwise_not", "ops.invert(x)")
table.bind("to", lambda attrs: f"ops.cast(x, ms.{attrs.target.replace('bool', 'bool_')})", "ops.cast")
table.bind_each(clamp="ops.clamp(x, {low}, {high})", nan_to_num="ops.nan_to_num(x, {nan}, {posinf}, {neginf})")

table.bind_all(["relu", "relu6", "selu", "silu", "mish", "softsign"], "ops.{name}(x)")
table.bind_all(["sigmoid", "logsigmoid", "hardsigmoid", "hardswish", "tanhshrink"], "ops.{name}(x)")
table.bind_all(["elu", "celu"], "ops.{name}(x, {alpha})")
table.bind_all(["hardshrink", "softshrink"], "ops.{name}(x, {threshold})")
table.bind_each(
    gelu="ops.gelu(x, {approximate!r})",
    leaky_relu="ops.leaky_relu(x, {slope})",
    softplus="ops.softplus(x, beta={beta})",
    hardtanh="ops.hardtanh(x, {low}, {high})",
    threshold="ops.threshold(x, {threshold}, {value})",
    prelu="ops.prelu(x, weight)",
    glu="ops.glu(x, {axis})",
)

table.bind_all(["add", "sub", "mul", "div", "pow"], "ops.{name}(x, {y})")
table.bind_all(["floor_divide", "remainder", "maximum", "minimum", "atan2"], "ops.{name}(x, y)")
table.bind_all(["logaddexp", "matmul", "bmm", "mv", "outer"], "ops.{name}(x, y)")
table.bind_all(["logical_and", "logical_or", "logical_xor"], "ops.{name}(x, y)")
table.bind_all(["bitwise_and", "bitwise_or", "bitwise_xor"], "ops.{name}(x, y)")
table.bind_all(["ne", "le", "gt", "ge"], "ops.{name}(x, y)")
table.bind_each(eq="ops.equal(x, y)", lt="ops.less(x, y)", dot="ops.inner(x, y)")
table.bind_each(
    isclose="ops.isclose(x, y, {rtol}, {atol}, {equal_nan})",
    where="ops.where(condition, x, y)",
    lerp="ops.lerp(x, y, weight)",
)

table.bind_all(["sum", "mean", "nansum", "prod", "amax", "amin"], "ops.{name}(x, {axis}, {keepdim})")
table.bind_all(["argmax", "argmin", "all", "any", "logsumexp"], "ops.{name}(x, {axis}, {keepdim})")
table.bind_all(["var", "std"], "ops.{name}(x, {axis}, {correction}, {keepdim})")
table.bind_all(["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"], "ops.{name}(x, {axis})")
table.bind_each(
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
