"""Optimizers and random ops in Paddle."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.model_code import giving_gradients
from pytest_devcompat.backends.paddle.bindings.parameters import MODEL
from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

OPTIMIZERS = {
    "sgd": ("Momentum({rate}, {momentum}, use_nesterov={nesterov}", "after_correction"),
    "adam": ("Adam({rate}, {beta1}, {beta2}, {eps}", "after_correction"),
    "adamw": ("AdamW({rate}, {beta1}, {beta2}, {eps}", "after_correction"),
    "adamax": ("Adamax({rate}, {beta1}, {beta2}, {eps}", "with_the_old_peak"),
    "adagrad": ("Adagrad({rate}, 0.0, initial_accumulator_value={start}", "after_correction"),
    "rmsprop": ("RMSProp({rate}, {beta2}, {eps}, {momentum}, {centered}", "under_the_root"),
    "adadelta": ("Adadelta({rate}, {eps}, {beta2}", "after_correction"),
}
"""Each with the place of epsilon in its documented formula."""


def optimizer(constructor: str, a: Attributes) -> Code:
    made = f"paddle.optimizer.{constructor.format_map(vars(a))}, weight_decay={a.decay}, parameters=model.parameters())"
    body = f"""\
model = model_like(weight=weight)
model.set_state_dict({{"weight": weight}})
optimizer = {made}
for slope in to_numpy(slopes):
    give_gradient(model.weight, tensor(slope, dtype_of(slopes)))
    optimizer.step()
    optimizer.clear_grad()
return model.weight"""
    return Code(body, f"{MODEL}\n{giving_gradients(a)}")


for op, (constructor, place) in OPTIMIZERS.items():
    api = f"paddle.optimizer.{constructor.partition('(')[0]}"
    table.bind(op, partial(optimizer, constructor), api, conventions={"epsilon": place})

RANDOM = {
    "rand": "paddle.rand([{count}], x.dtype)",
    "randn": "paddle.randn([{count}], x.dtype)",
    "randint": "paddle.randint({low}, {high}, [{count}], x.dtype)",
    "randperm": "paddle.randperm({count}, x.dtype)",
    "bernoulli": "paddle.bernoulli(x.expand([{count}]))",
    "multinomial": "paddle.multinomial(x, {count}, replacement=True)",
}
for op, call in RANDOM.items():
    table.bind(op, f"paddle.stack([{call}, {call}])", call)


def dropout(a: Attributes) -> str | Code:
    if a.use == "gradient":
        steps = f"x.stop_gradient = False\nkept = F.dropout(x, {a.p})\n"
        return Code(steps + "return kept - paddle.grad(kept, x, x.detach())[0]")
    if a.use == "inference":
        return f"F.dropout(x, {a.p}, training=False)"
    call = f"F.dropout(x.expand([{a.count}]), {a.p})"
    return f"paddle.stack([{call}, {call}])"


table.bind("dropout", dropout, "F.dropout")
