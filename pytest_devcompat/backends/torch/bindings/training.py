"""Checkpoints, optimizers and random ops in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.checkpoint_code import cutting, saved_parameters, widening
from pytest_devcompat.backends.optimizer_code import optimizing, resuming
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import (
    call,
    two_draws,
)
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES, PROGRAMS
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def reload(attrs: Attributes) -> Code:
    return PROGRAMS.code(
        [
            f'torch.save({saved_parameters(attrs)}, "model.pt")',
            *cutting(attrs, "model.pt", 'torch.save({"weight": weight}, "first_model.pt")'),
            'return load_parameters("model.pt", weight, bias)',
        ]
    )


RESUMED_OPTIMIZERS = {
    "adam": "torch.optim.Adam(parameters, {learning_rate}, ({beta1}, {beta2}), {epsilon})",
    "momentum": "torch.optim.SGD(parameters, {learning_rate}, {beta1})",
}
table.bind("load_state_dict", reload, "nn.Module.load_state_dict")
table.bind("widen_conv_weight", partial(widening, PROGRAMS), "nn.Conv2d")
table.bind("resume_optimizer", partial(resuming, PROGRAMS, RESUMED_OPTIMIZERS), "torch.optim.Optimizer.load_state_dict")


def _bind_optimizer(op: str, name: str, options: str) -> None:
    constructor = call(f"torch.optim.{name}", ["parameters", "{rate}", "weight_decay={decay}", options])
    table.bind(op, partial(optimizing, PROGRAMS, constructor), constructor)


_bind_optimizer("sgd", "SGD", "momentum={momentum}, nesterov={nesterov}")
_bind_optimizer("adam", "Adam", "betas=({beta1}, {beta2}), eps={eps}")
_bind_optimizer("adamw", "AdamW", "betas=({beta1}, {beta2}), eps={eps}")
_bind_optimizer("adamax", "Adamax", "betas=({beta1}, {beta2}), eps={eps}")
_bind_optimizer("adagrad", "Adagrad", "initial_accumulator_value={start}, eps=0")
_bind_optimizer("rmsprop", "RMSprop", "alpha={beta2}, eps={eps}, momentum={momentum}, centered={centered}")
_bind_optimizer("adadelta", "Adadelta", "rho={beta2}, eps={eps}")

RANDOM_DRAWS = {
    "rand": "torch.rand({count}, dtype=x.dtype, device=x.device)",
    "randn": "torch.randn({count}, dtype=x.dtype, device=x.device)",
    "randint": "torch.randint({low}, {high}, [{count}], dtype=x.dtype, device=x.device)",
    "randperm": "torch.randperm({count}, dtype=x.dtype, device=x.device)",
    "bernoulli": "torch.bernoulli(x.expand({count}))",
    "multinomial": "torch.multinomial(x, {count}, replacement=True)",
}
for op, draw in RANDOM_DRAWS.items():
    table.bind(op, two_draws("torch.stack", draw), draw)


def dropout(attrs: Attributes) -> str | Code:
    if attrs.use == "gradient":
        # The difference is 0 if the backward pass drops the same elements as the forward pass.
        statements = [
            f"kept = F.dropout(x.requires_grad_(), {attrs.p})",
            "return kept - torch.autograd.grad(kept, x, x.detach())[0]",
        ]
        return Code("\n".join(statements))
    if attrs.use == "inference":
        return f"F.dropout(x, {attrs.p}, training=False)"
    return two_draws("torch.stack", f"F.dropout(x.expand({attrs.count}), {attrs.p})")


table.bind("dropout", dropout, "F.dropout")
