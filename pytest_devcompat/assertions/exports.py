"""Whether an exported model computes what the eager one does."""

from __future__ import annotations

import copy
import os
import tempfile
from typing import Any

from pytest_devcompat.assertions.framework import Framework, framework_of, percent
from pytest_devcompat.machine.error_kinds import essence
from pytest_devcompat.models.full_size import LIMITS
from pytest_devcompat.worker.stand_ins import distance


def assert_export_matches(
    model: Any, *inputs: Any, path: str | os.PathLike[str] | None = None, tolerance: float | None = None
) -> None:
    """Exports a copy in evaluation mode, and runs it in Paddle Inference or through MindIR.

    With `path`, that export is run instead: Paddle's stem, or a `.mindir` file.
    """
    __tracebackhide__ = True
    framework = framework_of(model)
    eager, tensors = copy.deepcopy(model), list(map(framework.tensor, inputs))
    framework.layers.set_training(eager, False)
    outputs = framework.tensors_in(eager(*tensors))
    if not outputs:
        raise AssertionError("the model returns no tensor, so there is nothing to compare")
    expected = [(framework.array(output), framework.calls.dtype_of(output)) for output in outputs]
    with tempfile.TemporaryDirectory() as folder:
        modes = framework.backend.module("modes")
        try:
            stored = os.fspath(path) if path else modes.export(eager, os.path.join(folder, "model"), tensors)
            fault = _difference(framework, modes.loaded(stored)(*tensors), expected, tolerance)
        except Exception as error:
            doing = f"the export at {os.fspath(path)} cannot be run" if path else "the model cannot be exported and run"
            raise AssertionError(f"{doing}: {essence(f'{type(error).__name__}: {error}')}") from error
        remedy = framework.backend.deploy_remedy
        if fault and remedy and not _difference(framework, modes.loaded(stored, True)(*tensors), expected, tolerance):
            raise AssertionError(f"{fault}\nTried, and right: {remedy}.")
    if fault:
        stale = "Export it again if the weights have changed since. " * bool(path)
        raise AssertionError(
            f"{fault}\n{stale}Look for Python code that depends on a tensor's values, which an export fixes for good. "
            "`pytest --devcompat --devcompat-mode=deploy` probes the ops themselves."
        )


def _difference(framework: Framework, result: Any, expected: list[tuple[Any, str]], tolerance: float | None) -> str:
    observed = list(map(framework.array, framework.tensors_in(result)))
    if len(observed) != len(expected):
        return f"the exported model has {len(observed)} outputs, and the eager one {len(expected)}."
    for number, (array, (wanted, dtype)) in enumerate(zip(observed, expected, strict=True)):
        if array.shape != wanted.shape:
            return f"output {number} of the exported model has shape {array.shape}, and the eager one's {wanted.shape}."
        if (apart := distance(array, wanted, dtype)) > (LIMITS.get(dtype, (0,))[0] if tolerance is None else tolerance):
            return f"output {number} of the exported model differs from the eager one's {percent(apart)}."
    return ""
