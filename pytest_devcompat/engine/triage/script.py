"""Writes a failure of one of the catalogue's cases as a script that needs only the framework and NumPy."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking.judge import Expected
from pytest_devcompat.engine.checking.tolerance import tolerance
from pytest_devcompat.engine.planning.catalogue_sample import CatalogueSample
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import Blame, Failure
from pytest_devcompat.engine.triage.script_frame import (
    heading,
    joined,
    module_code,
    runs_needed,
    source_of,
    supervision,
)
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.sampled import Sampled
from pytest_devcompat.worker import compare, heap, script_parts

_INDENT = "    "
_COMPARING = (compare.mismatches, compare.statistics, compare.has_dtype, script_parts.is_off)
_MAIN = """\
def main():
    os.chdir(sys.argv[2])
{opening}
    open("started", "w").close()
    try:
{steps}
    except Exception as error:
        print(f"observed: {{type(error).__name__}}: {{error}}")
        print("expected: {expectation}")
        return {raising_is_the_defect}
    return False


# The framework's own shutdown is skipped: it can take long, and fail for reasons of its own.
os._exit(10 if main() else 0)
"""
_COMPARE_VALUES = """\
if sum(is_off(name, *result, EXPECTED[name]) for name, result in zip(EXPECTED, case())):
    return True"""
_SHOW_ACCEPTED_INPUT = """\
print("observed:", case()[0][0])
print("expected: an error, for {invalid}")
return True"""
_BRING_OUT_DAMAGE = """\
case()
stir_heap()
to_numpy(tensor([1.0], 'float32') + 1)"""


def script_text(failure: Failure, device: Device, timeout: float) -> str:
    sample = _of_catalogue(failure.sample)
    target = failure.guilty_sample.probe.target
    # A history may hold one case many times. The script defines it once.
    earlier = {step: f"earlier_{number}" for number, step in enumerate(dict.fromkeys(failure.history), 1)}
    checks_values = not (failure.outcome.costs_worker or sample.invalid)
    phase = failure.seen_phase if checks_values and failure.blame is Blame.VICTIM else failure.phase
    earlier_phase = "backward" if checks_values else failure.phase

    parts = [heading(failure, device)]
    for step, name in earlier.items():
        parts.append(_case_code(_of_catalogue(step), name, f"make_{name}", earlier_phase))
    parts.append(_case_code(sample, "case", "make_op", phase))
    if checks_values:
        parts.append(_expected_code(sample, phase, device))

    parts.append(supervision(target, failure.outcome, device, timeout))
    parts.append(module_code(target.backend.folder / "calls.py"))
    if any(_of_catalogue(step).needs_modes for step in (*earlier, sample)):
        parts.append(module_code(target.backend.folder / "modes.py"))
    parts += [_of_catalogue(step).source(f"make_{name}") for step, name in earlier.items()]
    parts.append(sample.source("make_op"))
    parts += map(source_of, _COMPARING if checks_values else [heap.stir_heap])
    parts.append(_main_code(failure, device, [earlier[step] for step in failure.history], checks_values))
    return joined(parts)


def _of_catalogue(sample: Sample) -> CatalogueSample:
    assert isinstance(sample, CatalogueSample)
    return sample


def _case_code(sample: CatalogueSample, name: str, maker: str, phase: str) -> str:
    """A function that runs the case as far as `phase`, and returns each result's values, dtype and device."""
    inputs = ", ".join(sample.arrays)
    has_backward = sample.is_gradient_phase(phase)
    # Forward can take another path if an input needs a gradient. A compiler, though, would build backward too.
    trainable: Sequence[str] = ()
    if sample.probe.has_both_phases and (has_backward or not sample.compiles):
        trainable = sample.call.trainable

    lines = [f"{input_name} = {tensor}" for input_name, tensor in _tensors(sample, trainable).items()]
    lines.append(f"op = {maker}({inputs})")
    if sample.compiles:
        lines.append("run = compiled(op)")
        if sample.earlier_call:
            earlier_inputs = ", ".join(_tensors(sample.earlier_call, trainable).values())
            lines.append(f"run({earlier_inputs})  # with other shapes first")
        lines.append(f"results = run({inputs})")
    else:
        lines.append(f"results = op({inputs})")
    lines.append("results = list(results) if isinstance(results, (list, tuple)) else [results]")
    if has_backward:
        upstream = [
            f"tensor({_literal(array)}, dtype_of(results[{position}]))"
            for position, array in enumerate(sample.expectation.upstream)
        ]
        lines.append(f"upstream = [{', '.join(upstream)}]")
        lines.append(f"results = backward(op, [{inputs}], results, {sample.trainable}, upstream, {sample.compiles})")
    lines.append("synchronize()")
    lines.append("return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]")
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), _INDENT)


def _tensors(sample: CatalogueSample, trainable: Sequence[str]) -> dict[str, str]:
    tensors = {}
    for (name, array), dtype in zip(sample.arrays.items(), sample.dtypes, strict=True):
        option = ", trainable=True" if name in trainable else ""
        tensors[name] = f"tensor({_literal(array)}, {dtype!r}{option})"
    return tensors


def _literal(array: Array) -> str:
    return f"np.reshape({_wrapped(np.ravel(array).tolist())}, {np.shape(array)})"


def _wrapped(value: Any) -> str:
    """Its `repr`, with a line break after the first comma past each 80 characters."""
    return re.sub(r"(.{80,}?,) ", r"\1\n    ", repr(value))


def _expected_code(sample: CatalogueSample, phase: str, device: Device) -> str:
    # A predictor hands its results to the host.
    place = None if sample.probe.mode == "deploy" else str(device)
    entries = [f"    {result.name!r}: {_wrapped(_plain(result, place))},\n" for result in sample.expected(phase)]
    return "EXPECTED = {\n" + "".join(entries) + "}"


def _plain(expected: Expected, place: str | None) -> dict[str, Any]:
    """The form that `script_parts.is_off` takes."""
    reference = expected.value
    entry = {
        "values": np.ravel(reference.value).tolist(),
        "tolerance": np.ravel(tolerance(reference, expected.format)).tolist(),
        "shape": reference.shape,
        "dtypes": expected.dtypes,
        "device": place,
        "largest": expected.format.largest,
        "nan": reference.may_be_nan,
    }
    if isinstance(reference, Sampled):
        entry["sample_shape"] = reference.sample_shape
    return entry


def _main_code(failure: Failure, device: Device, earlier: Sequence[str], checks_values: bool) -> str:
    opening = []
    if device.is_accelerator:
        opening.append("log_fallbacks()")
    opening.append(f"open_device({device.kind!r}, {device.index})")
    first = failure.history[0] if failure.history else failure.sample
    if not first.probe.op.needs_cold_process:
        opening.append("warm_up()")

    invalid = failure.sample.invalid
    if checks_values:
        last_step = _COMPARE_VALUES
    elif failure.outcome.verdict == "unchecked":
        last_step = _SHOW_ACCEPTED_INPUT.format(invalid=invalid)
    else:
        last_step = _BRING_OUT_DAMAGE
    if runs_needed(failure) > 1:
        last_step = f"for _ in range({runs_needed(failure)}):\n" + textwrap.indent(last_step, _INDENT)
    steps = [f"with contextlib.suppress(Exception):\n    {name}()" for name in earlier]
    steps.append(last_step)

    return _MAIN.format(
        opening=textwrap.indent("\n".join(opening), _INDENT),
        steps=textwrap.indent("\n".join(steps), 2 * _INDENT),
        expectation=f"an error, for {invalid}" if invalid else "a result",
        raising_is_the_defect=not invalid,
    )
