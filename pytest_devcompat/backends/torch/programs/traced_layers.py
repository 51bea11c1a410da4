"""Prepares a PyTorch layer to repeat a call that was traced."""

from __future__ import annotations

from typing import Any

from pytest_devcompat.backends.torch.calls import place


def set_up_layer(layer: Any, given: dict[str, Any], training: bool, casts: str | None) -> dict[str, Any]:
    """Gives the layer's parameters the values in `given`, and returns all its parameters by name."""
    layer.to(place())
    layer.train(training)
    parameters = dict(layer.named_parameters())
    for name, value in given.items():
        parameters[name].data = value.detach()
    return parameters
