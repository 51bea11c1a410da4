"""Saving and loading parameters in PyTorch."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from pytest_devcompat.backends.torch.calls import compiled


def model_like(**examples: Any) -> Any:
    """Returns a model with a parameter like each example. They start at 7, so that one that is not loaded shows."""
    return nn.ParameterDict({name: torch.full_like(like, 7) for name, like in examples.items()})


def load_parameters(path: str, weight: Any, bias: Any) -> tuple[Any, Any]:
    model = model_like(weight=weight, bias=bias)
    model.load_state_dict(torch.load(path, weights_only=True))
    return model.weight, model.bias


def convolution_like(weight: Any, channels: int) -> Any:
    filters, _, kernel, _ = weight.shape
    return nn.Conv2d(channels, filters, kernel, bias=False, dtype=weight.dtype).to(weight.device)


def widen_through_checkpoints(weight: Any, copies: int) -> Any:
    """Returns a convolution whose weight repeats the given one along the input channels."""
    channels = weight.shape[1]
    narrow = convolution_like(weight, channels)
    narrow.load_state_dict({"weight": weight})
    torch.save(narrow.state_dict(), "narrow.pt")

    state = torch.load("narrow.pt", weights_only=True)
    state["weight"] = torch.cat([state["weight"]] * copies, 1)
    torch.save(state, "wide.pt")

    wide = convolution_like(weight, channels * copies)
    wide.load_state_dict(torch.load("wide.pt", weights_only=True))
    return wide


def train_convolution(
    layer: Any, images: Any, targets: Any, rate: float, epochs: int, batches: int, graph: bool
) -> Any:
    """Returns the trained weight and the last loss."""
    optimizer = torch.optim.SGD(layer.parameters(), rate)
    run = compiled(layer) if graph else layer
    for _ in range(epochs):
        for batch in range(batches):
            loss = F.mse_loss(run(images[batch]), targets[batch])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return layer.weight, loss
