"""Prepares a Paddle layer to repeat a call that was traced."""

from __future__ import annotations

from typing import Any


def set_up_layer(layer: Any, given: dict[str, Any], training: bool, casts: str | None) -> dict[str, Any]:
    """Gives the layer's parameters the values in `given`, and returns all its parameters by name."""
    if training:
        layer.train()
    else:
        layer.eval()
    parameters = dict(layer.named_parameters())
    for name, value in given.items():
        parameters[name].get_tensor()._share_data_with(value.get_tensor())
    return parameters
