"""How autograd is called. A binding's source may use every name here."""

import autograd
import autograd.numpy as anp  # noqa: F401
import numpy as np


def open_device(kind, index):
    """It has only the CPU."""


def warm_up():
    """It has nothing to load."""


def synchronize():
    """Its calls return when they are done."""


def tensor(array, dtype, trainable=False):
    if dtype == "bfloat16":
        raise TypeError("the dtype bfloat16 is not supported by NumPy")
    return np.asarray(array, dtype)


def backward(op, inputs, outputs, trainable, upstream, graph):
    return [autograd.make_vjp(op, position)(*inputs)[0](upstream[0]) for position in trainable]


def to_numpy(value):
    return np.asarray(value)


def dtype_of(value):
    return value.dtype.name


def device_of(value):
    return "cpu"
