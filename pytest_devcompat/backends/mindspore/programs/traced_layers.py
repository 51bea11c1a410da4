"""Prepares a MindSpore cell to repeat a call that was traced."""

from __future__ import annotations

from typing import Any

import mindspore as ms


def set_up_layer(layer: Any, given: dict[str, Any], training: bool, casts: str | None) -> dict[str, Any]:
    """Gives the cell's parameters the values in `given`, and returns all its parameters by name.

    `casts` is the dtype that the traced cell had been told to compute in, if any.
    """
    layer.set_train(training)
    if casts:
        layer.to_float(getattr(ms, casts))
    parameters = dict(layer.parameters_and_names())
    for name, value in given.items():
        parameters[name].set_dtype(value.dtype)
        parameters[name].set_data(value)
    return parameters
