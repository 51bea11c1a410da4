"""Checkpoints in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.checkpoint_code import REPORT_SKIPPED, cutting, saved_parameters
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

MODEL = """\
def model_like(**tensors):
    model = nn.Cell()
    for name, like in tensors.items():
        setattr(model, name, ms.Parameter(tensor(np.full(like.shape, 7), dtype_of(like)), name))
    return model

def save(path, **tensors):
    ms.save_checkpoint([{"name": name, "data": value} for name, value in tensors.items()], path)
"""


def _mode(a: Attributes) -> str:
    return "compiled(step)" if a.mode == "graph" else "step"


def reload(a: Attributes) -> Code:
    cut = cutting(a, "model.ckpt", 'save("first_model.ckpt", weight=weight)')
    body = f"""\
save("model.ckpt", **{saved_parameters(a)})
{cut}model = model_like(weight=weight, bias=bias)
state = ms.load_checkpoint("model.ckpt")
not_loaded, _ = ms.load_param_into_net(model, state)
{REPORT_SKIPPED * (a.damage != "cut_file")}return model.weight, model.bias"""
    return Code(body, MODEL)


def widen(a: Attributes) -> Code:
    setup = f"""\
def convolution(start):
    layer = nn.Conv2d(start.shape[1], {a.filters}, {a.kernel}, pad_mode="valid")
    layer.weight = ms.Parameter(start, "weight")
    return layer
"""
    body = f"""\
ms.save_checkpoint(convolution(weight), "narrow.ckpt")
state = ms.load_checkpoint("narrow.ckpt")
# Concatenating gives a plain Tensor, and only a Parameter is loaded.
widened = ops.concat([state["weight"]] * {a.wide // a.narrow}, 1)
ms.save_checkpoint([{{"name": "weight", "data": ms.Parameter(widened, "weight")}}], "wide.ckpt")
wide = convolution(tensor(np.full(widened.shape, 7), dtype_of(weight)))
ms.load_param_into_net(wide, ms.load_checkpoint("wide.ckpt"))
optimizer = nn.SGD(wide.trainable_params(), {a.learning_rate})

def squared_error(image, target):
    return ops.square(wide(image) - target).mean()

differentiated = ms.value_and_grad(squared_error, None, optimizer.parameters)

def step(image, target):
    loss, gradients = differentiated(image, target)
    optimizer(gradients)
    return loss

train = {_mode(a)}
for epoch in range({a.epochs}):
    for batch in range({a.batches}):
        loss = train(images[batch], targets[batch])
return wide.weight.value(), loss"""
    return Code(body, setup)


def resume(a: Attributes) -> Code:
    optimizer = {
        "adam": f"Adam(model.trainable_params(), {a.learning_rate}, {a.beta1}, {a.beta2}, {a.epsilon})",
        "momentum": f"Momentum(model.trainable_params(), {a.learning_rate}, {a.beta1})",
    }[a.optimizer]
    setup = f"""\
def train(steps, resumed=False):
    model = nn.Cell()
    start = np.full(weight.shape, 7) if resumed else to_numpy(weight)
    model.weight = ms.Parameter(tensor(start, dtype_of(weight)), "weight")
    optimizer = nn.{optimizer}
    if resumed:
        ms.load_param_into_net(optimizer, ms.load_checkpoint("optimizer.ckpt"))

    def step(slope):
        optimizer((slope,))
        return slope

    update = {_mode(a)}
    for number in steps:
        update(tensor(to_numpy(slopes)[number], dtype_of(slopes)))
    ms.save_checkpoint(optimizer, "optimizer.ckpt")
    return model.weight.value()
"""
    body = f"""\
uninterrupted = train(range({a.steps}))
train(range({a.steps_before_saving}))
resumed = train(range({a.steps_before_saving}, {a.steps}), resumed=True)
return resumed, resumed - uninterrupted"""
    return Code(body, setup)


BINDINGS = [
    Binding("load_state_dict", "mindspore.load_param_into_net", reload),
    Binding("widen_conv_weight", "mindspore.nn.Conv2d", widen),
    # Documented: Adam adds epsilon to the root of the uncorrected second moment.
    Binding(
        "resume_optimizer", "mindspore.nn.Optimizer", resume, conventions={"adam_epsilon_after_bias_correction": False}
    ),
]
