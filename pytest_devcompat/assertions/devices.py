"""Whether a model computes on the current device what it does on the CPU."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_devcompat.assertions.elsewhere import call_elsewhere
from pytest_devcompat.assertions.framework import Framework, framework_of, percent
from pytest_devcompat.assertions.passes import INPUT, MODEL, OUTPUT, PARAMETER, Edge, Pass, Recorder
from pytest_devcompat.device import CPU
from pytest_devcompat.machine.error_kinds import essence
from pytest_devcompat.models.full_size import LIMITS
from pytest_devcompat.worker.stand_ins import distance

_NEXT_STEP = "`devcompat check SCRIPT` names the op, and tries ways round it."


def assert_matches_cpu(model: Any, *inputs: Any, backward: bool = True, tolerance: float | None = None) -> None:
    """Runs a copy on the current device and one on the CPU, with dropout off, and compares them layer by layer.

    `inputs` are arrays or tensors. `tolerance` is for one layer, as a share of its values' size.
    """
    __tracebackhide__ = True
    framework = framework_of(model)
    arrays = [framework.array(value) if framework.layers.is_tensor(value) else value for value in inputs]
    expected = _pass_on_cpu(framework, model, arrays, backward)
    if not any(edge.layer == MODEL and edge.side == OUTPUT for edge in expected.values):
        raise AssertionError("the model returns no tensor, so there is nothing to compare")
    own = copy.deepcopy(model)
    with framework.beside(model):
        framework.layers.move(own)
    recorder, names = Recorder(framework, own, expected), _names(framework, model)
    try:
        with framework.beside(model):
            observed = recorder.run(arrays, backward)
    except Exception as error:
        layer, phase = _failing(recorder.found)
        message = essence(f"{type(error).__name__}: {error}")
        raise AssertionError(f"{names[layer]} fails in {phase}, and not on the CPU: {message}\n{_NEXT_STEP}") from error
    if first := next(_differences(observed, expected, tolerance), None):
        if next(_differences(_pass_on_cpu(framework, model, arrays, backward), expected, tolerance), None):
            raise AssertionError("two runs on the CPU differ too, so the model is random. Put it in evaluation mode.")
        edge, apart, dtype = first
        advice = _NEXT_STEP
        if dtype == "float32" and apart <= LIMITS[dtype][1]:
            advice = f"TF32 and HF32 are off by this much. If that is fine, pass tolerance={LIMITS[dtype][1]}."
        raise AssertionError(f"{_told(edge, expected, names)} differs from the CPU's {percent(apart)}.\n{advice}")


def _pass_on_cpu(framework: Framework, model: Any, inputs: list[Any], backward: bool) -> Pass:
    if framework.backend.one_device_per_process:
        return call_elsewhere(framework, CPU, _pass_of_a_copy, model, inputs, backward)
    with framework.backend.module("runtime").using("cpu", None):
        return _pass_of_a_copy(framework, model, inputs, backward)


def _pass_of_a_copy(framework: Framework, model: Any, inputs: list[Any], backward: bool) -> Pass:
    model = copy.deepcopy(model)
    framework.layers.move(model)
    return Recorder(framework, model).run(inputs, backward)


def _names(framework: Framework, model: Any) -> dict[str, str]:
    named = {name: f"layer {name} ({type(layer).__name__})" for name, layer in framework.layers.named_layers(model)}
    return named | {MODEL: type(model).__name__}


def _differences(observed: Pass, expected: Pass, tolerance: float | None) -> Iterator[tuple[Edge, float, str]]:
    """In the order of the CPU's pass, with each layer's parameters where the backward pass reached it."""
    places = {edge: place for place, edge in enumerate(expected.values)}
    reached = {edge.layer: place for edge, place in places.items() if edge.gradient and edge.side == OUTPUT}
    for edge in sorted(
        places, key=lambda e: reached.get(e.layer, places[e]) + 0.5 if e.side == PARAMETER else places[e]
    ):
        wanted, dtype = expected.values[edge]
        apart = _apart(edge, observed.values[edge][0], wanted, dtype, expected) if edge in observed.values else np.inf
        if not apart <= (LIMITS.get(dtype, (0,))[0] if tolerance is None else tolerance):
            yield edge, apart, dtype


def _apart(edge: Edge, observed: Any, wanted: Any, dtype: str, expected: Pass) -> float:
    if not (edge.gradient and observed.shape == wanted.shape and np.isfinite(wanted).all() and wanted.size):
        return distance(observed, wanted, dtype)
    # By the whole norm: one value that rounds to the other side of a kink changes its own gradient entirely.
    # A gradient that is zero but for rounding, as of a bias before a normalisation, is held to its neighbours' size.
    beside = (v for e, (v, _) in expected.values.items() if e.layer == edge.layer and e.gradient and v.size)
    scale = max(_typical(wanted), 0.01 * max(map(_typical, beside)))
    return _typical(observed.astype(np.float64) - wanted) / (scale + 1e-30)


def _typical(array: Any) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64))))


def _told(edge: Edge, expected: Pass, names: dict[str, str]) -> str:
    layer, start = names.get(edge.layer, edge.layer), "the first to diverge is"
    if edge.side == PARAMETER:
        return f"{start} {layer}, in backward: the gradient of {edge.which}"
    outer = names[expected.outer[edge._replace(gradient=False)]]
    if edge.gradient and edge.side == INPUT:
        return f"{start} {layer}, in backward: the gradient of its input"
    if edge.gradient:
        return f"{start} the code of {outer} after {layer}, in backward: the gradient that it hands back"
    if edge.side == INPUT:
        return f"{start} the code of {outer} before {layer}, in forward: the input that it hands on"
    return f"{start} {layer}, in forward: its output"


def _failing(found: Pass) -> tuple[str, str]:
    if found.active:
        return found.active[-1], "forward"
    last = next((edge for edge in reversed(found.values) if edge.gradient), None)
    if not last:
        return MODEL, "backward"
    return last.layer if last.side == OUTPUT else found.outer[last._replace(gradient=False)], "backward"
