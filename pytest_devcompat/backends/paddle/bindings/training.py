"""Checkpoints, optimizers and random ops in Paddle."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.checkpoint_code import cutting, saved_parameters, widening
from pytest_devcompat.backends.optimizer_code import optimizing, resuming
from pytest_devcompat.backends.paddle.naming import MODULES, PROGRAMS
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
    return PROGRAMS.code(
        [
            f'paddle.save({saved_parameters(attrs)}, "model.pdparams")',
            *cutting(attrs, "model.pdparams", 'paddle.save({"weight": weight}, "first_model.pdparams")'),
            'return load_parameters("model.pdparams", weight, bias)',
        ]
    )


RESUMED_OPTIMIZERS = {
    "adam": "paddle.optimizer.Adam({learning_rate}, {beta1}, {beta2}, {epsilon}, parameters=parameters)",
    "momentum": "paddle.optimizer.Momentum({learning_rate}, {beta1}, parameters=parameters)",
}
table.bind("load_state_dict", reload, "nn.Layer.set_state_dict")
table.bind("widen_conv_weight", partial(widening, PROGRAMS), "nn.Conv2D")
table.bind(
    "resume_optimizer", partial(resuming, PROGRAMS, RESUMED_OPTIMIZERS), "paddle.optimizer.Optimizer.set_state_dict"
)


def _bind_optimizer(op: str, name: str, options: str, epsilon: str = "after_correction") -> None:
    """`epsilon` says where the optimizer's documented formula adds epsilon."""
    constructor = call(f"paddle.optimizer.{name}", [options, "weight_decay={decay}", "parameters=parameters"])
    table.bind(op, partial(optimizing, PROGRAMS, constructor), constructor, conventions={"epsilon": epsilon})


_bind_optimizer("sgd", "Momentum", "{rate}, {momentum}, use_nesterov={nesterov}")
_bind_optimizer("adam", "Adam", "{rate}, {beta1}, {beta2}, {eps}")
_bind_optimizer("adamw", "AdamW", "{rate}, {beta1}, {beta2}, {eps}")
_bind_optimizer("adamax", "Adamax", "{rate}, {beta1}, {beta2}, {eps}", epsilon="with_the_old_peak")
_bind_optimizer("adagrad", "Adagrad", "{rate}, 0.0, initial_accumulator_value={start}")
_bind_optimizer("rmsprop", "RMSProp", "{rate}, {beta2}, {eps}, {momentum}, {centered}", epsilon="under_the_root")
_bind_optimizer("adadelta", "Adadelta", "{rate}, {eps}, {beta2}")

RANDOM_DRAWS = {
    "rand": "paddle.rand([{count}], x.dtype)",
    "randn": "paddle.randn([{count}], x.dtype)",
    "randint": "paddle.randint({low}, {high}, [{count}], x.dtype)",
    "randperm": "paddle.randperm({count}, x.dtype)",
    "bernoulli": "paddle.bernoulli(x.expand([{count}]))",
    "multinomial": "paddle.multinomial(x, {count}, replacement=True)",
}
for op, draw in RANDOM_DRAWS.items():
    table.bind(op, two_draws("paddle.stack", draw), draw)


def dropout(attrs: Attributes) -> str | Code:
    if attrs.use == "gradient":
        # The difference is 0 if the backward pass drops the same elements as the forward pass.
        statements = [
            "x.stop_gradient = False",
            f"kept = F.dropout(x, {attrs.p})",
            "return kept - paddle.grad(kept, x, x.detach())[0]",
        ]
        return Code("\n".join(statements))
    if attrs.use == "inference":
        return f"F.dropout(x, {attrs.p}, training=False)"
    return two_draws("paddle.stack", f"F.dropout(x.expand([{attrs.count}]), {attrs.p})")


table.bind("dropout", dropout, "F.dropout")
