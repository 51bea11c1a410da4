"""The framework of a user's model, and what the assertions share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from pytest_devcompat.backends import registry
from pytest_devcompat.ops.dtypes import Array


class Framework:
    def __init__(self, name: str) -> None:
        self.backend = registry.load(name)
        self.calls, self.layers = map(self.backend.module, ("calls", "layers"))

    def beside(self, model: Any) -> AbstractContextManager[None]:
        """Selects the card that the model lies on, in a framework whose models do not follow the current device."""
        card = getattr(self.layers, "card_of", lambda _: None)(model)
        return self.backend.module("runtime").using(*card) if card else nullcontext()

    def tensor(self, value: Any) -> Any:
        """An array becomes a tensor on the current device. Anything else stays as it is."""
        return self.calls.tensor(value, value.dtype.name) if isinstance(value, np.ndarray) else value

    def array(self, value: Any) -> Array:
        return self.calls.to_numpy(value) if self.layers.is_tensor(value) else np.asarray(value)

    def tensors_in(self, value: Any) -> list[Any]:
        found: list[Any] = []
        self.mapped(value, found.append)
        return found

    def mapped(self, value: Any, change: Callable[[Any], Any]) -> Any:
        """The value, with each tensor in its lists, tuples and mappings changed."""
        if self.layers.is_tensor(value):
            return change(value)
        if isinstance(value, dict):
            changed = {key: self.mapped(item, change) for key, item in value.items()}
            return changed if type(value) is dict else value
        if isinstance(value, list | tuple):
            items = [self.mapped(item, change) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value


def frameworks_in_use() -> list[Framework]:
    names = (name for name in registry.NAMES if name in sys.modules)
    return [Framework(name) for name in names if (registry.load(name).folder / "layers.py").exists()]


def framework_of(model: Any) -> Framework:
    for framework in frameworks_in_use():
        if isinstance(model, framework.layers.LAYER):
            return framework
    able = (name for name in registry.NAMES if (registry.load(name).folder / "layers.py").exists())
    raise TypeError(f"expected a model of {' or '.join(able)}, and got {type(model).__name__}")


def require_evidence(outputs: Sequence[Array]) -> None:
    """Two sides that both give only NaN would agree."""
    __tracebackhide__ = True
    if not outputs:
        raise AssertionError("the model returns no tensor, so there is nothing to compare")
    if not any(np.isfinite(output).any() for output in outputs):
        raise AssertionError("the model returns no finite value for these inputs, so there is nothing to compare")


def percent(share: float) -> str:
    return f"by {100 * share:.2g}%" if share < 1 else "widely"
