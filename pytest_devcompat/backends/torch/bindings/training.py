"""Checkpoints, optimizers and random ops in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.checkpoint_code import cutting, saved_parameters
from pytest_devcompat.backends.model_code import giving_gradients
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

MODEL = """\
def model_like(**tensors):
    return nn.ParameterDict({name: torch.full_like(like, 7) for name, like in tensors.items()})
"""


def _runner(a: Attributes, name: str) -> str:
    return f"compiled({name})" if a.mode == "graph" else name


def reload(a: Attributes) -> Code:
    cut = cutting(a, "model.pt", 'torch.save({"weight": weight}, "first_model.pt")')
    body = f"""\
torch.save({saved_parameters(a)}, "model.pt")
{cut}model = model_like(weight=weight, bias=bias)
model.load_state_dict(torch.load("model.pt", weights_only=True))
return model.weight, model.bias"""
    return Code(body, MODEL)


def widen(a: Attributes) -> Code:
    setup = f"""\
def convolution(channels):
    return nn.Conv2d(channels, {a.filters}, {a.kernel}, bias=False, dtype=weight.dtype).to(weight.device)
"""
    body = f"""\
narrow = convolution({a.narrow})
narrow.load_state_dict({{"weight": weight}})
torch.save(narrow.state_dict(), "narrow.pt")
state = torch.load("narrow.pt", weights_only=True)
state["weight"] = torch.cat([state["weight"]] * {a.wide // a.narrow}, 1)
torch.save(state, "wide.pt")
wide = convolution({a.wide})
wide.load_state_dict(torch.load("wide.pt", weights_only=True))
optimizer, network = torch.optim.SGD(wide.parameters(), {a.learning_rate}), {_runner(a, "wide")}
for epoch in range({a.epochs}):
    for batch in range({a.batches}):
        loss = F.mse_loss(network(images[batch]), targets[batch])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
return wide.weight, loss"""
    return Code(body, setup)


def resume(a: Attributes) -> Code:
    optimizer = {
        "adam": f"Adam(model.parameters(), {a.learning_rate}, ({a.beta1}, {a.beta2}), {a.epsilon})",
        "momentum": f"SGD(model.parameters(), {a.learning_rate}, {a.beta1})",
    }[a.optimizer]
    setup = f"""\
{MODEL}
{giving_gradients(a)}
def train(steps, resumed=False):
    model = model_like(weight=weight)
    optimizer = torch.optim.{optimizer}
    model.load_state_dict(torch.load("model.pt", weights_only=True) if resumed else {{"weight": weight}})
    if resumed:
        optimizer.load_state_dict(torch.load("optimizer.pt", weights_only=True))
    for step in steps:
        give_gradient(model.weight, tensor(to_numpy(slopes)[step], dtype_of(slopes)))
        optimizer.step()
        optimizer.zero_grad()
    torch.save(model.state_dict(), "model.pt")
    torch.save(optimizer.state_dict(), "optimizer.pt")
    return model.weight
"""
    body = f"""\
uninterrupted = train(range({a.steps}))
train(range({a.steps_before_saving}))
resumed = train(range({a.steps_before_saving}, {a.steps}), resumed=True)
return resumed, resumed - uninterrupted"""
    return Code(body, setup)


table.bind("load_state_dict", reload, "nn.Module.load_state_dict")
table.bind("widen_conv_weight", widen, "nn.Conv2d")
table.bind("resume_optimizer", resume, "torch.optim.Optimizer.load_state_dict")

_MOMENTS = "betas=({beta1}, {beta2}), eps={eps}"
OPTIMIZERS = {
    "SGD": "momentum={momentum}, nesterov={nesterov}",
    "Adam": _MOMENTS,
    "AdamW": _MOMENTS,
    "Adamax": _MOMENTS,
    "Adagrad": "initial_accumulator_value={start}, eps=0",
    "RMSprop": "alpha={beta2}, eps={eps}, momentum={momentum}, centered={centered}",
    "Adadelta": "rho={beta2}, eps={eps}",
}


def optimizer(name: str, a: Attributes) -> Code:
    options = f"{a.rate}, weight_decay={a.decay}, {OPTIMIZERS[name].format_map(vars(a))}"
    body = f"""\
model = model_like(weight=weight)
model.load_state_dict({{"weight": weight}})
optimizer = torch.optim.{name}(model.parameters(), {options})
for slope in to_numpy(slopes):
    give_gradient(model.weight, tensor(slope, dtype_of(slopes)))
    optimizer.step()
    optimizer.zero_grad()
return model.weight"""
    return Code(body, f"{MODEL}\n{giving_gradients(a)}")


for name in OPTIMIZERS:
    table.bind(name.lower(), partial(optimizer, name), f"torch.optim.{name}")

_LIKE_X = "dtype=x.dtype, device=x.device"
RANDOM = {
    "rand": f"torch.rand({{count}}, {_LIKE_X})",
    "randn": f"torch.randn({{count}}, {_LIKE_X})",
    "randint": f"torch.randint({{low}}, {{high}}, [{{count}}], {_LIKE_X})",
    "randperm": f"torch.randperm({{count}}, {_LIKE_X})",
    "bernoulli": "torch.bernoulli(x.expand({count}))",
    "multinomial": "torch.multinomial(x, {count}, replacement=True)",
}
for op, call in RANDOM.items():
    table.bind(op, f"torch.stack([{call}, {call}])", call)


def dropout(a: Attributes) -> str | Code:
    if a.use == "gradient":
        steps = f"kept = F.dropout(x.requires_grad_(), {a.p})\n"
        return Code(steps + "return kept - torch.autograd.grad(kept, x, x.detach())[0]")
    if a.use == "inference":
        return f"F.dropout(x, {a.p}, training=False)"
    call = f"F.dropout(x.expand({a.count}), {a.p})"
    return f"torch.stack([{call}, {call}])"


table.bind("dropout", dropout, "F.dropout")
