"""Writes a finding as a script that needs only the framework and NumPy."""

from __future__ import annotations

import inspect
import pprint
import re
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking.accuracy import tolerance
from pytest_devcompat.engine.checking.outcome import Outcome
from pytest_devcompat.engine.execution.launcher import THREAD_LIMITS
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.target import Target
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.dtypes import Array, NumberFormat
from pytest_devcompat.ops.sampled import Sampled
from pytest_devcompat.privacy import scrub
from pytest_devcompat.worker import compare, heap, script_parts

_COMPARING = (compare.mismatches, compare.statistics, compare.has_dtype, script_parts.is_off)
HEAD = '''\
"""{api}, {dtype}, {mode} mode, {phase}, on {device}: {verdict}.

Written by pytest-devcompat. Exits with 1 while the defect is there, 0 once it is gone, and 2 if it cannot run.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from math import inf, nan

import numpy as np

SEEN = {message!a}
'''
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


def script_text(failure: Failure, device: Device, timeout: float) -> str:
    probe = failure.guilty_sample.probe
    head = HEAD.format(
        api=probe.binding.api,
        dtype=probe.dtype,
        mode=probe.mode,
        phase=failure.phase,
        device=device,
        verdict=failure.outcome.verdict,
        message=scrub(failure.outcome.message),
    )
    earlier = {id(sample): sample for sample in failure.history}
    names = {key: f"earlier_{number}" for number, key in enumerate(earlier, 1)}
    samples = [*earlier.values(), failure.sample]
    checks_values = not (failure.outcome.costs_worker or failure.sample.call.invalid)
    judged_phase = failure.phase if failure.blame != "victim" or not checks_values else failure.seen_phase
    parts = [
        head,
        *(
            _case_code(sample, names[key], failure.phase if not checks_values else "backward")
            for key, sample in earlier.items()
        ),
        _case_code(failure.sample, "case", judged_phase),
        _expected_code(failure.sample, judged_phase, device) if checks_values else "",
        source_of(script_parts.supervise),
        supervising(probe.target, failure.outcome, device, timeout),
        calls_code(probe.target.backend.folder / "calls.py"),
        calls_code(probe.target.backend.folder / "modes.py") if any(t.needs_modes for t in samples) else "",
        *(sample.source(_maker(name)) for sample, name in zip(samples, [*names.values(), "case"], strict=True)),
        *map(source_of, _COMPARING if checks_values else (heap.stir_heap,)),
        _main_code(failure, device, [names[id(sample)] for sample in failure.history], checks_values),
    ]
    return "\n\n\n".join(part.strip() for part in parts if part) + "\n"


def _maker(name: str) -> str:
    return "make_op" if name == "case" else f"make_{name}"


def _case_code(sample: Sample, name: str, phase: str) -> str:
    inputs = ", ".join(sample.arrays)
    gradients = sample.is_gradient_phase(phase)
    # Forward alone can take another path when its input needs a gradient.
    trainable = sample.call.trainable if len(sample.probe.phases) > 1 and (gradients or not sample.compiles) else ()

    def tensors(sample: Sample) -> dict[str, str]:
        return {
            name: f"tensor({_literal(array)}, {dtype!r}{', trainable=True' * (name in trainable)})"
            for (name, array), dtype in zip(sample.arrays.items(), sample.dtypes, strict=True)
        }

    lines = [f"{input_name} = {made}" for input_name, made in tensors(sample).items()]
    lines += [f"op = {_maker(name)}({inputs})", *["run = compiled(op)"] * sample.compiles]
    if sample.earlier_call:
        lines.append(f"run({', '.join(tensors(sample.earlier_call).values())})  # with other shapes first")
    lines += [
        f"results = {'run' if sample.compiles else 'op'}({inputs})",
        "results = list(results) if isinstance(results, (list, tuple)) else [results]",
    ]
    if gradients:
        upstream = (f"tensor({_literal(a)}, dtype_of(results[{i}]))" for i, a in enumerate(sample.expectation.upstream))
        lines.append(f"upstream = [{', '.join(upstream)}]")
        lines.append(f"results = backward(op, [{inputs}], results, {sample.trainable}, upstream, {sample.compiles})")
    lines += ["synchronize()", "return [(to_numpy(r), dtype_of(r), device_of(r)) for r in results]"]
    return f"def {name}():\n" + textwrap.indent("\n".join(lines), "    ")


