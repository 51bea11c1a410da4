"""Adds the op `hypot`, and a backend for the `autograd` package.

pytest --devcompat --devcompat-extension=extras.py --devcompat-op=hypot,tanh
"""

from pathlib import Path

from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.extension import Extension
from pytest_devcompat.ops.common import EMPTY, choose_shape, variants
from pytest_devcompat.ops.record import Call, Op


def build(choices, fill):
    shape = choose_shape(choices)
    return Call({"x": fill.nonzero(shape), "y": fill.nonzero(shape)}, trainable=("x", "y"))


def reference(attributes, x, y):
    return (x * x + y * y).sqrt()


HYPOT = Op("hypot", "the hypotenuse", "extensions", build, reference, variants("any_shape", EMPTY), dtypes=["float32"])

AUTOGRAD = Backend(
    name="autograd",
    distribution="autograd",
    home=Path(__file__).with_name("autograd_backend"),
    modes=["eager"],
    bindings=[
        Binding("hypot", "autograd.numpy.hypot", lambda a: "anp.hypot(x, y)"),
        Binding("tanh", "autograd.numpy.tanh", lambda a: "anp.tanh(x)"),
    ],
)

EXTENSION = Extension(
    ops=[HYPOT],
    bindings={
        "paddle": [Binding("hypot", "paddle.hypot", lambda a: "paddle.hypot(x, y)")],
        "mindspore": [Binding("hypot", "mindspore.ops.hypot", lambda a: "ops.hypot(x, y)")],
    },
    backends=[AUTOGRAD],
)
