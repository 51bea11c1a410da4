"""Writes a failure of one of the catalogue's cases as a script that needs only the framework and NumPy."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking.outcome import CHANGED_INPUT
from pytest_devcompat.engine.planning.catalogue_sample import CatalogueSample
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import Blame, Failure
from pytest_devcompat.engine.triage.script_data import expected_code, expected_inputs, literal, watched_inputs
from pytest_devcompat.engine.triage.script_frame import (
    heading,
    joined,
    module_code,
    runs_needed,
    source_of,
    supervision,
)
from pytest_devcompat.worker import compare, heap, script_parts
from pytest_devcompat.worker.copies import copied, folded

_INDENT = "    "
_COMPARING = (compare.mismatches, compare.statistics, compare.as_pairs, compare.has_dtype, script_parts.is_off)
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
    changes_input = failure.outcome.symptom == CHANGED_INPUT
    parts.append(_case_code(sample, "case", "make_op", phase, returns_inputs=changes_input))
    if checks_values:
        expected = expected_inputs(sample) if changes_input else sample.expected(phase)
        # A predictor hands its results to the host.
        place = None if sample.probe.mode == "deploy" or changes_input else str(device)
        parts.append(expected_code(expected, place, failure.outcome.places))

    parts.append(supervision(target, failure.outcome, device, timeout))
    parts.append(module_code(target.backend.folder / "calls.py"))
    if any(_of_catalogue(step).needs_modes for step in (*earlier, sample)):
        parts.append(module_code(target.backend.folder / "modes.py"))
    parts += [_of_catalogue(step).source(f"make_{name}") for step, name in earlier.items()]
    parts.append(sample.source("make_op"))
    if any(step.probe.is_large for step in (*earlier, sample)):
        parts += map(source_of, (copied, folded))
    if any("unpacked(" in part for part in parts):
        parts.append(source_of(script_parts.unpacked))
    parts += map(source_of, _COMPARING if checks_values else [heap.stir_heap])
    parts.append(_main_code(failure, device, [earlier[step] for step in failure.history], checks_values))
    return joined(parts)


def _of_catalogue(sample: Sample) -> CatalogueSample:
    assert isinstance(sample, CatalogueSample)
    return sample


def _case_code(sample: CatalogueSample, name: str, maker: str, phase: str, returns_inputs: bool = False) -> str:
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
        lines.append(_upstream(sample))
        lines.append(f"results = backward(op, [{inputs}], results, {sample.trainable}, upstream, {sample.compiles})")
    lines.append("synchronize()")
    if returns_inputs:
        lines.append(f"results = [{', '.join(watched_inputs(sample))}]")
    lines.append(_returning(sample, has_backward))
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), _INDENT)


def _tensors(sample: CatalogueSample, trainable: Sequence[str]) -> dict[str, str]:
    copies = sample.call.usage.copies
    tensors = {}
    for (name, array), dtype in zip(sample.arrays.items(), sample.dtypes, strict=True):
        option = ", trainable=True" if name in trainable else ""
        values = _copied(sample, literal(array), copies.input_axes[name] if copies else None)
        tensors[name] = f"tensor({values}, {dtype!r}{option})"
    return tensors


def _copied(sample: CatalogueSample, values: str, axis: int | None) -> str:
    copies = sample.call.usage.copies
    return f"copied({values}, {axis}, {copies.count})" if copies and axis is not None else values


def _upstream(sample: CatalogueSample) -> str:
    expectation = sample.expectation
    upstream = []
    for position, array in enumerate(expectation.upstream):
        axis = expectation.output_axes[position] if expectation.output_axes else None
        gradient = f"tensor({_copied(sample, literal(array), axis)}, dtype_of(results[{position}]))"
        if position in expectation.upstream_views:
            gradient = f"op.upstream_views[{position}]({gradient})"
        upstream.append(gradient)
    return f"upstream = [{', '.join(upstream)}]"


def _returning(sample: CatalogueSample, has_backward: bool) -> str:
    copies = sample.call.usage.copies
    if not copies:
        return "return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]"
    axes = sample.expectation.output_axes
    if has_backward:
        axes = [copies.input_axes[name] for name in sample.call.trainable]
    values = f"folded(to_numpy(r), axis, {copies.count})"
    return f"return [({values}, dtype_of(r), device_of(r)) for r, axis in zip(results, {list(axes)})]"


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
