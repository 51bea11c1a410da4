"""The multi-tensor forms of Paddle's optimizers, which have kernels of their own."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.optimizer_code import optimizing
from pytest_devcompat.backends.paddle.naming import MODULES, PROGRAMS
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings


def _bind_multi_tensor(op: str, name: str, options: str) -> None:
    arguments = [options, "weight_decay={decay}", "parameters=parameters", "use_multi_tensor=True"]
    constructor = call(f"paddle.optimizer.{name}", arguments)
    table.bind(op, partial(optimizing, PROGRAMS, constructor), constructor, suffix="foreach")


_bind_multi_tensor("sgd", "Momentum", "{rate}, {momentum}, use_nesterov={nesterov}")
_bind_multi_tensor("adam", "Adam", "{rate}, {beta1}, {beta2}, {eps}")
