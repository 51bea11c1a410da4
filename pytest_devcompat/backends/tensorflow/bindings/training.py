"""Checkpoints, optimizers and random ops in TensorFlow."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.checkpoint_code import cutting, saved_parameters
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

CHECKPOINTS = """\
def save(stem, tensors):
    return tf.train.Checkpoint(**{name: tf.Variable(value) for name, value in tensors.items()}).save(stem)

def restored(path, **examples):
    variables = {name: tf.Variable(tf.zeros_like(like) + 7) for name, like in examples.items()}
    tf.train.Checkpoint(**variables).restore(path).assert_existing_objects_matched()
    return list(variables.values())
"""
EAGER_STEP = """\
def step(optimizer, variable, slope):
    optimizer.apply_gradients([(slope, variable)])
"""
GRAPH_STEP = """\
def slope_of(weight, slope):
    with tf.GradientTape() as tape:
        tape.watch(weight)
        product = weight * slope
    return tape.gradient(product, weight)

def step(optimizer, variable, slope):
    optimizer.apply_gradients([(compiled(slope_of)(tf.identity(variable), slope), variable)])
"""


def _step(a: Attributes) -> str:
    """An optimizer's cell must depend on no other kernel, but a graph has to compute."""
    return GRAPH_STEP if a.mode == "graph" else EAGER_STEP


def _runner(a: Attributes, name: str) -> str:
    return f"compiled({name})" if a.mode == "graph" else name


def reload(a: Attributes) -> Code:
    cut = cutting(a, "model-1.data-00000-of-00001", 'save("first_model", {"bias": bias})')
    body = f'path = save("model", {saved_parameters(a)})\n{cut}return restored(path, weight=weight, bias=bias)'
    return Code(body, CHECKPOINTS)


def widen(a: Attributes) -> Code:
    setup = f"""\
{CHECKPOINTS}
def loss_and_gradient(kernel, images, targets):
    with tf.GradientTape() as tape:
        tape.watch(kernel)
        found = tf.nn.conv2d(tf.transpose(images, [0, 2, 3, 1]), kernel, 1, "VALID")
        loss = tf.reduce_mean(tf.math.squared_difference(found, tf.transpose(targets, [0, 2, 3, 1])))
    return loss, tape.gradient(loss, kernel)
"""
    body = f"""\
narrow = tf.transpose(weight, [2, 3, 1, 0])
wide = tf.concat(restored(save("narrow", {{"kernel": narrow}}), kernel=narrow) * {a.wide // a.narrow}, 2)
(kernel,) = restored(save("wide", {{"kernel": wide}}), kernel=wide)
optimizer, run = tf.keras.optimizers.SGD({a.learning_rate}), {_runner(a, "loss_and_gradient")}
for epoch in range({a.epochs}):
    for batch in range({a.batches}):
        loss, gradient = run(tf.identity(kernel), images[batch], targets[batch])
        optimizer.apply_gradients([(gradient, kernel)])
return tf.transpose(kernel, [3, 2, 0, 1]), loss"""
    return Code(body, setup)


def resume(a: Attributes) -> Code:
    optimizer = {
        "adam": f"Adam({a.learning_rate}, {a.beta1}, {a.beta2}, {a.epsilon})",
        "momentum": f"SGD({a.learning_rate}, {a.beta1})",
    }[a.optimizer]
    setup = f"""\
{_step(a)}
def train(steps, path=None):
    variable, optimizer = tf.Variable(weight + 7 if path else weight), tf.keras.optimizers.{optimizer}
    checkpoint = tf.train.Checkpoint(weight=variable, optimizer=optimizer)
    if path:
        checkpoint.restore(path)
    for number in steps:
        step(optimizer, variable, slopes[number])
    return tf.identity(variable), checkpoint.save("training")
"""
    body = f"""\
uninterrupted, _ = train(range({a.steps}))
_, path = train(range({a.steps_before_saving}))
resumed, _ = train(range({a.steps_before_saving}, {a.steps}), path)
return resumed, resumed - uninterrupted"""
    return Code(body, setup)


table.bind("load_state_dict", reload, "tf.train.Checkpoint.restore")
table.bind("widen_conv_weight", widen, "tf.nn.conv2d")
table.bind("resume_optimizer", resume, "tf.train.Checkpoint", conventions={"adam_epsilon_after_bias_correction": False})

_MOMENTS = "beta_1={beta1}, beta_2={beta2}, epsilon={eps}"
OPTIMIZERS = {
    "SGD": "momentum={momentum}, nesterov={nesterov}",
    "Adam": _MOMENTS,
    "AdamW": _MOMENTS + ", weight_decay={decay}",
    "Adamax": _MOMENTS,
    "Adagrad": "initial_accumulator_value={start}, epsilon=0.0",
    "Adadelta": "rho={beta2}, epsilon={eps}",
}


def optimizer(name: str, a: Attributes) -> Code:
    body = f"""\
variable, optimizer = tf.Variable(weight), tf.keras.optimizers.{name}({a.rate}, {OPTIMIZERS[name].format_map(vars(a))})
for number in range({a.steps}):
    step(optimizer, variable, slopes[number])
return tf.identity(variable)"""
    return Code(body, _step(a))


for name in OPTIMIZERS:
    # Keras has only the decoupled kind of weight decay.
    limits, conventions = {} if name == "AdamW" else {"weight_decay": 0.0}, {"epsilon": "before_correction"}
    table.bind(
        name.lower(), partial(optimizer, name), f"tf.keras.optimizers.{name}", limits=limits, conventions=conventions
    )

RANDOM = {
    "rand": "tf.random.uniform([{count}], dtype=x.dtype)",
    "randn": "tf.random.normal([{count}], dtype=x.dtype)",
    "randint": "tf.random.uniform([{count}], {low}, {high}, x.dtype)",
    "randperm": "tf.random.shuffle(tf.range({count}, dtype=x.dtype))",
}
for op, call in RANDOM.items():
    table.bind(op, f"tf.stack([{call}, {call}])", call)
_DROPOUT = "tf.nn.dropout(tf.tile(x, [{count}]), rate={p})"
table.bind("dropout", f"tf.stack([{_DROPOUT}, {_DROPOUT}])", _DROPOUT, limits={"use": "training"})
