"""Saving, reshaping and reloading parameters and optimizer state."""

from __future__ import annotations

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, gradients
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

DAMAGE = {
    "wrong_shape": "a checkpoint in which one parameter has another shape",
    "renamed_keys": "a checkpoint in which one parameter has another name",
    "nothing_matched": "a checkpoint in which no name matches the model",
    "cut_file": "a checkpoint file that was cut short",
}
NARROW_CHANNELS, WIDE_CHANNELS = 3, 15
EPOCHS = BATCHES = 2
STEPS_BEFORE_SAVING, STEPS = 2, 4


def build_reload(c: Choices, fill: Fill) -> Call:
    damage = c.pick("damage", ("none", *DAMAGE))
    rows, columns = c.size("rows", 1, 5), c.size("columns", 1, 5, VECTOR_EDGES)
    weight, bias = fill.values([rows, columns]), fill.values([rows])
    if c.flag("extreme_values"):
        dtype = FORMATS[fill.dtype.name]
        weight = fill.sprinkled(weight, [dtype.largest, -dtype.largest, dtype.smallest_normal, np.inf, np.nan], 0.5)
    call = Call({"weight": weight, "bias": bias}, Attributes(damage=damage), trainable=())
    if damage == "cut_file":
        call.attributes.cut = c.pick("cut", ("after_first_parameter", "in_the_middle", "before_last_byte"))
    if damage != "none":
        call.invalid, call.repair = DAMAGE[damage], {"damage": "none"}
    return call


def reloaded(a: Attributes, weight: Bounded, bias: Bounded) -> tuple[Bounded, Bounded]:
    return Bounded.constant(weight.value), Bounded.constant(bias.value)


def build_widening(c: Choices, fill: Fill) -> Call:
    filters, kernel = c.size("filters", 1, 4, (16,)), c.pick("kernel", (1, 3))
    batch, size = c.size("batch", 1, 2), c.size("size", kernel, kernel + 3)
    inputs = {
        "weight": fill.values([filters, NARROW_CHANNELS, kernel, kernel], 2.0**-3),
        "images": fill.values([BATCHES, batch, WIDE_CHANNELS, size, size], 2.0**-1),
        "targets": fill.values([BATCHES, batch, filters, size - kernel + 1, size - kernel + 1]),
    }
    a = Attributes(filters=filters, kernel=kernel, size=size, learning_rate=2.0**-7, epochs=EPOCHS, batches=BATCHES)
    a.narrow, a.wide = NARROW_CHANNELS, WIDE_CHANNELS
    return Call(inputs, a, trainable=())


def widened_and_trained(a: Attributes, weight: Bounded, images: Bounded, targets: Bounded) -> tuple[Bounded, Bounded]:
    """The weight, repeated along its input channels, after SGD on a mean squared error; and the last loss."""
    weight = weight.take(np.tile(weight.positions(), (1, a.wide // a.narrow, 1, 1)))
    along_axis = windows.sliding(a.size, a.kernel, 1, (0, 0), 1, False, False)
    places = windows.across_axes([along_axis] * 2, [a.size] * 2).positions
    for step in range(a.epochs * a.batches):
        planes = images.positions()[step % a.batches].reshape(-1, 1, a.wide, a.size**2)
        products = images.take(planes[..., places]) * weight.reshape((a.filters, a.wide, 1, -1))
        wanted = targets.take(targets.positions()[step % a.batches].reshape(len(planes), a.filters, -1))
        miss = products.sum((2, 4)) - wanted
        loss = (miss * miss).sum() / miss.value.size
        (gradient,) = gradients([(loss, Bounded.constant(1))], [weight])
        weight = weight - a.learning_rate * gradient
    return weight, loss


def build_resuming(c: Choices, fill: Fill) -> Call:
    # Powers of two, because frameworks hold these as float32 whatever the parameter's dtype.
    a = Attributes(learning_rate=0.125, beta1=0.5, beta2=0.75, epsilon=2.0**-10, steps=STEPS)
    a.optimizer, a.steps_before_saving = c.pick("optimizer", ("momentum", "adam")), STEPS_BEFORE_SAVING
    a.corrects_epsilon = c.convention("adam_epsilon_after_bias_correction", True)
    shape = (c.size("rows", 1, 3), c.size("columns", 1, 5, VECTOR_EDGES))
    return Call({"weight": fill.values(shape), "slopes": fill.nonzero((STEPS, *shape))}, a, trainable=())


def resumed(a: Attributes, weight: Bounded, slopes: Bounded) -> tuple[Bounded, Bounded]:
    """The weight after steps along given gradients; and its gap to an uninterrupted run, which must be exactly 0."""
    mean = squares = zeros = Bounded.constant(np.zeros(weight.shape))
    for step in range(1, a.steps + 1):
        gradient = slopes.take(slopes.positions()[step - 1])
        if a.optimizer == "momentum":
            mean = a.beta1 * mean + gradient
            weight = weight - a.learning_rate * mean
        else:
            mean = a.beta1 * mean + (1 - a.beta1) * gradient
            squares = a.beta2 * squares + (1 - a.beta2) * gradient * gradient
            correction = (1 - a.beta2**step) ** 0.5
            epsilon = a.epsilon * (correction if a.corrects_epsilon else 1)
            weight = weight - a.learning_rate * correction / (1 - a.beta1**step) * mean / (squares.sqrt() + epsilon)
    return weight, zeros


OPS = [
    Op(
        "load_state_dict",
        "saving and loading parameters",
        "parameters",
        build_reload,
        reloaded,
        (
            Variant("round_trip", {"damage": "none"}),
            *(Variant(damage, {"damage": damage, "extreme_values": False}) for damage in DAMAGE),
        ),
        modes=("eager",),
        procedure_phase="forward",
        runs_kernels=False,
    ),
    Op(
        "widen_conv_weight",
        "training a widened convolution",
        "parameters",
        build_widening,
        widened_and_trained,
        (Variant("3_to_15_channels"),),
        compiled_by_default=True,
        modes=("eager", "graph"),
        procedure_phase="backward",
    ),
    Op(
        "resume_optimizer",
        "resuming an optimizer",
        "parameters",
        build_resuming,
        resumed,
        tuple(Variant(name, {"optimizer": name}) for name in ("adam", "momentum")),
        modes=("eager", "graph"),
        procedure_phase="backward",
    ),
]
