"""One forward and backward pass, with what crosses each layer's edges.

A pass that is given an earlier one hands every layer that one's values. Each layer is then judged on the same inputs,
and no rounding adds up, or tips a later ReLU.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pytest_devcompat.assertions.framework import Framework
from pytest_devcompat.ops.dtypes import Array

MODEL = ""
INPUT, OUTPUT, PARAMETER = "input", "output", "parameter"


class Edge(NamedTuple):
    layer: str
    side: str
    """input, output or parameter."""
    which: int | str
    """Counts the tensors on that side, over all of the layer's calls. For a parameter, its name."""
    gradient: bool = False


@dataclass
class Pass:
    values: dict[Edge, tuple[Array, str]] = field(default_factory=dict)
    """With their dtypes, in the order in which they were computed."""
    outer: dict[Edge, str] = field(default_factory=dict)
    """For an input or an output: the layer whose own code made it, or is to use it."""
    active: list[str] = field(default_factory=list)
    """The layers that were under way when it ended."""


class Recorder:
    """The model is changed, so it has to be a copy."""

    def __init__(self, framework: Framework, model: Any, earlier: Pass | None = None, scale: float = 1) -> None:
        """`scale` is a factor of the upstream gradients."""
        self._framework, self._model, self._earlier, self._scale = framework, model, earlier, scale
        self.found, self._counts = Pass(), Counter[tuple[str, str]]()
        for name, layer in framework.layers.named_layers(model):
            if re.search("Dropout|DropPath", type(layer).__name__):
                framework.layers.set_training(layer, False)
            framework.layers.watch(layer, partial(self._cross, name, INPUT), partial(self._cross, name, OUTPUT))

    def run(self, inputs: Sequence[Any], backward: bool) -> Pass:
        framework = self._framework

        def given(value: Any) -> Any:
            is_array = isinstance(value, np.ndarray)
            return (
                framework.calls.tensor(value, value.dtype.name, backward and value.dtype.kind == "f")
                if is_array
                else value
            )

        values = list(map(given, inputs))
        places = [place for place, value in enumerate(values) if framework.layers.is_tensor(value)]

        def loss(*tensors: Any) -> Any:
            arguments = dict(enumerate(values)) | dict(zip(places, tensors, strict=True))
            outputs = [t for t in framework.tensors_in(self._model(*arguments.values())) if self._is_float(t)]
            if not outputs:
                raise TypeError("the model returns no tensor of floats. Pass backward=False")
            return sum((output * self._upstream(number, output)).sum() for number, output in enumerate(outputs))

        if not backward:
            self._model(*values)
            return self.found
        gradients = framework.layers.gradients(self._model, loss, [values[place] for place in places])
        for name, gradient in gradients.items():
            self._keep(Edge(name.rpartition(".")[0], PARAMETER, name, True), gradient)
        return self.found

    def _upstream(self, number: int, output: Any) -> Any:
        values = np.random.RandomState(number).randint(1, 9, tuple(output.shape)) / 8
        signs = np.random.RandomState(number + 1000).choice((-1, 1), tuple(output.shape))
        return self._framework.calls.tensor(self._scale * values * signs, self._framework.calls.dtype_of(output))

    def _cross(self, layer: str, side: str, value: Any) -> Any:
        active = self.found.active
        outer = active[-1:] if side == INPUT else active[-2:-1]
        active.append(layer) if side == INPUT else active.pop()
        numbers = itertools.count(self._counts[layer, side])
        result = self._framework.mapped(value, lambda t: self._pass_on(Edge(layer, side, next(numbers)), t, outer))
        self._counts[layer, side] = next(numbers)
        return result

    def _pass_on(self, edge: Edge, tensor: Any, outer: list[str]) -> Any:
        self._keep(edge, tensor)
        self.found.outer[edge] = outer[0] if outer else MODEL
        if not self._is_float(tensor):
            return tensor
        wanted = self._earlier_tensor(edge, tensor)
        # A tensor of its own has only the gradient that comes through this edge.
        own = tensor * 1 if wanted is None else tensor - self._framework.layers.detach(tensor) + wanted
        self._framework.layers.on_gradient(own, partial(self._pass_back, edge._replace(gradient=True)))
        return own

    def _pass_back(self, edge: Edge, gradient: Any) -> Any:
        self._keep(edge, gradient)
        wanted = self._earlier_tensor(edge, gradient)
        return gradient if wanted is None else wanted

    def _earlier_tensor(self, edge: Edge, like: Any) -> Any:
        if not (self._earlier and edge in self._earlier.values):
            return None
        (array, dtype), own = self._earlier.values[edge], self.found.values[edge][0]
        fits = array.shape == own.shape and np.isfinite(own).all() and dtype == self._framework.calls.dtype_of(like)
        return self._framework.calls.tensor(array, dtype) if fits else None

    def _keep(self, edge: Edge, tensor: Any) -> None:
        self.found.values[edge] = self._framework.array(tensor), self._framework.calls.dtype_of(tensor)

    def _is_float(self, tensor: Any) -> bool:
        return "float" in self._framework.calls.dtype_of(tensor)
