"""Random ops with parameters in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

DRAWS = {
    "uniform": "ops.uniform(({count},), ms.Tensor({low}, x.dtype), ms.Tensor({high}, x.dtype), dtype=x.dtype)",
    # The function has no argument for the dtype, and draws in float32.
    "normal": "ops.normal(({count},), {mean}, {std}).astype(x.dtype)",
    "poisson": "ops.random_poisson(ms.Tensor([{count}]), x, dtype=x.dtype).reshape(-1)",
    "dropout2d": "ops.dropout2d(x.broadcast_to({shape}), {p}).mean((2, 3)).reshape(-1)",
}
for op, draw in DRAWS.items():
    table.bind(op, two_draws("ops.stack", draw), draw)

EXPONENTIAL = "ops.zeros({count}, x.dtype).exponential_({rate})"
table.bind("exponential", two_draws("ops.stack", EXPONENTIAL), "x.exponential_")


def trunc_normal(attrs: Attributes) -> Code:
    statements = [
        "from mindspore.common.initializer import TruncatedNormal, initializer",
        f"initialize = TruncatedNormal({attrs.std}, {attrs.mean}, {attrs.a}, {attrs.b})",
        f"layer = [initializer(initialize, [{attrs.count}], x.dtype).init_data() for _ in range(2)]",
    ]
    return Code("return ops.stack(layer)", "\n".join(statements))


table.bind("trunc_normal", trunc_normal, "ms.common.initializer.TruncatedNormal")
