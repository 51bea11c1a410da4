"""Random ops with parameters, and the in-place random methods, in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

DRAWS = {
    "uniform": "paddle.uniform([{count}], x.dtype, {low}, {high})",
    # The result has the dtype of the mean, if that is a tensor. `x` is 1.
    "normal": "paddle.normal(x.expand([{count}]) * {mean}, {std})",
    "poisson": "paddle.poisson(x.expand([{count}]))",
    "dropout2d": "F.dropout2d(x.expand({shape}), {p}).mean((2, 3)).flatten()",
    "alpha_dropout": "F.alpha_dropout(x.expand([{count}]), {p})",
}
for op, draw in DRAWS.items():
    table.bind(op, two_draws("paddle.stack", draw), draw)


def trunc_normal(attrs: Attributes) -> Code:
    statements = [
        f"initialize = nn.initializer.TruncatedNormal({attrs.mean}, {attrs.std}, {attrs.a}, {attrs.b})",
        f"first = paddle.create_parameter([{attrs.count}], x.dtype, default_initializer=initialize)",
        f"second = paddle.create_parameter([{attrs.count}], x.dtype, default_initializer=initialize)",
        "layer = nn.ParameterList([first, second])",
    ]
    return Code("return paddle.stack([layer[0], layer[1]])", "\n".join(statements))


table.bind("trunc_normal", trunc_normal, "nn.initializer.TruncatedNormal")


def _bind_method(op: str, method: str, suffix: str = "") -> None:
    draw = "paddle.empty([{count}], x.dtype)." + method
    table.bind(op, two_draws("paddle.stack", draw), f"x.{method}", suffix=suffix)


# For this distribution, the method is Paddle's main API.
_bind_method("exponential", "exponential_({rate})")
_bind_method("uniform", "uniform_({low}, {high})", suffix="in_place")
_bind_method("normal", "normal_({mean}, {std})", suffix="in_place")
_bind_method("bernoulli", "bernoulli_({p})", suffix="in_place")
