"""Whether an exported model computes what the eager one does."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from pytest_devcompat.assertions.elsewhere import FailedElsewhere, call_elsewhere
from pytest_devcompat.assertions.framework import Framework, framework_of, percent, require_evidence
from pytest_devcompat.device import Device
from pytest_devcompat.logs.error_kinds import essence
from pytest_devcompat.model_check.full_size import LIMITS
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.worker.stand_ins import distance

Values = Sequence[tuple[Array, str]]
"""With their dtypes."""
_ADVICE = (
    "Look for Python code that depends on a tensor's values, which an export fixes for good. "
    "`pytest --devcompat --devcompat-mode=deploy` probes the ops themselves."
)


def assert_export_matches(
    model: Any, *inputs: Any, path: str | os.PathLike[str] | None = None, tolerance: float | None = None
) -> None:
    """Exports a copy in evaluation mode, and runs it as the framework deploys it.

    With `path`, that export is run instead.
    """
    __tracebackhide__ = True
    framework = framework_of(model)
    with framework.beside(model):
        _compare(framework, model, inputs, path, tolerance)


def _compare(
    framework: Framework,
    model: Any,
    inputs: Sequence[Any],
    path: str | os.PathLike[str] | None,
    tolerance: float | None,
) -> None:
    __tracebackhide__ = True
    eager, tensors = copy.deepcopy(model), list(map(framework.tensor, inputs))
    framework.layers.set_training(eager, False)
    given, expected = _values(framework, tensors), _values(framework, eager(*tensors))
    require_evidence([array for array, _ in expected])
    with tempfile.TemporaryDirectory() as folder:
        try:
            export = framework.backend.module("modes").export
            stored = os.fspath(path) if path else export(eager, os.path.join(folder, "model"), tensors)
        except Exception as error:
            raise AssertionError(f"the model cannot be exported: {_told(error)}") from error
        if not (fault := _fault(framework, stored, given, expected, tolerance)):
            return
        remedy = framework.backend.mode_details.deploy_remedy
        if remedy and not _fault(framework, stored, given, expected, tolerance, remedied=True):
            raise AssertionError(f"{fault}\nTried, and right: {remedy}.")
    stale = f"Export it to {stored} again if the model has changed since. " * bool(path)
    raise AssertionError(f"{fault}\n{stale}{_ADVICE}")


def _fault(
    framework: Framework, stored: str, inputs: Values, expected: Values, tolerance: float | None, remedied: bool = False
) -> str:
    try:
        if framework.backend.devices.one_per_process:  # this process holds the card
            observed = _run(framework, stored, inputs, remedied)
        else:
            device = Device.parse(framework.layers.current_device())
            observed = call_elsewhere(framework, device, _run, stored, inputs, remedied)
    except Exception as error:
        return f"the exported model cannot be run: {_told(error)}"
    if len(observed) != len(expected):
        return f"the exported model has {len(observed)} outputs, and the eager one {len(expected)}."
    for number, ((array, _), (wanted, dtype)) in enumerate(zip(observed, expected, strict=True)):
        if array.shape != wanted.shape:
            return f"output {number} of the exported model has shape {array.shape}, and the eager one's {wanted.shape}."
        if (apart := distance(array, wanted, dtype)) > (LIMITS.get(dtype, (0,))[0] if tolerance is None else tolerance):
            return f"output {number} of the exported model differs from the eager one's {percent(apart)}."
    return ""


def _run(framework: Framework, stored: str, inputs: Values, remedied: bool) -> Values:
    loaded = framework.backend.module("modes").loaded(stored, *[True] * remedied)
    return _values(framework, loaded(*(framework.calls.tensor(*value) for value in inputs)))


def _values(framework: Framework, tensors: Any) -> Values:
    return [(framework.array(tensor), framework.calls.dtype_of(tensor)) for tensor in framework.tensors_in(tensors)]


def _told(error: Exception) -> str:
    return essence(str(error) if isinstance(error, FailedElsewhere) else f"{type(error).__name__}: {error}")
