"""PyTorch's layers, parameters, checkpoints and optimizers, for tracing and for the assertions."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import Any, Callable, Sequence

import torch

from pytest_devcompat.backends.torch.calls import device_of, place

LAYER = torch.nn.Module
CHECKPOINT_ADVICE = "keep optimizer.state_dict() too, in the same file or in a second one that you list here"
as_in_a_new_process = contextlib.nullcontext


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def named_layers(model: Any) -> list[tuple[str, Any]]:
    return list(model.named_modules())


def named_parameters(layer: Any) -> list[tuple[str, Any]]:
    return list(layer.named_parameters())


def stored_values(model: Any) -> dict[str, Any]:
    """What a checkpoint of the model has."""
    return dict(model.state_dict())


def current_device() -> str:
    return str(place()).replace("cuda", "gpu")


def card_of(model: Any) -> tuple[str, int] | None:
    places = (str(device_of(value)).partition(":") for value in itertools.chain(model.parameters(), model.buffers()))
    return next(((kind, int(index)) for kind, _, index in places if index), None)


def remaker(value: Any) -> None:
    """Pickle stores all of PyTorch's objects by itself."""


def move(model: Any) -> None:
    """To the current device."""
    model.to(place())


def set_training(layer: Any, training: bool) -> None:
    layer.train(training)


def watch(layer: Any, before: Callable[..., Any], after: Callable[..., Any]) -> None:
    """`before` gives the inputs to use in the place of the layer's own, and `after` the output."""
    layer.register_forward_pre_hook(lambda _, inputs: before(inputs))
    layer.register_forward_hook(lambda _, inputs, output: after(output))


def detach(tensor: Any) -> Any:
    return tensor.detach()


def on_gradient(tensor: Any, hook: Callable[[Any], Any]) -> None:
    if tensor.requires_grad:
        tensor.register_hook(lambda gradient: None if gradient is None else hook(gradient))


def gradients(model: Any, function: Callable[..., Any], inputs: Sequence[Any]) -> dict[str, Any]:
    """Of the scalar that `function` makes of the inputs, by parameter."""
    model.zero_grad(set_to_none=True)
    function(*inputs).backward()
    return {name: value.grad.to_dense() for name, value in model.named_parameters() if value.grad is not None}


def seed(number: int) -> None:
    torch.manual_seed(number)


def read_checkpoint(path: str) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True)


def save(model: Any, optimizer: Any, folder: Any) -> None:
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, os.path.join(folder, "model.pt"))


def load(model: Any, optimizer: Any, folder: Any) -> None:
    stored = read_checkpoint(os.path.join(folder, "model.pt"))
    model.load_state_dict(stored["model"])
    optimizer.load_state_dict(stored["optimizer"])


def missing_optimizer_state(model: Any, optimizer: Any, names: Sequence[str]) -> list[str]:
    """Its state is stored by each parameter's number."""
    if isinstance(optimizer, torch.optim.SGD) and not any(group["momentum"] for group in optimizer.param_groups):
        return []
    own = {id(value): name for name, value in model.named_parameters()}
    trained = enumerate(value for group in optimizer.param_groups for value in group["params"])
    lacking = ((number, value) for number, value in trained if value.requires_grad and str(number) not in names)
    return [f"state[{number}] (of {own.get(id(value), 'another model')})" for number, value in lacking]
