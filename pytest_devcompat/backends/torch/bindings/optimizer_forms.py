"""The fused and the multi-tensor forms of PyTorch's optimizers. Each form has kernels of its own."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.optimizer_code import optimizing
from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES, PROGRAMS

table = Table(MODULES)
BINDINGS = table.bindings


def _bind_forms(op: str, name: str, options: str, forms: tuple[str, ...] = ("foreach",)) -> None:
    for form in forms:
        arguments = ["parameters", "{rate}", "weight_decay={decay}", options, f"{form}=True"]
        constructor = call(f"torch.optim.{name}", arguments)
        # A fused step is one kernel. Its name lets a known defect leave the optimizer's other forms alone.
        api = f"torch._fused_{op}_" if form == "fused" else constructor
        table.bind(op, partial(optimizing, PROGRAMS, constructor), api, suffix=form)


BOTH = ("foreach", "fused")
_bind_forms("sgd", "SGD", "momentum={momentum}, nesterov={nesterov}", BOTH)
_bind_forms("adam", "Adam", "betas=({beta1}, {beta2}), eps={eps}", BOTH)
_bind_forms("adamw", "AdamW", "betas=({beta1}, {beta2}), eps={eps}", BOTH)
_bind_forms("adagrad", "Adagrad", "initial_accumulator_value={start}, eps=0", BOTH)
_bind_forms("adamax", "Adamax", "betas=({beta1}, {beta2}), eps={eps}")
_bind_forms("rmsprop", "RMSprop", "alpha={beta2}, eps={eps}, momentum={momentum}, centered={centered}")
_bind_forms("adadelta", "Adadelta", "rho={beta2}, eps={eps}")