def _literal(array: Array) -> str:
    return f"np.reshape({_wrapped(np.ravel(array).tolist())}, {np.shape(array)})"


def _wrapped(values: Any) -> str:
    return re.sub(r"(.{80,}?,) ", r"\1\n    ", repr(values))


def _expected_code(sample: Sample, phase: str, device: Device) -> str:
    def entry(value: Bounded, number_format: NumberFormat, dtypes: tuple[str, ...]) -> dict[str, Any]:
        return {
            "values": np.ravel(value.value).tolist(),
            "tolerance": np.ravel(tolerance(value, number_format)).tolist(),
            "shape": value.shape,
            "dtypes": dtypes,
            "device": None if sample.probe.mode == "deploy" else str(device),
            "largest": number_format.largest,
            "nan": value.may_be_nan,
            **({"sample_shape": value.sample_shape} if isinstance(value, Sampled) else {}),
        }

    entries = "".join(
        f"    {e.name!r}: {_wrapped(entry(e.value, e.format, e.dtypes))},\n" for e in sample.expected(phase)
    )
    return f"EXPECTED = {{\n{entries}}}"


def supervising(target: Target, outcome: Outcome, device: Device, timeout: float) -> str:
    backend = target.backend
    variables = (
        backend.devices.environment(device, target.record.version)
        if device.is_accelerator
        else backend.devices.hide_accelerators
    )
    kernels = outcome.detail.split(", ") if outcome.symptom == "kernel" else []
    pattern = backend.fallbacks.log.pattern if kernels else ""
    environment = pprint.pformat({**THREAD_LIMITS, **variables}, width=100).replace("\n", "\n    ")
    # Whether a damaged heap kills depends on addresses, which each process draws anew.
    tries = 8 if outcome.verdict == "crash" and not device.is_accelerator else 1
    seconds = timeout * (1 if outcome.verdict == "timeout" else 2)
    return (
        f'if "--child" not in sys.argv:\n    environment = {environment}\n'
        f"    sys.exit(supervise(environment, {seconds:g}, {pattern!r}, {kernels}, tries={tries}))"
    )


def _main_code(failure: Failure, device: Device, earlier: list[str], checks_values: bool) -> str:
    first = (*failure.history, failure.sample)[0]
    opening = ["log_fallbacks()"] * device.is_accelerator + [f"open_device({device.kind!r}, {device.index})"]
    opening += ["warm_up()"] * (not first.probe.op.needs_cold_process)
    invalid = failure.sample.call.invalid
    if checks_values:
        step = (
            "if sum(is_off(name, *result, EXPECTED[name]) for name, result in zip(EXPECTED, case())):\n    return True"
        )
    elif failure.outcome.verdict == "unchecked":
        step = f'print("observed:", case()[0][0])\nprint("expected: an error, for {invalid}")\nreturn True'
    else:
        step = "case()\nstir_heap()\nto_numpy(tensor([1.0], 'float32') + 1)"
    if failure.repeats > 1:
        step = f"for _ in range({failure.repeats * 3}):\n{textwrap.indent(step, '    ')}"
    before = "".join(f"with contextlib.suppress(Exception):\n    {name}()\n" for name in earlier)
    return _MAIN.format(
        opening="\n    ".join(opening),
        steps=textwrap.indent(before + step, " " * 8),
        expectation=f"an error, for {invalid}" if invalid else "a result",
        raising_is_the_defect=not invalid,
    )


@cache
def source_of(function: Callable[..., Any]) -> str:
    return inspect.getsource(function)


@cache
def calls_code(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return re.sub(r"(?m)\A\"{3}.*\n|  # noqa.*|^from (__future__|[\w.]*\.calls) import .*\n", "", text)
