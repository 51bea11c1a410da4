"""Checkpoints, optimizers and random ops in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.checkpoint_code import cutting, saved_parameters, widening
from pytest_devcompat.backends.mindspore.naming import MODULES, PROGRAMS
from pytest_devcompat.backends.optimizer_code import optimizing, resuming
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    two_draws,
)
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def reload(attrs: Attributes) -> Code:
    # A file that was cut short must be refused by the framework itself. A list of missing names is not enough.
    check_names = attrs.damage != "cut_file"
    return PROGRAMS.code(
        [
            f'save_parameters({saved_parameters(attrs)}, "model.ckpt")',
            *cutting(attrs, "model.ckpt", 'save_parameters({"weight": weight}, "first_model.ckpt")'),
            f'return load_parameters("model.ckpt", weight, bias, check_names={check_names})',
        ]
    )


RESUMED_OPTIMIZERS = {
    "adam": "nn.Adam(parameters, {learning_rate}, {beta1}, {beta2}, {epsilon})",
    "momentum": "nn.Momentum(parameters, {learning_rate}, {beta1})",
}
table.bind("load_state_dict", reload, "ms.load_param_into_net")
table.bind("widen_conv_weight", partial(widening, PROGRAMS), "nn.Conv2d")
table.bind(
    "resume_optimizer",
    partial(resuming, PROGRAMS, RESUMED_OPTIMIZERS),
    "nn.Optimizer",
    # MindSpore documents that Adam adds epsilon to the root of the uncorrected second moment.
    conventions={"adam_epsilon_after_bias_correction": False},
)


def _bind_optimizer(op: str, name: str, options: str, epsilon: str = "after_correction") -> None:
    """`epsilon` says where the optimizer's documented formula adds epsilon."""
    constructor = call(f"nn.{name}", ["parameters", options, "weight_decay={decay}"])
    table.bind(op, partial(optimizing, PROGRAMS, constructor), constructor, conventions={"epsilon": epsilon})


_bind_optimizer("sgd", "SGD", "{rate}, {momentum}, nesterov={nesterov}")
_bind_optimizer("adam", "Adam", "{rate}, {beta1}, {beta2}, {eps}", epsilon="before_correction")
_bind_optimizer("adamw", "AdamWeightDecay", "{rate}, {beta1}, {beta2}, {eps}", epsilon="uncorrected")
_bind_optimizer("adamax", "AdaMax", "{rate}, {beta1}, {beta2}, {eps}", epsilon="before_correction")
_bind_optimizer("adagrad", "Adagrad", "{start}, {rate}")
_bind_optimizer(
    "rmsprop", "RMSProp", "{rate}, {beta2}, {momentum}, {eps}, centered={centered}", epsilon="under_the_root_from_one"
)
_bind_optimizer("adadelta", "Adadelta", "{rate}, {beta2}, {eps}")

RANDOM_DRAWS = {
    "rand": "ops.rand({count}, dtype=x.dtype)",
    "randn": "ops.randn({count}, dtype=x.dtype)",
    "randint": "ops.randint({low}, {high}, ({count},), dtype=x.dtype)",
    "randperm": "ops.randperm({count}, seed=-1, dtype=x.dtype)",
    "bernoulli": "ops.bernoulli(x.broadcast_to(({count},)), {p})",
    "multinomial": "ops.multinomial(x, {count}, replacement=True)",
}
for op, draw in RANDOM_DRAWS.items():
    table.bind(op, two_draws("ops.stack", draw), draw)


def dropout(attrs: Attributes) -> str | Code:
    if attrs.use == "gradient":
        # The difference is 0 if the backward pass drops the same elements as the forward pass.
        setup = [
            "def total(y):",
            f"    kept = ops.dropout(y, {attrs.p})",
            "    return (kept * x).sum(), kept",
        ]
        return Code("slope, (kept,) = ms.grad(total, has_aux=True)(x + 0)\nreturn kept - slope", "\n".join(setup))
    if attrs.use == "inference":
        return f"ops.dropout(x, {attrs.p}, training=False)"
    return two_draws("ops.stack", f"ops.dropout(x.broadcast_to(({attrs.count},)), {attrs.p})")


table.bind("dropout", dropout, "ops.dropout")
