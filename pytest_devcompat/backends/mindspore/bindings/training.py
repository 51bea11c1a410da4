"""Optimizers and random ops in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

OPTIMIZERS = {
    "sgd": ("SGD", "{rate}, {momentum}, nesterov={nesterov}", "after_correction"),
    "adam": ("Adam", "{rate}, {beta1}, {beta2}, {eps}", "before_correction"),
    "adamw": ("AdamWeightDecay", "{rate}, {beta1}, {beta2}, {eps}", "uncorrected"),
    "adamax": ("AdaMax", "{rate}, {beta1}, {beta2}, {eps}", "before_correction"),
    "adagrad": ("Adagrad", "{start}, {rate}", "after_correction"),
    "rmsprop": ("RMSProp", "{rate}, {beta2}, {momentum}, {eps}, centered={centered}", "under_the_root_from_one"),
    "adadelta": ("Adadelta", "{rate}, {beta2}, {eps}", "after_correction"),
}
"""Each with the place of epsilon in its documented formula."""


def optimizer(name: str, options: str, a: Attributes) -> Code:
    setup = f"""\
parameter = ms.Parameter(tensor(to_numpy(weight), dtype_of(weight)), "weight")
optimizer = nn.{name}([parameter], {options.format_map(vars(a))}, weight_decay={a.decay})

def step(slope):
    optimizer((slope,))
    return slope
"""
    body = f"""\
update = {"compiled(step)" if a.mode == "graph" else "step"}
for slope in to_numpy(slopes):
    update(tensor(slope, dtype_of(slopes)))
return parameter.value()"""
    return Code(body, setup)


for op, (name, options, place) in OPTIMIZERS.items():
    table.bind(op, partial(optimizer, name, options), f"nn.{name}", conventions={"epsilon": place})

RANDOM = {
    "rand": "ops.rand({count}, dtype=x.dtype)",
    "randn": "ops.randn({count}, dtype=x.dtype)",
    "randint": "ops.randint({low}, {high}, ({count},), dtype=x.dtype)",
    "randperm": "ops.randperm({count}, seed=-1, dtype=x.dtype)",
    "bernoulli": "ops.bernoulli(x.broadcast_to(({count},)), {p})",
    "multinomial": "ops.multinomial(x, {count}, replacement=True)",
}
for op, call in RANDOM.items():
    table.bind(op, f"ops.stack([{call}, {call}])", call)


def dropout(a: Attributes) -> str | Code:
    if a.use == "gradient":
        setup = f"def total(y):\n    kept = ops.dropout(y, {a.p})\n    return (kept * x).sum(), kept"
        return Code("slope, (kept,) = ms.grad(total, has_aux=True)(x + 0)\nreturn kept - slope", setup)
    if a.use == "inference":
        return f"ops.dropout(x, {a.p}, training=False)"
    call = f"ops.dropout(x.broadcast_to(({a.count},)), {a.p})"
    return f"ops.stack([{call}, {call}])"


table.bind("dropout", dropout, "ops.dropout")
