"""Paddle's layers, parameters, checkpoints and optimizers, for tracing and for the assertions."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Callable, Iterator, Sequence

import paddle

LAYER = paddle.nn.Layer
CHECKPOINT_ADVICE = "keep optimizer.state_dict() too, usually as NAME.pdopt, and list both files here"


def is_tensor(value: Any) -> bool:
    return isinstance(value, paddle.Tensor)


def named_layers(model: Any) -> list[tuple[str, Any]]:
    return list(model.named_sublayers(include_self=True))


def named_parameters(layer: Any) -> list[tuple[str, Any]]:
    return list(layer.named_parameters())


def stored_values(model: Any) -> dict[str, Any]:
    """What a checkpoint of the model has."""
    return dict(model.state_dict())


def current_device() -> str:
    return str(paddle.get_device())


def remaker(value: Any) -> None:
    """Pickle stores all of Paddle's objects by itself."""


def move(model: Any) -> None:
    """To the current device."""
    model.to(device=paddle.get_device())


def set_training(layer: Any, training: bool) -> None:
    layer.train() if training else layer.eval()


def watch(layer: Any, before: Callable[..., Any], after: Callable[..., Any]) -> None:
    """`before` gives the inputs to use in the place of the layer's own, and `after` the output."""
    layer.register_forward_pre_hook(lambda _, inputs: before(inputs))
    layer.register_forward_post_hook(lambda _, inputs, output: after(output))


def detach(tensor: Any) -> Any:
    return tensor.detach()


def on_gradient(tensor: Any, hook: Callable[[Any], Any]) -> None:
    if not tensor.stop_gradient:
        tensor.register_hook(hook)


def gradients(model: Any, function: Callable[..., Any], inputs: Sequence[Any]) -> dict[str, Any]:
    """Of the scalar that `function` makes of the inputs, by parameter."""
    model.clear_gradients(set_to_zero=False)
    function(*inputs).backward()
    return {name: value.grad for name, value in model.named_parameters() if value.grad is not None}


def seed(number: int) -> None:
    paddle.seed(number)


@contextlib.contextmanager
def as_in_a_new_process() -> Iterator[None]:
    """An optimizer's state is stored by names that count the layers made so far."""
    with paddle.utils.unique_name.guard():
        yield


def read_checkpoint(path: str) -> Any:
    return paddle.load(path)


def save(model: Any, optimizer: Any, folder: Any) -> None:
    paddle.save(model.state_dict(), os.path.join(folder, "model.pdparams"))
    paddle.save(optimizer.state_dict(), os.path.join(folder, "model.pdopt"))


def load(model: Any, optimizer: Any, folder: Any) -> None:
    model.set_state_dict(paddle.load(os.path.join(folder, "model.pdparams")))
    optimizer.set_state_dict(paddle.load(os.path.join(folder, "model.pdopt")))


def missing_optimizer_state(model: Any, optimizer: Any, names: Sequence[str]) -> list[str]:
    """A new optimizer has no state yet, so its state is told by the parameters' inner names."""
    scheduled = isinstance(optimizer._learning_rate, paddle.optimizer.lr.LRScheduler)
    missing = ["LR_Scheduler"] * (scheduled and "LR_Scheduler" not in names)
    if isinstance(optimizer, paddle.optimizer.SGD):
        return missing
    groups = optimizer._parameter_list or ()
    trained = {p.name for group in groups for p in (group["params"] if isinstance(group, dict) else [group])}
    own = ((name, p.name) for name, p in model.named_parameters() if p.name in trained and not p.stop_gradient)
    return missing + [
        f"{inner}_* (of {name})" for name, inner in own if not any(n.startswith(inner + "_") for n in names)
    ]
