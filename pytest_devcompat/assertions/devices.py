"""Whether a model computes on the current device what it does on the CPU."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from pytest_devcompat.assertions.elsewhere import call_elsewhere
from pytest_devcompat.assertions.framework import Framework, framework_of, percent, require_evidence
from pytest_devcompat.assertions.judging import OTHER_SCALE, PassJudge
from pytest_devcompat.assertions.passes import INPUT, MODEL, OUTPUT, PARAMETER, Edge, Pass, Recorder
from pytest_devcompat.device import CPU
from pytest_devcompat.logs.error_kinds import essence
from pytest_devcompat.model_check.full_size import LIMITS

_NEXT_STEP = "`devcompat check SCRIPT` names the op, and tries ways round it."


def assert_matches_cpu(model: Any, *inputs: Any, backward: bool = True, tolerance: float | None = None) -> None:
    """Runs a copy on the current device and one on the CPU, with dropout off, and compares them layer by layer.

    `inputs` are arrays or tensors. `tolerance` is for one layer, as a share of its values' size.
    """
    __tracebackhide__ = True
    framework = framework_of(model)
    arrays = [framework.array(value) if framework.layers.is_tensor(value) else value for value in inputs]
    expected = _pass_on_cpu(framework, model, arrays, backward)
    outputs = [edge for edge in expected.values if edge.layer == MODEL and edge.side == OUTPUT and not edge.gradient]
    require_evidence([expected.values[edge][0] for edge in outputs])
    judge = PassJudge(expected, tolerance, lambda: _pass_on_cpu(framework, model, arrays, backward, OTHER_SCALE))
    own = copy.deepcopy(model)
    with framework.beside(model):
        framework.layers.move(own)
    recorder, names = Recorder(framework, own, expected), _names(framework, model)
    try:
        with framework.beside(model):
            observed = recorder.run(arrays, backward)
    except Exception as error:
        _clear_helpers(framework, model, expected, backward, tolerance)
        layer, phase = _failing(recorder.found)
        message = essence(f"{type(error).__name__}: {error}")
        raise AssertionError(f"{names[layer]} fails in {phase}, and not on the CPU: {message}\n{_NEXT_STEP}") from error
    if first := next(judge.differences(observed), None):
        if next(judge.differences(_pass_on_cpu(framework, model, arrays, backward)), None):
            raise AssertionError("two runs on the CPU differ too, so the model is random. Put it in evaluation mode.")
        _clear_helpers(framework, model, expected, backward, tolerance)
        edge, apart, dtype = first
        advice = _NEXT_STEP
        if dtype == "float32" and apart <= LIMITS[dtype][1]:
            advice = f"TF32 and HF32 are off by this much. If that is fine, pass tolerance={LIMITS[dtype][1]}."
        raise AssertionError(f"{_told(edge, expected, names)} differs from the CPU's {percent(apart)}.\n{advice}")


def _clear_helpers(framework: Framework, model: Any, expected: Pass, backward: bool, tolerance: float | None) -> None:
    """The recorder multiplies, adds and sums tensors itself. No layer is blamed if that fails around an empty one."""
    __tracebackhide__ = True
    floats = [array for array, dtype in expected.values.values() if "float" in dtype and array.size]
    if not floats:
        return
    empty = type("Identity", (framework.layers.LAYER,), {framework.backend.syntax.model_method: _unchanged})
    inputs = [np.nan_to_num(max(floats, key=np.size))]
    try:
        on_cpu = _pass_on_cpu(framework, empty(), inputs, backward)
    except Exception:
        return  # then this test tells nothing
    try:
        with framework.beside(model):
            observed = Recorder(framework, empty(), on_cpu).run(inputs, backward)
        judge = PassJudge(on_cpu, tolerance, lambda: on_cpu)
        fault = "its values are wrong" if any(judge.differences(observed)) else ""
    except Exception as error:
        fault = essence(f"{type(error).__name__}: {error}")
    if fault:
        raise AssertionError(
            f"no layer could be judged, since the assertion's own arithmetic fails on this device: {fault}\n"
            "`devcompat run --op=mul,add,sub,sum` names the op."
        )


def _unchanged(self: Any, x: Any) -> Any:
    return x


def _pass_on_cpu(framework: Framework, model: Any, inputs: list[Any], backward: bool, scale: float = 1) -> Pass:
    if framework.backend.devices.one_per_process:
        return call_elsewhere(framework, CPU, _pass_of_a_copy, model, inputs, backward, scale)
    with framework.backend.module("runtime").using("cpu", None):
        return _pass_of_a_copy(framework, model, inputs, backward, scale)


def _pass_of_a_copy(framework: Framework, model: Any, inputs: list[Any], backward: bool, scale: float) -> Pass:
    model = copy.deepcopy(model)
    framework.layers.move(model)
    return Recorder(framework, model, scale=scale).run(inputs, backward)


def _names(framework: Framework, model: Any) -> dict[str, str]:
    named = {name: f"layer {name} ({type(layer).__name__})" for name, layer in framework.layers.named_layers(model)}
    return named | {MODEL: type(model).__name__}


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
