"""Random ops with parameters, and the in-place random methods, in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.snippets import two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

DRAWS = {
    "normal": "torch.normal({mean}, {std}, [{count}], dtype=x.dtype, device=x.device)",
    "trunc_normal": "torch.nn.init.trunc_normal_(x.new_empty({count}), {mean}, {std}, {a}, {b})",
    "poisson": "torch.poisson(x.expand({count}))",
    "dropout2d": "F.dropout2d(x.expand({shape}), {p}).mean((2, 3)).flatten()",
    "alpha_dropout": "F.alpha_dropout(x.expand({count}), {p}, training=True)",
}
for op, draw in DRAWS.items():
    table.bind(op, two_draws("torch.stack", draw), draw)


def _bind_method(op: str, method: str, suffix: str = "") -> None:
    table.bind(op, two_draws("torch.stack", "x.new_empty({count})." + method), f"x.{method}", suffix=suffix)


# For these two distributions, the method is PyTorch's main API.
_bind_method("uniform", "uniform_({low}, {high})")
_bind_method("exponential", "exponential_({rate})")
_bind_method("normal", "normal_({mean}, {std})", suffix="in_place")
_bind_method("bernoulli", "bernoulli_({p})", suffix="in_place")
