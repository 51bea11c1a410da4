"""Elementwise ops, activations, reductions and products in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.alike("tf.math.@(x)", "abs square sqrt rsqrt reciprocal exp expm1 log log1p erf sigmoid", neg="negative")
table.alike("tf.math.@(x)", "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", logsigmoid="log_sigmoid")
table.alike("tf.math.@(x)", "floor ceil round sign logical_not", isnan="is_nan", isinf="is_inf", isfinite="is_finite")
table.alike("tf.math.@(x, {y})", "add pow", sub="subtract", mul="multiply", div="divide")
table.alike("tf.math.@(x, y)", "maximum minimum atan2", floor_divide="floordiv", remainder="floormod")
table.alike("tf.math.@(x, y)", "logical_and logical_or logical_xor", eq="equal", ne="not_equal")
table.alike("tf.math.@(x, y)", "", lt="less", le="less_equal", gt="greater", ge="greater_equal")
table.alike("tf.bitwise.@(x, y)", "bitwise_and bitwise_or bitwise_xor")
table.each(
    bitwise_not="tf.bitwise.invert(x)",
    to="tf.cast(x, tf.{target})",
    where="tf.where(condition, x, y)",
    leaky_relu="tf.nn.leaky_relu(x, {slope})",
    hardtanh="tf.clip_by_value(x, {low}, {high})",
)
table.bind("clamp", "tf.clip_by_value(x, {low}, {high})", limits={"bounds": ("both", "equal")})

table.alike("tf.nn.@(x)", "relu relu6 selu softsign", silu="swish")
table.bind("elu", "tf.nn.elu(x)", limits={"alpha": 1.0})
table.bind("softplus", "tf.math.softplus(x)", limits={"beta": 1})
table.bind("gelu", lambda a: f"tf.nn.gelu(x, {a.approximate == 'tanh'})", "tf.nn.gelu")

table.alike("tf.math.reduce_@(x, {axis}, {keepdim})", "sum mean prod all any logsumexp", amax="max", amin="min")
table.bind("count_nonzero", "tf.math.count_nonzero(x, {axis}, {keepdim})")
table.bind("var", "tf.math.reduce_variance(x, {axis}, {keepdim})", limits={"correction": 0})
table.bind("std", "tf.math.reduce_std(x, {axis}, {keepdim})", limits={"correction": 0})
# Over two axes it is a matrix norm.
table.bind("vector_norm", "tf.norm(x, float({order!r}), {axis}, {keepdim})", limits={"axes": ("one", "all")})
for op in ("argmax", "argmin"):
    table.bind(op, f"tf.math.{op}(x, {{axis}})", limits={"axes": "one", "keepdim": False})
table.alike("tf.math.@(x, {axis})", "cumsum cumprod", logcumsumexp="cumulative_logsumexp")


def linear(a: Attributes) -> str:
    product = "tf.linalg.matmul(x, weight, transpose_b=True)"
    return f"tf.nn.bias_add({product}, bias)" if a.bias else product


_MATRICES = {"shapes": lambda shapes, chosen: min(map(len, shapes.split(","))) > 1}
table.bind("matmul", "tf.linalg.matmul(x, y)", limits=_MATRICES)
table.bind("linear", linear, "tf.linalg.matmul", limits={"rows": ("mk", "bmk", "bcmk")})
table.bind("cross", "tf.linalg.cross(x, y)", limits={"axis": -1})
table.each(
    bmm="tf.linalg.matmul(x, y)",
    mv="tf.linalg.matvec(x, y)",
    dot="tf.tensordot(x, y, 1)",
    outer="tf.tensordot(x, y, 0)",
    tensordot="tf.tensordot(x, y, {axes})",
    einsum="tf.einsum({equation!r}, {operands})",
    trace="tf.linalg.trace(x)",
)
