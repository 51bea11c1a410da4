"""Checkpoints in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.checkpoint_code import REPORT_SKIPPED, cutting, saved_parameters
from pytest_devcompat.backends.model_code import giving_gradients
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

MODEL = """\
def model_like(**tensors):
    model = nn.Layer()
    for name, like in tensors.items():
        parameter = paddle.create_parameter(like.shape, like.dtype, default_initializer=nn.initializer.Constant(7))
        model.add_parameter(name, parameter)
    return model
"""


def reload(a: Attributes) -> Code:
    cut = cutting(a, "model.pdparams", 'paddle.save({"weight": weight}, "first_model.pdparams")')
    body = f"""\
paddle.save({saved_parameters(a)}, "model.pdparams")
{cut}model = model_like(weight=weight, bias=bias)
not_loaded, _ = model.set_state_dict(paddle.load("model.pdparams"))
{REPORT_SKIPPED}return model.weight, model.bias"""
    return Code(body, MODEL)


def widen(a: Attributes) -> Code:
    setup = f"""\
def convolution(channels):
    start = paddle.ParamAttr(initializer=nn.initializer.Constant(7))
    paddle.set_default_dtype(dtype_of(weight))
    try:
        return nn.Conv2D(channels, {a.filters}, {a.kernel}, weight_attr=start, bias_attr=False)
    finally:
        paddle.set_default_dtype("float32")
"""
    body = f"""\
narrow = convolution({a.narrow})
narrow.set_state_dict({{"weight": weight}})
paddle.save(narrow.state_dict(), "narrow.pdparams")
state = paddle.load("narrow.pdparams")
state["weight"] = paddle.concat([state["weight"]] * {a.wide // a.narrow}, 1)
paddle.save(state, "wide.pdparams")
wide = convolution({a.wide})
wide.set_state_dict(paddle.load("wide.pdparams"))
optimizer = paddle.optimizer.SGD({a.learning_rate}, parameters=wide.parameters())
network = {"compiled(wide)" if a.mode == "graph" else "wide"}
for epoch in range({a.epochs}):
    for batch in range({a.batches}):
        loss = F.mse_loss(network(images[batch]), targets[batch])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
return wide.weight, loss"""
    return Code(body, setup)


def resume(a: Attributes) -> Code:
    optimizer = {
        "adam": f"Adam({a.learning_rate}, {a.beta1}, {a.beta2}, {a.epsilon}",
        "momentum": f"Momentum({a.learning_rate}, {a.beta1}",
    }[a.optimizer]
    setup = f"""\
{MODEL}
{giving_gradients(a)}

def train(steps, resumed=False):
    # Optimizer state is keyed by generated names, which must start afresh as they would in a new process.
    with paddle.utils.unique_name.guard():
        model = model_like(weight=weight)
        optimizer = paddle.optimizer.{optimizer}, parameters=model.parameters())
        model.set_state_dict(paddle.load("model.pdparams") if resumed else {{"weight": weight}})
        if resumed:
            optimizer.set_state_dict(paddle.load("model.pdopt"))
        for step in steps:
            give_gradient(model.weight, tensor(to_numpy(slopes)[step], dtype_of(slopes)))
            optimizer.step()
            optimizer.clear_grad()
        paddle.save(model.state_dict(), "model.pdparams")
        paddle.save(optimizer.state_dict(), "model.pdopt")
    return model.weight
"""
    body = f"""\
uninterrupted = train(range({a.steps}))
train(range({a.steps_before_saving}))
resumed = train(range({a.steps_before_saving}, {a.steps}), resumed=True)
return resumed, resumed - uninterrupted"""
    return Code(body, setup)


BINDINGS = [
    Binding("load_state_dict", "paddle.nn.Layer.set_state_dict", reload),
    Binding("widen_conv_weight", "paddle.nn.Conv2D", widen),
    Binding("resume_optimizer", "paddle.optimizer.Optimizer.set_state_dict", resume),
]
